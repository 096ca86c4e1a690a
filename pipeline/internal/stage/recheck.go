package stage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
)

// Recheck asks whether the findings of an earlier run are fixed. No config names it: the host puts
// it first when there are such findings.
var Recheck = &Kind{
	Name: "recheck", Staff: OneAgent,
	Plan: func(s *Stage, _ *Member, state State) []Unit {
		// An incremental review takes over the findings of a file whose change is the same.
		due := slices.DeleteFunc(slices.Clone(s.Pipeline.Recheck), func(f finding.Finding) bool {
			i, changed := s.Pipeline.Change.Index(f.Path)
			return changed && state.Result.Files[i].State == record.Reused && indexOf(state.Carried, f.ID) >= 0 &&
				indexOf(state.Open, f.ID) >= 0
		})
		for i, f := range due {
			if len(f.AlsoAt) > 0 {
				due[i].Body += "\n\nIt is fixed only if it is also fixed at:\n- " + strings.Join(f.AlsoAt, "\n- ")
			}
		}
		return Batches(s.Pipeline.Change, due, state.Capacity)
	},
	Run: runRecheck,
	Merge: func(s *Stage, state *State, _ []Unit, outputs []Output) error {
		result := &state.Result
		state.Open = slices.Clone(state.Open)
		for _, v := range verdictsOf(outputs) {
			i := indexOf(state.Open, v.ID)
			if i < 0 {
				result.Rechecks = append(result.Rechecks, record.Recheck{ID: v.ID, Fixed: v.Fixed, Reason: v.Reason})
			} else if state.Open[i].Recheck = s.Pipeline.Change.Secrets.Clip(v.Reason, 2000); v.Fixed {
				state.Fixed = append(state.Fixed, state.Open[i])
				state.Open = slices.Delete(state.Open, i, i+1)
			}
		}
		return nil
	},
}

func runRecheck(ctx context.Context, w *Work) (out Output) {
	var open Unit
	var failures strings.Builder
	failing := map[string]bool{}
	for _, f := range w.Unit.Findings {
		if f.Reproduced() && w.benches.sandbox != nil {
			shows, failure, err := w.bench().Again(ctx, *f.Proof)
			if err != nil {
				w.Caller.Fail(ctx, err)
				return out
			} else if shows { // No model is asked.
				const why = "its proof still shows the defect"
				out.Verdicts = append(out.Verdicts, answer.Verdict{ID: f.ID, Reason: why})
				continue
			} else if failure != "" {
				failing[f.ID], f.Body = true, f.Body+"\n\nIts proof does not pass. It runs: "+f.Proof.Command
				for _, path := range slices.Sorted(maps.Keys(f.Proof.Files)) {
					f.Body += "\n\n" + path + ":\n" + redact.Clip(f.Proof.Files[path], 4<<10)
				}
				fmt.Fprintf(&failures, "id %s: %s\n\n", f.ID, failure)
			}
		}
		open.Findings = append(open.Findings, f)
	}
	candidates, ids := open.candidates()
	if len(ids) == 0 {
		return out
	}
	parse := func(text string) ([]answer.Verdict, error) { return answer.Recheck(text, ids) }
	p := prompt.Recheck(w.Label, w.material(w.Unit.Pieces), candidates, failures.String())
	for _, v := range ask(ctx, w.Caller, p, parse) {
		if failing[v.ID] {
			v.Reason = "its proof fails in another way than before; " + v.Reason
		}
		out.Verdicts = append(out.Verdicts, v)
	}
	return out
}
