package engine

import (
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// Finish turns the state into the result, and saves it unless the run is a dry one.
func (e *Engine) Finish(state stage.State) *record.Result {
	result, folder, limits := withLists(state.Result), e.Host.Store, e.Config.State
	result.DurationMS = time.Since(result.StartedAt).Milliseconds()
	if e.DryRun {
		result.Status = record.Planned
		return result
	}
	if !state.Done() {
		result.Status = record.Incomplete
	}
	if e.Memory != "" && result.Status == record.Complete {
		if err := e.Memory.Update(result, e.Placer()); err != nil {
			result.Notes = append(result.Notes, "The next review will not remember this one: "+store.Cause(err))
		}
	}
	if state.Salvage != nil {
		_ = folder.SaveShards(result.RunID, state.Salvage) // Without it, those files are reviewed again.
	}
	if id, err := e.Change.SaveDiffs(folder); err != nil {
		result.Notes = append(result.Notes, "The diff could not be saved: "+store.Cause(err))
	} else {
		result.Change.DiffID = id
	}
	if err := folder.SaveRun(result.RunID, result); err != nil {
		result.Notes = append(result.Notes, "This run could not be saved: "+store.Cause(err))
	}
	// A second's grace, as file times are coarser than the clock.
	folder.Prune(time.Now(), result.StartedAt.Add(-time.Second), time.Duration(limits.MaxAge), limits.MaxMB)
	launch.Sweep(time.Now())
	return result
}

// withLists returns a copy in which no list is nil.
func withLists(r record.Result) *record.Result {
	r.Notes, r.Files = append([]string{}, r.Notes...), append([]record.File{}, r.Files...)
	r.Findings, r.Dropped = append([]finding.Finding{}, r.Findings...), append([]finding.Finding{}, r.Dropped...)
	r.Fixed = append([]finding.Finding{}, r.Fixed...)
	r.Failures = append([]record.Execution{}, r.Failures...)
	r.Executions = append([]record.Execution{}, r.Executions...)
	return &r
}
