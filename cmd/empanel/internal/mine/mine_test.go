package mine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

func TestLinks(t *testing.T) {
	for message, want := range map[string]string{
		`Fixes: abc1234 ("Add a cache")`:                       "fixes abc1234",
		"Fixes up `ABC1234`.":                                  "fixes abc1234",
		"Fixes: https://example.com/a/b/commit/abc1234?w=1":    "fixes abc1234",
		"Fixes: abc1234\r\nFixes: def5678\r\n":                 "fixes abc1234; fixes def5678",
		"Fixes abc1234, #12":                                   "fixes abc1234",
		"A regression from\ncommit abc1234 (#12), it seems":    "regression abc1234 12",
		"Regression since abc1234\n#12 has more":               "regression abc1234",
		"Fix a regression introduced in #12.":                  "regression 12",
		"It was broken by PR 12":                               "regression 12",
		"Introduced by https://example.com/a/b/pull/12/files":  "introduced b12",
		"Introduced in a/b!12":                                 "introduced b12",
		"Caused by a doubled line in abc1234.":                 "introduced abc1234",
		"Reverts #12, #13 and abc1234":                         "revert 12; revert 13; revert abc1234",
		"Revert \"Add x\"\n\nThis reverts commit abc1234.":     "revert abc1234",
		`Revert "Add x (#12)" (#13)`:                           "revert Add x (#12)",
		"Fixes #12":                                            "",
		"Fixes https://example.com/a/b/issues/12":              "",
		"Fix the test of abc1234":                              "",
		"Fix a regression in the parser (#12)":                 "",
		"Add a regression test for abc1234":                    "",
		"Fix a regression in the parser\n\nFound in abc1234":   "",
		"Revert the workaround since it is fixed in abc1234":   "",
		"It was a regression. From abc1234 on, there are more": "",
		"Follow-up to abc1234":                                 "",
		"Regression in abc12":                                  "",
		"revert":                                               "",
	} {
		var got []string
		for _, l := range links(message, words(message)) {
			text := l.kind
			for _, r := range l.refs {
				text += " " + r.project + r.id + r.pull + r.subject
			}
			got = append(got, text)
		}
		if got := strings.Join(got, "; "); got != want {
			t.Errorf("%q gives %q, want %q", message, got, want)
		}
	}
}

func TestPullOf(t *testing.T) {
	for message, want := range map[string]string{
		"Add x (#12)\r\n\r\nSee (#3)":                 "12",
		`Revert "Add x (#12)" (#13)`:                  "13",
		`Revert "Add x (#12)"`:                        "",
		"Merge pull request #12 from a/b":             "12",
		"Merge pull request 'x' (#12) from a into b":  "12",
		"Merge branch 'a'\n\nSee merge request a/b!7": "7",
	} {
		if got := pullOf(message, true); got != want {
			t.Errorf("%q gives %q, want %q", message, got, want)
		}
	}
}

// made builds a history from rows of "ID PARENT...|MESSAGE", oldest first and a day apart. Each id is padded with 0.
func made(rows ...string) *history {
	var log strings.Builder
	for i, row := range slices.Backward(rows) {
		head, message, _ := strings.Cut(row, "|")
		ids := strings.Fields(head)
		for n, id := range ids {
			ids[n] = id + strings.Repeat("0", 40-len(id))
		}
		fmt.Fprintf(&log, "commit %s\n%d %s\n%s\n\x00\n", ids[0], i*86400, strings.Join(ids[1:], " "), message)
	}
	return parseHistory(log.String(), []string{"shop"})
}

func TestSuspects(t *testing.T) {
	for name, c := range map[string]struct {
		rows []string
		want string
	}{
		"two fixes":      {[]string{"b a|X (#1)", "c b|Broken by #1", "d c|Fixes: b000000"}, "b<c b<d"},
		"own number":     {[]string{"b a|Revert (#1)"}, ""},
		"own project":    {[]string{"b a|X (#1)", "c b|Reverts acme/shop#1"}, "b<c"},
		"other project":  {[]string{"b a|X (#1)", "c b|Reverts acme/lib#1"}, whyUnknown},
		"twice a number": {[]string{"b a|X (#1)", "c b|Y (#1)", "d c|Caused by #1"}, whyAmbiguous},
		"short id":       {[]string{"b0000001 a|X", "b0000002 b0000001|Y", "d b0000002|Fixes b000000"}, whyAmbiguous},
		"other branch":   {[]string{"b a|X", "c a|Fixes: b000000", "d b c|Merge"}, whyNotEarlier},
		"a merge":        {[]string{"b a|X", "c a b|Merge pull request #1 from x", "d c|Caused by #1"}, "c<d"},
		"merge and part": {[]string{"b a|X", "c a b|X (#1)", "d c|Reverts b000000", "e c d|Reverts #1"}, "b<d"},
	} {
		var got []string
		h := made(append([]string{"a|Start"}, c.rows...)...)
		for _, s := range h.suspects(time.Time{}, func(_ *commit, why string) { got = append(got, why) }) {
			for _, f := range s.fixes {
				got = append(got, s.cause.id[:1]+"<"+f.id[:1])
			}
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyUnnamedCommitsAreOrdinary(t *testing.T) {
	h := made("a|Start", "b a|X (#1)", "c b|Y", "d b c|Y (#2)", "e d|Z", "f e|Follow-up to #2", "9 f|Fixes: e000000")
	h.suspects(time.Time{}, func(*commit, string) {})
	var got []string
	for _, c := range new(Plan).unnamed(h, Options{}) {
		got = append(got, c.id[:1])
	}
	if slices.Sort(got); !slices.Equal(got, []string{"b", "f"}) {
		t.Errorf("got %v, want b and f", got)
	}
}

func TestLocate(t *testing.T) {
	// The cause wrote lines 10 to 12, and removed some after line 20. Since then, all have moved down by 5.
	caused := parseDiff("diff --git x\n--- a/a b.go\t\n+++ \"b/a b.go\"\n" +
		"@@ -9,0 +10,3 @@\n+++ b/no\n@@ -18,2 +20,0 @@ f\n")
	origins := map[int]place{}
	for line := 1; line < 30; line++ {
		origins[line+5] = place{path: "a b.go", line: line, text: "x()"}
	}
	origins[15] = place{path: "a b.go", line: 10, text: "// x"}
	for name, c := range map[string]struct {
		before span
		want   int
	}{
		"an edit, past its comment":  {span{14, 4}, 11},
		"an insertion nearby":        {span{18, 0}, 12},
		"what was removed, put back": {span{25, 0}, 20},
		"an older line":              {span{7, 2}, 0},
	} {
		got := locate(file{oldPath: "a b.go", hunks: []hunk{{before: c.before}}}, origins, caused)
		if got.line != c.want || got.path != "a b.go" {
			t.Errorf("%s: got %+v, want line %d", name, got, c.want)
		}
	}
	if got := locate(file{oldPath: "other.go", hunks: []hunk{{before: span{1, 1}}}}, nil, caused); got.path != "" {
		t.Errorf("a file that the cause left alone gives %+v", got)
	}
}

func TestRoles(t *testing.T) {
	for path, want := range map[string]role{
		"lib/latest.c": source, "a_test.go": test, "tests/x.py": test, "a.spec.ts": test, "CMakeLists.txt": support,
		"Makefile": support, "docs/x.c": prose, "README.md": prose, "NEWS": prose, "go.sum": prose,
	} {
		if got := roleOf(path); got != want {
			t.Errorf("%s has role %d, want %d", path, got, want)
		}
	}
}

func TestParseVerdict(t *testing.T) {
	for text, want := range map[string]verdict{
		"It panics: x is nil.":                      {defect: "It panics: x is nil."},
		"**Needs:** other file\r\n\r\nIt\r\nhangs.": {defect: "It hangs.", needs: "other-file"},
		"needs: diff\nNot a defect: a typo":         {reason: "a typo"},
		"Not a defect.":                             {reason: "Not a defect."},
	} {
		if got, err := parseVerdict(text); got != want || err != nil {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "needs: diff", "needs: luck\nIt hangs.", `{"a":`, strings.Repeat("x ", 2000)} {
		if _, err := parseVerdict(text); err == nil {
			t.Errorf("%.20q is accepted", text)
		}
	}
}

func TestASpentBudgetIsStillALimit(t *testing.T) {
	got := remaining(config.Budget{MaxTokens: 10, MaxUSD: 1}, sdk.Usage{Input: 10, CostUSD: 2})
	if got.MaxTokens != 1 || got.MaxUSD <= 0 || got.MaxUSD > 1e-9 {
		t.Errorf("got %+v", got)
	}
}
