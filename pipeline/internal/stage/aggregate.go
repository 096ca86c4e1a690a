package stage

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
)

// DefaultThreshold is the lowest confidence that passes, where config names none.
const DefaultThreshold = 80

// aggregate brings in what an earlier run found, and drops what is dismissed or below its threshold.
var aggregate = &Kind{
	Name: "aggregate", Keys: []string{"threshold"}, Gives: Final,
	Merge: func(s *Stage, state *State, _ []Unit, _ []Output) error {
		carried, dropped := finding.Sift(state.Carried)
		state.Candidates, state.Carried = finding.Gather(state.Candidates, carried), nil
		state.Dropped = slices.Concat(state.Dropped, dropped)
		known, threshold := s.Pipeline.Dismissed, keys[struct{ Threshold int }](s).Threshold
		for i := range state.Candidates {
			f := &state.Candidates[i]
			if n := slices.IndexFunc(known, f.Same); n >= 0 {
				f.Dismissed, f.Reason = true, "dismissed: "+s.Pipeline.Change.Secrets.Mask(known[n].Reason)
			}
			finding.Require(f, threshold)
		}
		state.drop()
		return nil
	},
}
