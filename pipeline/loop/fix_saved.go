package loop

import (
	"context"
	"iter"
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// maxSavedRuns bounds the search, since the state folder holds the runs of every repository.
const maxSavedRuns = 200

// savedRuns gives the complete reviews of a work tree, newest first. A script's are only for a script to fix.
func savedRuns(stateDir, root string, rehearsed bool) iter.Seq[*pipeline.Result] {
	return func(yield func(*pipeline.Result) bool) {
		all, _ := pipeline.Runs(stateDir)
		for _, id := range all[:min(len(all), maxSavedRuns)] {
			run, err := pipeline.LoadRun(stateDir, id)
			if err == nil && run.Change.Dir == root && run.Status == pipeline.Complete &&
				(rehearsed || !run.Scripted) && !yield(run) {
				return
			}
		}
	}
}

// lastReview returns the newest review of the snapshot, as far as it is about the scope, or nil.
func (t *turn) lastReview(snap *snapshot.Snapshot, present survey) (*pipeline.Result, error) {
	outside := func(f pipeline.Finding) bool {
		covered := func(path string) bool { return inScope(present.scope, path) }
		// A finding in a file that did not change belongs to the change as a whole.
		return !slices.ContainsFunc(Finding{Finding: f}.files(), covered) &&
			(len(present.unlisted) > 0 || slices.Contains(snap.Changed, f.Path))
	}
	for run := range savedRuns(t.Request.StateDir, t.root, t.in.rehearsed) {
		if run.Change.Snapshot != snap.ID {
			continue
		}
		run.Findings, run.Dropped = slices.DeleteFunc(run.Findings, outside), slices.DeleteFunc(run.Dropped, outside)
		run.Rechecks = nil // They answered another loop.
		var findings []*pipeline.Finding
		for i := range run.Findings {
			findings = append(findings, &run.Findings[i])
		}
		err := t.dismiss(snap, findings)
		return run, err
	}
	return nil, nil
}

// dismiss marks the findings that were dismissed after their review, which leaves the snapshot as it was.
func (t *turn) dismiss(snap *snapshot.Snapshot, findings []*pipeline.Finding) error {
	dismissals, _, err := finding.Dismissals(snap, t.Request.Gate)
	for _, f := range findings {
		for _, d := range dismissals {
			if f.Same(pipeline.Finding{ID: d.ID, Finding: d.Finding, Place: d.Place, Merged: d.Merged}) {
				f.Dismissed, f.Reason = true, pipeline.Mask("dismissed: "+d.Reason)
			}
		}
	}
	return err
}

// rejectDismissed closes the findings that the loop still waits for, if they were dismissed.
func (t *turn) rejectDismissed(snap *snapshot.Snapshot) error {
	for i := range t.state.Findings {
		f := &t.state.Findings[i]
		if f.Decided || f.Dismissed || f.Triage != fixRequired && f.NeedsDecision == "" && !f.Postponed {
			continue
		}
		if err := t.dismiss(snap, []*pipeline.Finding{&f.Finding}); err != nil {
			return err
		} else if f.Dismissed {
			f.Triage, f.NeedsDecision, f.Postponed = rejected, "", false
		}
	}
	return nil
}

// startingPoint returns the saved review that can be the first attempt of [Fix], or nil.
func (t *turn) startingPoint(snap *snapshot.Snapshot, present survey) (*pipeline.Result, error) {
	if !t.in.fixing || t.state.CurrentAttempt > 0 {
		return nil, nil
	}
	run, err := t.lastReview(snap, present)
	if err != nil || run == nil {
		return nil, err
	}
	for _, id := range t.state.Only { // One from a review of other code needs a recheck first.
		named := func(f pipeline.Finding) bool { return f.ID == id }
		if !slices.ContainsFunc(slices.Concat(run.Findings, run.Dropped), named) {
			return nil, nil
		}
	}
	toFix := func(f pipeline.Finding) bool { return t.state.classify(f, t.floor()).Triage == fixRequired }
	if len(t.state.Only) == 0 && !slices.ContainsFunc(run.Findings, toFix) {
		return nil, nil
	}
	return run, nil
}

// catchUp gives the state of [Fix] what has happened between two runs: another choice of findings, a dismissal,
// or a review that found more in the very tree that the loop called clean.
func (t *turn) catchUp(ctx context.Context, present survey) error {
	s := t.state
	if !t.in.fixing {
		return nil
	}
	before := ids(s.with(fixRequired))
	s.narrow(t.in.only)
	if s.CurrentAttempt == 0 {
		return nil
	}
	snap, err := t.take(ctx, nil)
	if err != nil {
		return err
	}
	defer snap.Close()
	if err := t.rejectDismissed(snap); err != nil {
		return err
	}
	if s.CurrentPhase == Clean {
		run, err := t.lastReview(snap, present)
		if err != nil {
			return err
		} else if run != nil {
			run.Dropped, run.Findings = nil, slices.DeleteFunc(run.Findings, func(f pipeline.Finding) bool {
				old := s.find(f.ID)
				return old != nil && (old.Decided && old.Triage != verifiedFix || old.Postponed)
			})
			t.fold(run, false)
		}
	}
	if len(without(ids(s.with(fixRequired)), before)) > 0 {
		// They get as many attempts as in a new loop.
		s.MaxAttempts = max(s.MaxAttempts, s.CurrentAttempt+t.config.Loop.MaxAttempts-1)
	}
	return nil
}
