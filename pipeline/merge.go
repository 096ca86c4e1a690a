package pipeline

import (
	"cmp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/sdk"
)

// Merge takes the results of the units that Plan gives for the state, in the same order, and returns
// the state after the stage. One unit that failed, or has no result, ends the run as incomplete.
func (r *Review) Merge(state State, results []UnitResult) State {
	if state.Done() {
		return state
	}
	return r.merge(state, r.Plan(state), results)
}

func (r *Review) merge(state State, units []Unit, results []UnitResult) State {
	s := r.stages[state.next]
	results = slices.Concat(results, make([]UnitResult, len(units)))[:len(units)]
	for i, unit := range units {
		if !results[i].done && results[i].Failure == nil {
			results[i].Failure = &Execution{
				Stage: s.Name, Label: unit.Label, Purpose: "run", Attempt: 1, ModelCheck: "unreported",
				StopReason: sdk.StopAborted, Error: "the driver gave no result for this unit",
			}
		}
	}
	state.account(s, units, results)
	state.next++
	if len(state.Result.Failures) > 0 {
		state.Result.Status = Incomplete
		return state
	}

	var verdicts []answer.Verdict
	for _, result := range results {
		verdicts = append(verdicts, result.verdicts...)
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
			found = append(found, result.findings...)
		}
		state.candidates, reason = gather(state.candidates, found), func(Finding) string { return "" }
	case config.Validate:
		state.candidates, reason = judge(state.candidates, verdicts, *s.Threshold), func(f Finding) string {
			if !slices.ContainsFunc(verdicts, func(v answer.Verdict) bool { return v.ID == f.ID }) {
				return ""
			}
			return belowThreshold(f, *s.Threshold)
		}
	case config.Aggregate:
		carried, dropped := sift(state.carried, func(Finding) string { return "" })
		state.candidates, state.dropped, state.carried = gather(state.candidates, carried), slices.Concat(state.dropped, dropped), nil
		for i, f := range state.candidates {
			if n := slices.IndexFunc(r.dismissed, f.Same); n >= 0 {
				state.candidates[i].Dismissed, state.candidates[i].Reason = true, "dismissed: "+r.mask(r.dismissed[n].Reason)
			}
		}
		reason = func(f Finding) string { return belowThreshold(f, *s.Threshold) }
	}
	kept, dropped := sift(state.candidates, reason)
	state.candidates, state.dropped = kept, slices.Concat(state.dropped, dropped)
	if state.next == len(r.stages) {
		state.complete()
	}
	return state
}

// account records executions, usage and each member's state. Counts come from results, never from events.
func (s *State) account(of stage, units []Unit, results []UnitResult) {
	result := &s.Result
	result.Stages = slices.Clone(result.Stages)
	members := slices.Clone(result.Stages[s.next].Members)
	result.Stages[s.next].Members = members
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
	s.summaries = nil
	var texts []string
	for i, unit := range units {
		summary := shardSummary{Text: results[i].summary}
		for _, piece := range unit.pieces {
			summary.Files = append(summary.Files, piece.File)
		}
		s.summaries, texts = append(s.summaries, summary), append(texts, summary.Text)
	}
	s.Result.Summary = cmp.Or(strings.Join(texts, "\n\n"), s.Result.Summary)
}

// complete is the only way for a finding to reach a result.
func (s *State) complete() {
	result := &s.Result
	result.Status, result.Findings, result.Dropped = Complete, rank(s.candidates), rank(s.dropped)
	s.candidates, s.dropped, result.Files = nil, nil, slices.Clone(result.Files)
	for i, file := range result.Files {
		if file.State == Pending {
			result.Files[i].State = Reviewed
		}
	}
}
