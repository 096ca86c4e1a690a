package pipeline_test

import (
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestBareIsOneCallWithTheDiffAlone(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.commit(map[string]string{"AGENTS.md": "Money is in cents.\n"})
	l.config["extends"] = "bare"
	doubtful := at(3, "Discount")
	doubtful.Confidence = 10
	l.script = says(map[string][]sdk.Finding{"bare-review": {doubtful}})
	l.equal([]any{titles(l.complete().Findings), len(l.calls)}, []any{[]string{"Discount"}, 1})
	l.contains(l.calls[0].Text, "Review this change for bugs.", "return round(amount)")
	l.lacks(l.calls[0].Text, "Money is in cents", "A summary", "validator")
}
