package stage

import (
	"cmp"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
)

// DefaultThreshold is the lowest confidence that passes, where config names none.
const DefaultThreshold = 80

// aggregate brings in what earlier runs found, and drops what is dismissed or below its threshold.
var aggregate = &Kind{
	Name: "aggregate", Keys: []string{"threshold"}, Gives: Final,
	Merge: func(s *Stage, state *State, _ []Unit, _ []Output) error {
		p, threshold := s.Pipeline, keys[struct{ Threshold int }](s).Threshold
		carried, dropped := finding.Sift(state.Carried)
		state.Candidates, state.Carried = finding.Gather(state.Candidates, carried), nil
		state.Dropped = slices.Concat(state.Dropped, dropped)
		for i := range state.Candidates {
			p.dismiss(&state.Candidates[i], *state)
			finding.Require(&state.Candidates[i], threshold)
		}
		state.drop()
		p.identify(state)
		p.keepOpen(state, threshold)
		return nil
	},
}

// dismiss drops a finding that the team has dismissed, under that dismissal's id unless another has it.
func (p *Pipeline) dismiss(f *finding.Finding, state State) {
	n := slices.IndexFunc(p.Dismissed, f.Same)
	if n < 0 {
		return
	}
	f.Dismissed, f.Reason = true, "dismissed: "+p.Change.Secrets.Mask(p.Dismissed[n].Reason)
	if id := p.Dismissed[n].ID; indexOf(state.Candidates, id) < 0 && indexOf(state.Dropped, id) < 0 {
		f.Rename(id)
	}
}

func indexOf(findings []finding.Finding, id string) int {
	return slices.IndexFunc(findings, func(f finding.Finding) bool { return f.ID == id })
}

// identify gives repeated findings their earlier ids. Those that passed have the first claim.
func (p *Pipeline) identify(state *State) {
	earlier := slices.Concat(state.Open, state.Fixed, p.Known)
	state.Candidates = finding.Identify(state.Candidates, earlier)
	taken := func(f finding.Finding) bool { return indexOf(state.Candidates, f.ID) >= 0 }
	state.Dropped = slices.DeleteFunc(slices.Clone(state.Dropped), func(f finding.Finding) bool {
		return taken(f) && indexOf(earlier, f.ID) >= 0
	})
	state.Dropped = finding.Identify(state.Dropped, slices.DeleteFunc(earlier, taken))
}

// keepOpen puts each open finding among the candidates, the dropped or the fixed.
func (p *Pipeline) keepOpen(state *State, threshold int) {
	for i := range state.Candidates {
		state.Candidates[i].State = finding.New
	}
	var fixed []finding.Finding
	for n, earlier := range slices.Concat(state.Open, state.Fixed) {
		holds := func(f finding.Finding) bool { return f.Holds(earlier) }
		again, dropped := slices.IndexFunc(state.Candidates, holds), slices.IndexFunc(state.Dropped, holds)
		switch rechecked := n >= len(state.Open); {
		case again >= 0 && rechecked: // A panel that has just found it outweighs a recheck.
			state.Candidates[again].State = finding.Open
		case again >= 0:
			p.renew(&state.Candidates[again], earlier)
		case rechecked:
			fixed = append(fixed, earlier)
		case dropped < 0 && p.RaisedByProgram(earlier):
			earlier.Recheck = earlier.Reviewers[0] + " no longer reports it"
			fixed = append(fixed, earlier)
		case dropped >= 0 && state.Dropped[dropped].Dismissed:
		default:
			// A validator that doubts it today has not shown that it was fixed.
			if dropped >= 0 && state.Dropped[dropped].ID == earlier.ID {
				state.Dropped = slices.Delete(state.Dropped, dropped, dropped+1)
			}
			finding.Require(&earlier, threshold)
			state.Candidates = append(state.Candidates, earlier)
		}
	}
	state.Open, state.Fixed = nil, fixed
	state.drop()
}

// renew keeps what an open finding had earned, so that raising it again cannot take it past a gate.
func (p *Pipeline) renew(f *finding.Finding, earlier finding.Finding) {
	f.State, f.Recheck = finding.Open, cmp.Or(f.Recheck, earlier.Recheck)
	if earlier.Severity.Rank() > f.Severity.Rank() && earlier.Reason == "" && f.Validated {
		f.Severity = earlier.Severity
	}
	if p.RaisedByProgram(*f) { // Or the linter's silence would close what a model raised.
		f.Reviewers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Reviewers, earlier.Reviewers))))
	}
	if earlier.Reproduced() && !f.Reproduced() {
		f.Proof, f.Advisory = earlier.Proof, false
	}
}
