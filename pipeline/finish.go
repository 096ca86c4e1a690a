package pipeline

import (
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
)

// Finish turns the state into the result, and saves it unless the run is a dry one. A state with
// stages left is incomplete.
func (r *Review) Finish(state State) *Result {
	result := state.Result
	result.DurationMS = time.Since(result.StartedAt).Milliseconds()
	result.fillLists()
	if r.request.DryRun {
		result.Status = Planned
		return &result
	}
	if !state.Done() {
		result.Status = Incomplete
	}
	if id, err := r.saveDiffs(); err != nil {
		result.Notes = append(result.Notes, "The diff could not be saved: "+cause(err))
	} else {
		result.Change.DiffID = id
	}
	if err := r.store.SaveRun(result.RunID, &result); err != nil {
		result.Notes = append(result.Notes, "This run could not be saved: "+cause(err))
	}
	limits := r.request.Config.State
	// A second's grace, as file times are coarser than the clock.
	r.store.Prune(time.Now(), result.StartedAt.Add(-time.Second), time.Duration(limits.MaxAge), limits.MaxMB)
	launch.Sweep(time.Now())
	return &result
}

func (r *Result) fillLists() {
	r.Notes, r.Files = append([]string{}, r.Notes...), append([]File{}, r.Files...)
	r.Findings, r.Dropped = append([]Finding{}, r.Findings...), append([]Finding{}, r.Dropped...)
	r.Failures, r.Executions = append([]Execution{}, r.Failures...), append([]Execution{}, r.Executions...)
}
