package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// review makes one attempt. It changes the state only if the review is complete.
func (t *turn) review(ctx context.Context, present survey) error {
	s := t.state
	background, observations, err := t.background()
	if err != nil {
		return err
	}
	snap, err := t.take(ctx, present.existing)
	if err != nil {
		return err
	}
	defer snap.Close()
	if t.in.whole && len(present.unlisted) == 0 {
		snap.Partial = false // The paths only list the whole change.
	}
	result, err := t.startingPoint(snap, present)
	if err != nil {
		return err
	}
	var savedRun string
	if result != nil {
		savedRun = result.RunID
	} else if result, err = t.run(ctx, snap, background); err != nil {
		return err
	}
	if s.CurrentAttempt == 0 {
		if err := t.freezeConfig(); err != nil {
			return err
		}
		s.Base, s.BaseCommit = t.in.Base, snap.BaseCommit
	}
	s.CurrentAttempt++
	s.Tree, s.Scope, s.Digests, s.SavedRun = snap.Head.ID(), present.scope, present.digests, savedRun
	s.Settings, s.Completed, s.Scripted = settings(t.config), result.Reviewers, result.Scripted
	s.Observations = slices.Concat([]string{}, result.Notes, observations, present.observations)
	unlisted := slices.DeleteFunc(present.unlisted, func(path string) bool {
		isIt := func(f pipeline.File) bool { return f.Path == path || f.OldPath == path }
		return slices.ContainsFunc(result.Files, isIt)
	})
	if len(unlisted) > 0 {
		s.Observations = append(s.Observations, "These also differ from the base, "+
			"and were not reviewed since "+t.in.choice()+" leaves them out: "+strings.Join(unlisted, ", "))
	}
	if text := skipped(result); text != "" {
		s.Observations = append(s.Observations, "Skipped, not reviewed: "+text)
	}
	t.fold(result, s.CurrentAttempt > 1)
	return nil
}

// fold triages a review. Late says that the fixing has begun.
func (t *turn) fold(result *pipeline.Result, late bool) {
	before := slices.Clone(t.state.Findings)
	t.state.triage(result, t.floor())
	t.state.confine(before, late)
}

func (t *turn) floor() sdk.Severity { return sdk.Severity(t.config.Loop.MinSeverity) }

// refusal is the error of a review that did not begin, and so called no model.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// run returns a complete review, or else an error.
func (t *turn) run(
	ctx context.Context, snap *snapshot.Snapshot, background []pipeline.Context,
) (*pipeline.Result, error) {
	request := t.Request
	request.Snapshot, request.Context = snap, slices.Concat(request.Context, background)
	request.Config = t.withFinders()
	if t.in.fixing {
		request.Memory = cmp.Or(request.Memory, snap.Branch)
	}
	for _, f := range t.state.Findings {
		request.Known = append(request.Known, f.Finding)
		if f.Triage == fixRequired || f.Postponed || f.Triage == verifiedFix && !t.sealed {
			request.Recheck = append(request.Recheck, f.Finding)
		}
	}
	result, err := pipeline.Run(ctx, request)
	if err != nil {
		return nil, refusal{err}
	}
	if t.in.spend != nil {
		t.in.spend(result.Executions)
	}
	if result.Status == pipeline.Empty {
		return nil, fmt.Errorf("nothing was reviewed, since every file in scope was skipped; "+
			"correct %s, or bring them back with `include`:\n%s", t.in.choice(), skipped(result))
	} else if result.Status != pipeline.Complete {
		return nil, fmt.Errorf("the review is incomplete, and used no attempt.\n\n%s", report.Failures(result))
	}
	return result, nil
}

func skipped(result *pipeline.Result) string {
	var files []string
	for _, f := range result.Files {
		if f.State == pipeline.Skipped {
			files = append(files, fmt.Sprintf("%s (%s)", f.Path, f.Reason))
		}
	}
	return strings.Join(files, ", ")
}
