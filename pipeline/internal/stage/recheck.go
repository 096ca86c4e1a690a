package stage

import (
	"context"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
)

// Recheck asks whether the findings of an earlier run are fixed. No config names it: the host puts
// it first when a request has such findings.
var Recheck = &Kind{
	Name: "recheck", Staff: OneAgent,
	Plan: func(s *Stage, _ *Member, state State) []Unit {
		return Batches(s.Pipeline.Change, s.Pipeline.Recheck, state.Capacity)
	},
	Run: func(ctx context.Context, w *Work) Output {
		candidates, ids := w.Unit.candidates()
		parse := func(text string) ([]answer.Verdict, error) { return answer.Recheck(text, ids) }
		p := prompt.Recheck(w.Label, w.material(w.Unit.Pieces), candidates)
		return Output{Verdicts: ask(ctx, w.Caller, p, parse)}
	},
	Merge: func(_ *Stage, state *State, _ []Unit, outputs []Output) error {
		result := &state.Result
		for _, v := range verdictsOf(outputs) {
			result.Rechecks = append(result.Rechecks, record.Recheck{ID: v.ID, Fixed: v.Fixed, Reason: v.Reason})
		}
		return nil
	},
}
