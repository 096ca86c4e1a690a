package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// write makes files under dir. Text that starts with "-> " makes a link.
func write(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(text, "-> "); ok {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o755))
		}
	}
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAProofOnlyAddsFiles(t *testing.T) {
	outside := t.TempDir()
	tree := write(t, t.TempDir(), map[string]string{"src/a.go": "", "out": "-> " + outside, "gone": "-> nowhere"})
	for name, want := range map[string]error{
		"src/a_test.go": nil, "./new/deep/b.py": nil,
		"src/a.go": ErrExists, "src/../src/a.go": ErrExists, "src": ErrExists, "gone": ErrExists,
		"x/../other": ErrExists,
		"out/x":      ErrPath, "src/a.go/x": ErrPath, "other/x": ErrPath, "../x": ErrPath, outside + "/x": ErrPath,
		"": ErrPath, ".": ErrPath, "new/": ErrPath, "a\x00b": ErrPath, "new/" + strings.Repeat("a", 256): ErrPath,
	} {
		if err := addFiles(tree, t.TempDir(), map[string]string{name: "", "other": ""}); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", name, err, want)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("written outside the tree: %v", entries)
	}
}

func TestOutputKeepsItsStartAndEnd(t *testing.T) {
	full := false
	out := &output{limit: 5 * kept, full: func() { full = true }}
	for _, text := range []string{"start", strings.Repeat("x", 4*kept), "end\xff"} {
		_, _ = out.Write([]byte(text))
	}
	got := out.String()
	if full || !strings.HasPrefix(got, "startx") || !strings.HasSuffix(got, "xend\uFFFD") || len(got) > 2*kept+50 ||
		!strings.Contains(got, "[1048585 bytes left out]") {
		t.Errorf("full %v, %d bytes: %.20q ... %q", full, len(got), got, got[len(got)-20:])
	}
	if _, _ = out.Write(make([]byte, kept)); !full {
		t.Error("the limit was passed unseen")
	}
}

func TestMasksCoverAPathWhereverItIsShown(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"state/.netrc": "", "lib/.npmrc": "", "state2/x": ""})
	hidden := []string{dir + "/state/.netrc", dir + "/state", dir + "/lib/.npmrc", dir + "/missing", ""}
	got := masks([]mount{{dir, "/a"}, {dir + "/lib", "/b"}}, hidden, "empty")
	want := []mount{{"empty", "/a/lib/.npmrc"}, {"", "/a/state"}, {"empty", "/b/.npmrc"}}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(mount{})); diff != "" {
		t.Error(diff)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PATH", ".")
	t.Chdir(write(t, t.TempDir(), map[string]string{"bwrap": "#!/bin/sh\n"}))
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{}, "wrapper command"},
		{Options{MemoryMB: -1}, "give a size"},
		{Options{Mounts: []string{"."}}, "absolute path"},
		{Options{Mounts: []string{"~/missing"}}, "folder that exists"},
		{Options{Mounts: []string{"~"}}, "never shows"},
		{Options{Mounts: []string{"/"}}, "never shows"},
		{Options{Wrap: []string{"./bwrap"}}, "absolute path"},
	} {
		if _, err := Find(t.Context(), c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.options, err, c.want)
		}
	}
}
