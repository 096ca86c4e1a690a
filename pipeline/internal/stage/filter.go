package stage

import (
	"cmp"
	"context"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/sdk"
)

// filter applies a team's own policy. It also gets what is carried over from an earlier run, since
// the host cannot tell whether the policy has changed.
var filter = &Kind{
	Name: string(sdk.KindFilter), Staff: OnePlugin, Needs: Findings,
	Plan: func(_ *Stage, _ *Member, state State) []Unit {
		var unit Unit
		seen := map[string]bool{}
		for _, f := range slices.Concat(state.Candidates, state.Carried) {
			if f.Excerpt = nil; f.Reason == "" && !seen[f.ID] {
				unit.Findings, seen[f.ID] = append(unit.Findings, f), true
			}
		}
		if len(unit.Findings) == 0 {
			return nil
		}
		return []Unit{unit}
	},
	Run: func(ctx context.Context, w *Work) Output {
		var findings []sdk.Candidate
		for _, f := range w.Unit.Findings {
			findings = append(findings, sdk.Candidate{ID: f.ID, Finding: f.Finding, Reviewers: f.Reviewers})
		}
		rulings := askPlugin(ctx, w, func(c *sdk.Client, ctx context.Context, in sdk.Change) ([]sdk.Verdict, error) {
			return c.Filter(ctx, in, findings)
		})
		for i, v := range rulings {
			rulings[i].Drop = w.Pipeline.Change.Secrets.Clip(v.Drop, 1000)
		}
		return Output{Rulings: rulings}
	},
	Merge: func(s *Stage, state *State, _ []Unit, outputs []Output) error {
		rulings := map[string]sdk.Verdict{}
		for _, output := range outputs {
			for _, v := range output.Rulings {
				rulings[v.ID] = v
			}
		}
		state.Candidates = ruled(s.Name, state.Candidates, rulings)
		state.Carried = ruled(s.Name, state.Carried, rulings)
		state.drop()
		return nil
	},
}

func ruled(stage string, findings []finding.Finding, rulings map[string]sdk.Verdict) []finding.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		f, v := &findings[i], rulings[findings[i].ID]
		if f.Reason != "" {
			continue
		}
		if v.Severity != "" && v.Severity != f.Severity {
			f.OriginalSeverity, f.Severity, f.RegradedBy = cmp.Or(f.OriginalSeverity, f.Severity), v.Severity, stage
		}
		if v.Drop != "" {
			f.Reason, f.FilteredBy = "filtered by "+stage+": "+v.Drop, stage
		}
	}
	return findings
}
