package engine

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/sdk"
)

// Merge returns the state after the stage. One unit that failed, or has no result, ends the run as incomplete.
func (e *Engine) Merge(state stage.State, units []stage.Unit, results []stage.Result) stage.State {
	if state.Done() {
		return state
	}
	s := e.Stages[state.Next]
	results = slices.Concat(results, make([]stage.Result, len(units)))[:len(units)]
	failure := func(label string, reason sdk.StopReason, why string) *record.Execution {
		return &record.Execution{
			Stage: s.Name, Label: label, Title: "empanel", Purpose: "run", Attempt: 1, ModelCheck: "unreported",
			StopReason: reason, Error: why,
		}
	}
	var outputs []stage.Output
	for i, result := range results {
		if result.Failure == nil && result.Done {
			outputs = append(outputs, result.Output)
		} else if result.Failure == nil {
			results[i].Failure = failure(units[i].Label, sdk.StopAborted, "the driver gave no result for this unit")
			if units[i].Shards > 1 {
				results[i].Failure.Shard = units[i].Shard
			}
		}
	}
	if len(outputs) == len(units) && !s.LeftOut {
		if err := s.Kind.Merge(s, &state, units, outputs); err != nil && len(units) > 0 {
			results[0].Failure = failure(units[0].Label, record.StopInvalidOutput, err.Error())
		} else if err != nil {
			state.Result.Failures = []record.Execution{*failure(s.Name, record.StopInvalidOutput, err.Error())}
		}
	}
	e.account(&state, units, results)
	if len(state.Result.Failures) > 0 {
		state.Result.Status, state.Salvage = record.Incomplete, e.salvage(state, units, results)
	} else if state.Next+1 == len(e.Stages) {
		complete(&state)
	}
	state.Next++
	return state
}

// account records executions, usage and each member's state. Counts come from results, never from events.
func (e *Engine) account(state *stage.State, units []stage.Unit, results []stage.Result) {
	result := &state.Result
	result.Stages = slices.Clone(result.Stages)
	members := slices.Clone(result.Stages[state.Next].Members)
	result.Stages[state.Next].Members = members
	for i := range members {
		member := &members[i]
		member.State = record.NotNeeded
		for n, unit := range units {
			if unit.Label != member.Label {
				continue
			}
			if member.State == record.NotNeeded {
				member.State = record.Completed
			}
			if failure := results[n].Failure; failure != nil {
				member.State, result.Failures = record.Failed, append(slices.Clip(result.Failures), *failure)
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
		if e.Stages[state.Next].Members[i].Reviewer != "" && member.State == record.Completed {
			result.Reviewers.Completed++
		}
	}
}

// complete is the only way for a finding to reach a result.
func complete(s *stage.State) {
	result := &s.Result
	result.Status = record.Complete
	result.Findings, result.Dropped = finding.Rank(s.Candidates), finding.Rank(s.Dropped)
	result.Fixed = finding.Rank(s.Fixed)
	for _, others := range [][]finding.Finding{result.Dropped, result.Fixed} {
		for i := range others {
			others[i].State = ""
		}
	}
	s.Candidates, s.Dropped, s.Fixed, result.Files = nil, nil, nil, slices.Clone(result.Files)
	for i, file := range result.Files {
		if file.State == record.Pending {
			result.Files[i].State = record.Reviewed
		}
	}
}
