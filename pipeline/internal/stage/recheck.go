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
	Run: func(ctx context.Context, w *Work) (out Output) {
		// No model is asked about a finding whose proof still shows the defect.
		open := Unit{}
		for _, f := range w.Unit.Findings {
			var shows bool
			var err error
			if f.Reproduced() {
				shows, err = w.bench().StillShows(ctx, *f.Proof)
			}
			switch {
			case err != nil:
				w.Caller.Fail(ctx, err)
				return out
			case shows:
				out.Verdicts = append(out.Verdicts, answer.Verdict{ID: f.ID, Reason: "its proof still shows the defect"})
			default:
				open.Findings = append(open.Findings, f)
			}
		}
		if candidates, ids := open.candidates(); len(ids) > 0 {
			parse := func(text string) ([]answer.Verdict, error) { return answer.Recheck(text, ids) }
			p := prompt.Recheck(w.Label, w.material(w.Unit.Pieces), candidates)
			out.Verdicts = append(out.Verdicts, ask(ctx, w.Caller, p, parse)...)
		}
		return out
	},
	Merge: func(_ *Stage, state *State, _ []Unit, outputs []Output) error {
		result := &state.Result
		for _, v := range verdictsOf(outputs) {
			result.Rechecks = append(result.Rechecks, record.Recheck{ID: v.ID, Fixed: v.Fixed, Reason: v.Reason})
		}
		return nil
	},
}
