package pipeline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/answer"
)

// Merge takes the results of the units that Plan gave, in the same order, and returns the state
// after the stage. One failed unit ends the run as incomplete.
func (r *Review) Merge(state State, units []Unit, results []UnitResult) State {
	s := r.stages[state.Next]
	state.account(s, units, results)
	state.Next++
	if len(state.Result.Failures) > 0 {
		state.Result.Status = Incomplete
		return state
	}

	var verdicts []answer.Verdict
	for _, result := range results {
		verdicts = append(verdicts, result.Verdicts...)
	}
	var reason func(Finding) string
	switch s.Kind {
	case recheck:
		for _, v := range verdicts {
			state.Result.Rechecks = append(state.Result.Rechecks, Recheck{v.ID, v.Fixed, v.Reason})
		}
		return state
	case config.Summary:
		state.summarise(units, results)
		return state
	case config.Review:
		var found []Finding
		for _, result := range results {
			found = append(found, result.Findings...)
		}
		state.Candidates, reason = gather(state.Candidates, found), func(Finding) string { return "" }
	case config.Validate:
		state.Candidates, reason = judge(state.Candidates, verdicts, *s.Threshold), func(f Finding) string {
			if !slices.ContainsFunc(verdicts, func(v answer.Verdict) bool { return v.ID == f.ID }) {
				return ""
			}
			return belowThreshold(f, *s.Threshold)
		}
	case config.Aggregate:
		carried, dropped := sift(state.Carried, func(Finding) string { return "" })
		state.Candidates, state.Dropped, state.Carried = gather(state.Candidates, carried), slices.Concat(state.Dropped, dropped), nil
		for i, f := range state.Candidates {
			if n := slices.IndexFunc(r.dismissed, f.Same); n >= 0 {
				state.Candidates[i].Dismissed, state.Candidates[i].Reason = true, "dismissed: "+r.mask(r.dismissed[n].Reason)
			}
		}
		reason = func(f Finding) string { return belowThreshold(f, *s.Threshold) }
	}
	kept, dropped := sift(state.Candidates, reason)
	state.Candidates, state.Dropped = kept, slices.Concat(state.Dropped, dropped)
	if state.Next == len(r.stages) {
		state.complete()
	}
	return state
}

// account records executions, usage and each member's state. Counts come from results, never from events.
func (s *State) account(of stage, units []Unit, results []UnitResult) {
	result := &s.Result
	result.Stages = slices.Clone(result.Stages)
	members := slices.Clone(result.Stages[s.Next].Members)
	result.Stages[s.Next].Members = members
	for i := range members {
		member := &members[i]
		member.State = NotNeeded
		for n, unit := range units {
			if unit.Label != member.Label {
				continue
			}
			if member.State == NotNeeded {
				member.State = Completed
			}
			if failure := results[n].Failure; failure != nil {
				member.State, result.Failures = Failed, append(slices.Clip(result.Failures), *failure)
			}
			for _, e := range results[n].Executions {
				member.Usage, result.Usage = member.Usage.Add(e.Usage), result.Usage.Add(e.Usage)
			}
			result.Executions = slices.Concat(result.Executions, results[n].Executions)
			for _, note := range results[n].Notes {
				if !slices.Contains(result.Notes, note) {
					result.Notes = append(slices.Clip(result.Notes), note)
				}
			}
		}
		if of.Kind == config.Review && member.State == Completed {
			result.Reviewers.Completed++
		}
	}
}

func (s *State) summarise(units []Unit, results []UnitResult) {
	s.Summaries = nil
	var texts []string
	for i, unit := range units {
		summary := shardSummary{Text: results[i].Summary}
		for _, piece := range unit.Pieces {
			summary.Files = append(summary.Files, piece.File)
		}
		s.Summaries, texts = append(s.Summaries, summary), append(texts, summary.Text)
	}
	s.Result.Summary = cmp.Or(strings.Join(texts, "\n\n"), s.Result.Summary)
}

// complete is the only way for a finding to reach a result.
func (s *State) complete() {
	result := &s.Result
	result.Status, result.Findings, result.Dropped = Complete, rank(s.Candidates), rank(s.Dropped)
	s.Candidates, s.Dropped, result.Files = nil, nil, slices.Clone(result.Files)
	for i, file := range result.Files {
		if file.State == Pending {
			result.Files[i].State = Reviewed
		}
	}
}
