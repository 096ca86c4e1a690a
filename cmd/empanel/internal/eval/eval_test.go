package eval

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestPlaces(t *testing.T) {
	expected := []Defect{{Place: Place{Path: "a", Line: 20, EndLine: 22},
		Also: []Place{{Path: "b", Line: 2, Side: "old"}}}, {Place: Place{Path: "c"}}}
	for _, tc := range []struct {
		finding sdk.Finding
		want    []int
	}{
		{sdk.Finding{Path: "a", Line: 16}, nil},
		{sdk.Finding{Path: "a", Line: 17}, []int{0}},
		{sdk.Finding{Path: "a", Line: 25}, []int{0}},
		{sdk.Finding{Path: "a", Line: 26}, nil},
		{sdk.Finding{Path: "a", Line: 8, EndLine: 17}, []int{0}},
		{sdk.Finding{Path: "a", Line: 7, EndLine: 500}, nil},
		{sdk.Finding{Path: "a", Line: 20, Side: "old"}, nil},
		{sdk.Finding{Path: "b", Line: 2, Side: "old"}, []int{0}},
		{sdk.Finding{Path: "b", Side: "old"}, nil},
		{sdk.Finding{Path: "c", Line: 99}, []int{1}},
		{sdk.Finding{Path: "d", Line: 20}, nil},
	} {
		got := claims(&pipeline.Result{Findings: []pipeline.Finding{{Finding: tc.finding}}}, expected, 3)[0].defects
		if !slices.Equal(got, tc.want) {
			t.Errorf("%+v matches %v, want %v", tc.finding, got, tc.want)
		}
	}
}

func TestMatchIsOneToOneAndLargest(t *testing.T) {
	var most func(claims []claim, used int) int
	most = func(claims []claim, used int) int {
		if len(claims) == 0 {
			return 0
		}
		best := most(claims[1:], used)
		for _, d := range claims[0].defects {
			if used&(1<<d) == 0 {
				best = max(best, 1+most(claims[1:], used|1<<d))
			}
		}
		return best
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		claims := make([]claim, random.IntN(7))
		for i := range claims {
			claims[i].defects = random.Perm(5)[:random.IntN(3)]
		}
		matches, seen := match(claims), map[int]bool{}
		for d, i := range matches {
			if seen[i] || !slices.Contains(claims[i].defects, d) {
				t.Fatalf("%v is no matching of %v", matches, claims)
			}
			seen[i] = true
		}
		if want := most(claims, 0); len(matches) != want {
			t.Fatalf("%d matches, want %d, in %v", len(matches), want, claims)
		}
	}
}

func TestBuiltInCasesKeepTheirAnswers(t *testing.T) {
	cases, err := Load(nil, "", nil)
	if err != nil || len(cases) < 20 {
		t.Fatal(len(cases), err)
	}
	state := t.TempDir()
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			snap, err := c.take(t.Context(), state)
			if err != nil {
				t.Fatal(err)
			}
			defer snap.Close()
			for _, f := range c.under("proof") {
				if snap.Head.Exists(f.Name) || snap.Head.Exists("proof/"+f.Name) {
					t.Errorf("reviewers can read %s", f.Name)
				}
			}
			if !slices.Equal(snap.Messages, []string{c.Message}) {
				t.Errorf("reviewers are told %q", snap.Messages)
			}
		})
	}
}

const sample = "version: 1\nexpected:\n" +
	"  - {path: ./a.go, line: 1, side: New, title: wrong}\n-- head/a.go --\npackage a\n"

func TestCaseAsSavedOnWindows(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a.TXTAR"), "\uFEFF"+strings.ReplaceAll(sample, "\n", "\r\n"))
	cases, err := Load([]string{dir}, "", []string{"A*"})
	if err != nil {
		t.Fatal(err)
	}
	if c := cases[0]; c.Expected[0].Place != (Place{Path: "a.go", Line: 1}) ||
		string(c.under("head")[0].Data) != "package a\n" {
		t.Errorf("%+v", c)
	}
}

func TestBadCases(t *testing.T) {
	for _, tc := range [][3]string{
		{"version: 1", "version: 2", "`version: 1`"},
		{"expected:", "expect:", "key expect is unknown"},
		{"  - {path: ./a.go, line: 1, side: New, title: wrong}\n", "", "`expected: []`"},
		{"side: New", "side: left", "use new or old"},
		{"line: 1", "line: 3, end_line: 2", "not past its end_line"},
		{", title: wrong", "", "needs a title"},
		{"head/a.go", "head/../a.go", "must be under"},
		{"head/a.go", "head/.GIT/config", "must be under"},
		{"head/a.go", "base/a.go", "in one way"},
		{"version: 1", "version: 1\npatch: p", "in one way"},
		{"version: 1", "version: 1\nbase: main", "go together"},
		{"version: 1", "version: 1\nrepository: .", "keep one"},
		{"-- head", "---\nversion: 1\n-- head", "more than one"},
		{"line: 1", "line: 2", "a.go:2, which is not in the head"},
		{"side: New", "side: old", "not in the base"},
		{"-- head", "-- base/a.go --\npackage a\n-- head", "does not differ"},
	} {
		c, err := parse("a.txtar", []byte(strings.Replace(sample, tc[0], tc[1], 1)))
		if err == nil {
			_, err = c.take(t.Context(), t.TempDir())
		}
		if err == nil || !strings.Contains(err.Error(), tc[2]) {
			t.Errorf("with %q: %v, want %q", tc[1], err, tc[2])
		}
	}
}

// The record is made up, in the benchmark's form.
func TestAACR(t *testing.T) {
	clones := t.TempDir()
	cases, err := parseAACR([]byte(`[{"githubPrUrl": "https://github.com/example/shop/pull/7",
		"source_commit": "1111111111", "target_commit": "2222222222",
		"category": "x", "comments": [
		{"note": " one\n", "path": "a", "side": "right", "from_line": 9, "to_line": 4, "is_ai_comment": true},
		{"note": "two", "path": "b", "side": "left", "from_line": null, "to_line": 3}]}]`), clones)
	want := []Case{{Name: "shop-7-2222222", Repository: filepath.Join(clones, "example", "shop"),
		Base: "1111111111", Head: "2222222222", pull: "7", Expected: []Defect{
			{Place: Place{"a", 4, 9, ""}, Title: "one"}, {Place: Place{"b", 3, 3, "old"}, Title: "two"},
		}}}
	if err != nil || !reflect.DeepEqual(cases, want) {
		t.Errorf("%+v, %v", cases, err)
	}
	for _, text := range []string{`{}`, `[]`, `[{"githubPrUrl": "https://github.com/a/../pull/1", ` +
		`"source_commit": "1", "target_commit": "2", "comments": []}]`} {
		if _, err := parseAACR([]byte(text), clones); err == nil {
			t.Errorf("%s was read", text)
		}
	}
}

func TestCostNeverReadsAsFree(t *testing.T) {
	paid := pipeline.Execution{OK: true, Usage: sdk.Usage{CostUSD: 0.5}}
	saved, unpriced := pipeline.Execution{OK: true, Cached: true}, pipeline.Execution{OK: true}
	for _, tc := range []struct {
		want       string
		executions []pipeline.Execution
	}{
		{"$0.00 2s", nil},
		{"$1.00 2s", []pipeline.Execution{paid, paid}},
		{">$0.50 >2s", []pipeline.Execution{paid, saved}},
		{"saved saved", []pipeline.Execution{saved}},
		{"unknown 2s", []pipeline.Execution{unpriced}},
		{">$0.50 2s", []pipeline.Execution{paid, unpriced}},
	} {
		var s Spent
		if s.add(2000, tc.executions...); s.cost()+" "+s.time() != tc.want {
			t.Errorf("%s %s, want %s", s.cost(), s.time(), tc.want)
		}
	}
}
