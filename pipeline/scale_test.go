package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func numberedLines(name string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%s_%d = compute()\n", name, i)
	}
	return text.String()
}

func TestALargeChangeIsShardedForTheSmallestContextAndNothingIsClipped(t *testing.T) {
	t.Parallel()
	const window = 8000
	l := newLab(t).quick()
	l.config["reviewers"] = obj{"small": obj{"prompt": "Look.", "context_window": window}}
	l.config["executors"] = obj{"puppet": obj{"max_concurrent": 2}}
	l.write(map[string]string{"huge.py": numberedLines("huge", 700), "a.py": numberedLines("a", 100)})
	var running atomic.Int32
	l.script = func(c call) *move {
		if running.Add(1) > 2 {
			t.Error("the executor's limit was passed")
		}
		defer running.Add(-1)
		var found []sdk.Finding
		for n := 0; n < 700 && c.Label == "small"; n += 10 {
			if line := fmt.Sprintf("huge_%d = compute()", n); strings.Contains(c.Text, line) {
				found = append(found, sdk.Finding{Path: "huge.py", Line: n + 1, Evidence: line, Title: line,
					Body: strings.Repeat("Wrong. ", 20), Severity: sdk.Low, Confidence: 90})
			}
		}
		if c.Kind == "review" {
			return finds(c, found...)
		}
		return nil
	}
	result := l.complete()
	l.equal([]any{result.Reviewers, l.count("reviewer-complete"), len(result.Findings)},
		[]any{pipeline.Tally{Completed: 2, Total: 2}, 2, 70})
	for _, label := range []string{"summary", "small", "quick-review", "validation"} {
		var all string
		for _, c := range l.seen("", label) {
			if all += c.Text; len(c.Text) > window*2 {
				t.Errorf("%s was sent %d bytes", label, len(c.Text))
			}
		}
		l.equal(len(l.seen("", label)) > 1, true)
		for n := 0; n < 700 && label != "validation"; n++ {
			l.equal(strings.Count(all, fmt.Sprintf("\n%d+ huge_%d = compute()\n", n+1, n)), 1)
		}
	}
}

func TestABudgetStopsTheRunAndTheNextGoesOn(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.config["budget"], l.config["price"] = obj{"max_tokens": 5000}, obj{"input": 2, "output": 10}
	l.script = func(c call) *move {
		m := agree(c)
		m.Usage = sdk.Usage{Input: 4000, Output: 500}
		return m
	}
	result := l.run()
	failure := l.failure(result)
	l.equal([]any{failure.Label, failure.StopReason, len(l.calls)}, []any{"quick-review", pipeline.StopBudget, 1})
	l.equal(result.Stages[0].Members[0].Usage, sdk.Usage{Input: 4000, Output: 500, CostUSD: 0.013})
	l.complete()
	l.equal(len(l.calls), 1)

	// A call that runs past the limit is cancelled.
	l.config["budget"] = obj{"max_usd": 1}
	l.script = func(call) *move { return &move{Do: "spend", Usage: sdk.Usage{Output: 200000}} }
	l.equal(history(l.run(func(r *pipeline.Request) { r.Fresh = true }), "summary"), []string{"run 1 budget"})
}

func TestIncrementalReviewsOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	incremental := func(r *pipeline.Request) { r.Incremental = true }
	states := func(result *pipeline.Result) (all []string) {
		for _, f := range result.Files {
			all = append(all, f.Path+" "+f.State)
		}
		return all
	}
	long := numberedLines("x", 30)
	edited := strings.Replace(long, "x_20 = compute()", "x_20 = wrong()", 1)
	first := newLab(t).quick()
	first.commit(map[string]string{"long.py": long})
	first.write(map[string]string{"long.py": edited})
	first.script = says(map[string][]sdk.Finding{"quick-review": {
		at(3, "In a file that changes again"),
		{Path: "long.py", Line: 21, Evidence: "x_20 = wrong()", Title: "Carried", Severity: sdk.High, Confidence: 90},
		{Path: "untouched.py", Line: 1, Evidence: "value = 0", Title: "Outside", Severity: sdk.Low, Confidence: 90},
	}})
	before := first.complete().Findings

	// Another clone, at another path, after a rebase that moved the lines and a push that edits pay.py.
	l := newLab(t).quick()
	must(0, os.CopyFS(filepath.Join(l.state, "runs"), os.DirFS(filepath.Join(first.state, "runs"))))
	l.commit(map[string]string{"long.py": "import os\n\n" + long})
	l.write(map[string]string{"long.py": "import os\n\n" + edited, "pay.py": pay + "# fixed\n"})
	// The puppet's address is in its settings, and would make it another executor.
	l.url, first.script = first.url, l.script
	first.calls = nil
	result := l.complete(incremental)
	l.equal(states(result), []string{"long.py reused", "notes.md reused", "pay.py reviewed"})
	l.equal(first.seen("review", "")[0].Files, []string{"pay.py"})
	l.equal(titles(result.Findings), []string{"Carried", "Outside"})
	carried := before[slices.Index(titles(before), "Carried")]
	l.equal([]any{result.Findings[0].ID, result.Findings[0].Line, result.Findings[0].Excerpt[2].Text},
		[]any{carried.ID, 23, "x_20 = wrong()"})
	l.equal(len(first.seen("validate", "")[0].Candidates), 1)

	// A dismissal applies to a carried finding, and ends when it is taken back.
	l.dismiss(carried)
	result = l.complete(incremental)
	l.equal([]any{titles(result.Findings), result.Dropped[0].Reason}, []any{[]string{"Outside"}, "dismissed: intended"})
	must(0, os.Remove(filepath.Join(l.dir, dismissed.File)))
	l.equal(titles(l.complete(incremental).Findings), []string{"Carried", "Outside"})

	l.config["model"] = "mock/other"
	l.equal(states(l.complete(incremental)), []string{"long.py reviewed", "notes.md reviewed", "pay.py reviewed"})
}

func TestIncrementalKeepsTheDuplicateOfAFindingThatWasFixed(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.write(map[string]string{"a.py": "bug()\n", "b.py": "bug()\n"})
	buggy := []string{"a.py", "b.py"}
	l.script = func(c call) *move {
		switch c.Kind {
		case "review":
			var found []sdk.Finding
			for _, path := range buggy {
				if slices.Contains(c.Files, path) {
					found = append(found,
						sdk.Finding{Path: path, Line: 1, Title: "Bug in " + path, Severity: sdk.High, Confidence: 90})
				}
			}
			return finds(c, found...)
		case "validate":
			return judges(c, func(mockmodel.Candidate) obj {
				return obj{"confidence": 90, "duplicate_of": c.Candidates[0].ID}
			})
		}
		return nil
	}
	l.equal(titles(l.complete().Findings), []string{"Bug in a.py"})

	l.write(map[string]string{"a.py": "good()\n"})
	buggy = buggy[1:]
	l.equal(titles(l.complete(func(r *pipeline.Request) { r.Incremental = true }).Findings), []string{"Bug in b.py"})
	l.equal(l.seen("review", "")[0].Files, []string{"a.py", "b.py"})
}
