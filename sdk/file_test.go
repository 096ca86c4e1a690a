package sdk

import (
	"maps"
	"slices"
	"testing"
)

func TestLines(t *testing.T) {
	for name, test := range map[string]struct {
		diff string
		want []Line
	}{
		"pure rename": {"", nil},
		"new file":    {"@@ -0,0 +1,2 @@\n+a\n+\n", []Line{{0, 1, "a"}, {0, 2, ""}}},
		"two hunks": {"@@ -3,2 +3 @@ func f() -9 +9\n a\n-b\n@@ -20 +19,2 @@\n c\n+d",
			[]Line{{3, 3, "a"}, {4, 0, "b"}, {20, 19, "c"}, {0, 20, "d"}}},
		"no newline": {"@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+b\n\\ No newline at end of file\n",
			[]Line{{1, 0, "a"}, {0, 1, "b"}}},
		"CRLF": {"@@ -1 +1,2 @@\n a\r\n+b\r\n", []Line{{1, 1, "a"}, {0, 2, "b"}}},
		"like headers": {"@@ -1 +1,2 @@\n--- x\n+++ i\n+@@ -7 +7 @@\n",
			[]Line{{1, 0, "-- x"}, {0, 1, "++ i"}, {0, 2, "@@ -7 +7 @@"}}},
		"bare empty line": {"@@ -1 +1,2 @@\n\n+a\n", []Line{{1, 1, ""}, {0, 2, "a"}}},
	} {
		t.Run(name, func(t *testing.T) { equal(t, test.want, slices.Collect(File{Diff: test.diff}.Lines())) })
	}
}

func TestAdded(t *testing.T) {
	equal(t, map[int]string{2: "c", 3: "d"}, maps.Collect(File{Diff: "@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n"}.Added()))
}
