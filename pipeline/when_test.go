package pipeline_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func dry(r *pipeline.Request) { r.DryRun = true }

// The lab's change adds and removes 9 lines.
func TestEveryConditionOfWhenMustHold(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.write(map[string]string{"go.sum": strings.Repeat("not counted\n", 50)})
	l.git("mv", "untouched.py", "moved.py")
	for _, c := range []struct {
		when obj
		why  string
	}{
		{obj{}, ""},
		{obj{"min_lines": 9, "max_lines": 9, "paths": []string{"db/**", "*.md"}}, ""},
		{obj{"paths": []string{"go.sum"}}, ""},
		{obj{"paths": []string{"untouched.py"}}, ""},
		{obj{"min_lines": 10, "paths": []string{"*.md"}}, "min_lines is 10, and the change has 9"},
		{obj{"max_lines": 0}, "max_lines is 0, and the change has 9"},
		{obj{"min_lines": 1, "paths": []string{"db/**", "*.sql"}}, "no changed file matches db/**, *.sql"},
	} {
		l.config["stages"] = []obj{{"name": "briefing", "kind": "summary", "when": c.when}, reviewing}
		plan := l.run(dry)
		l.equal(plan.Stages[0].Members[0].LeftOut, c.why)
		if c.why == "" {
			l.equal([]any{plan.Notes, plan.Estimate.Calls}, []any{[]string{}, 2})
			continue
		}
		note := `The stage "briefing" is left out: ` + c.why + "."
		l.equal([]any{plan.Notes, plan.Estimate.Calls}, []any{[]string{note}, 1})
		l.contains(text(plan), "left out: "+c.why+"\n")
	}
}

func TestWhatWhenLeavesOutDoesNotRunAndUndoesNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	large := obj{"min_lines": 100}
	l.config["reviewers"] = obj{"bug-review": obj{"when": large}}
	l.config["stages"] = []obj{
		{"kind": "summary"}, {"kind": "summary", "when": large}, reviewing, {"kind": "validate", "when": large},
	}
	l.script = func(c call) *move {
		if c.Kind == "summary" {
			return &move{Text: "IN SHORT"}
		}
		return says(map[string][]sdk.Finding{"security-review": {at(3, "Discount")}})(c)
	}
	recheck := func(r *pipeline.Request) { r.Recheck = []pipeline.Finding{{ID: "old", Finding: at(2, "Old")}} }
	result := l.complete(recheck)
	l.equal([]any{len(l.calls), len(result.Rechecks), result.Reviewers, result.Findings[0].Validated},
		[]any{5, 1, pipeline.Tally{Completed: 3, Total: 3}, false})
	l.contains(l.seen("review", "")[0].Text, "IN SHORT")
	l.equal(result.Notes, []string{
		`The stage "summary 2" is left out: min_lines is 100, and the change has 9.`,
		"The reviewer bug-review is left out: min_lines is 100, and the change has 9.",
		`The stage "validate" is left out: min_lines is 100, and the change has 9.`,
	})
	l.lacks(text(result), "was not needed")

	// A file that was reviewed by a smaller panel is not reused for a larger one.
	l.complete()
	l.write(map[string]string{"big.py": strings.Repeat("value = 1\n", 100)})
	l.complete(func(r *pipeline.Request) { r.Incremental = true })
	l.equal(l.seen("review", "bug-review #1")[0].Files, []string{"big.py", "notes.md", "pay.py"})
}

func TestAFileThatWhenLeavesWithNoReviewerIsSkippedAndAWholeChangeIsAnError(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	reviewers := obj{
		"quick-review": obj{"when": obj{"min_lines": 100}}, "prose": obj{"prompt": "Read.", "paths": []string{"*.md"}},
	}
	l.config["reviewers"] = reviewers
	file := l.complete().Files[1]
	l.equal([]string{file.Path, file.State, file.Reason},
		[]string{"pay.py", pipeline.Skipped, "`when` leaves out every reviewer that covers it"})

	delete(reviewers, "prose")
	_, err := pipeline.Run(t.Context(), l.request())
	l.contains(fmt.Sprint(err), "leaves no reviewer for this change", "quick-review is left out: min_lines is 100")

	l.git("stash", "-u")
	empty := l.run()
	l.equal([]any{empty.Status, empty.Notes}, []any{pipeline.Empty, []string{}})
}
