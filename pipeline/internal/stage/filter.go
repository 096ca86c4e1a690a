package stage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/sdk"
)

// filter applies a team's own policy. It also gets what is carried over from earlier runs, since
// the host cannot tell whether the policy has changed.
var filter = &Kind{
	Name: string(sdk.KindFilter), Staff: OnePlugin, Needs: Findings,
	Plan: func(_ *Stage, _ *Member, state State) []Unit {
		var unit Unit
		seen := map[string]bool{}
		for _, f := range slices.Concat(state.Candidates, state.Carried, state.Open) {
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
			findings = append(findings, places(f)...)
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
		state.Open = ruled(s.Name, state.Open, rulings)
		state.drop()
		return nil
	},
}

// places gives a candidate for the finding, and one for each duplicate on another line. A policy
// for one file must not decide for the same defect in another.
func places(f finding.Finding) []sdk.Candidate {
	all := []sdk.Candidate{{ID: f.ID, Finding: f.Finding, Reviewers: f.Reviewers}}
	for n, other := range f.Duplicates() {
		other.Severity, other.Body, other.Confidence, other.Category = f.Severity, f.Body, f.Confidence, f.Category
		all = append(all, sdk.Candidate{ID: fmt.Sprintf("%s-%d", f.ID, n+2), Finding: other, Reviewers: f.Reviewers})
	}
	return all
}

// ruled drops a finding only if all its places are dropped, and gives it the worst severity of the rest.
func ruled(stage string, findings []finding.Finding, rulings map[string]sdk.Verdict) []finding.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		f := &findings[i]
		var worst sdk.Severity
		for _, place := range places(*f) {
			v := rulings[place.ID]
			if severity := cmp.Or(v.Severity, f.Severity); v.Drop == "" && severity.Rank() > worst.Rank() {
				worst = severity
			}
		}
		switch {
		case f.Reason != "", worst == f.Severity:
		case worst == "":
			f.Reason, f.FilteredBy = "filtered by "+stage+": "+rulings[f.ID].Drop, stage
		default:
			f.OriginalSeverity, f.Severity, f.RegradedBy = cmp.Or(f.OriginalSeverity, f.Severity), worst, stage
		}
	}
	return findings
}
