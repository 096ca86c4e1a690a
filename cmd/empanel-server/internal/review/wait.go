package review

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

// A review that cannot go on for a cause that will pass stays pending, and says so on its request.
const (
	firstPause, longestPause = 20 * time.Second, 30 * time.Minute
	// maxPaidTries ends the tries of a unit that fails each time after it has spent tokens. That is no outage.
	maxPaidTries = 3
)

// patience is how far a review has come in its pauses.
type patience struct {
	pause  time.Duration
	giveUp time.Time
	// hurry says that a person wants the next try now.
	hurry bool
}

// persevere runs the stages, and begins again for as long as they could not begin.
func (r *run) persevere(ctx workflow.Context) (*pipeline.Result, error) {
	for {
		result, err := r.stages(ctx)
		if full, ok := errors.AsType[capped](err); ok {
			if err := r.wait(ctx, forge.Setback{Cause: full.why, Next: full.until}); err != nil {
				return nil, err
			}
			continue
		} else if r.job.Digest != "" || !isKind(err, passingKind) {
			return result, err
		}
		if again, ended := r.backOff(ctx, forge.Setback{Cause: reason(err)}); !again {
			return nil, cmp.Or(ended, err)
		}
	}
}

// backOff waits longer each time. It returns false once retry_for has passed since the first.
func (r *run) backOff(ctx workflow.Context, s forge.Setback) (again bool, err error) {
	now := workflow.Now(ctx)
	if r.giveUp.IsZero() {
		r.giveUp = now.Add(r.job.RetryFor)
	}
	if !now.Before(r.giveUp) {
		return false, nil
	}
	r.pause = min(max(firstPause, 2*r.pause), longestPause)
	s.Next, s.Last = now.Add(min(r.pause, r.giveUp.Sub(now))), r.giveUp
	err = r.wait(ctx, s)
	return err == nil, err
}

func (r *run) wait(ctx workflow.Context, s forge.Setback) error {
	if err := r.write(workflow.WithRetryPolicy(talk(ctx), *tries(3)), do.Wait, r.job.subject, s); err != nil {
		workflow.GetLogger(ctx).Warn("the request was not told that its review waits", "error", err)
	}
	_, err := workflow.AwaitWithTimeout(ctx, max(s.Next.Sub(workflow.Now(ctx)), time.Second), func() bool {
		return r.hurry
	})
	r.hurry = false
	return err
}

// outlast runs a stage's failed units again while an outage is all that is wrong. The others keep their results.
func (r *run) outlast(ctx workflow.Context, s step, results []pipeline.UnitResult,
	run func(step) ([]pipeline.UnitResult, error)) error {
	paid := make([]int, len(results))
	for {
		var failed []int
		var setback forge.Setback
		for i, result := range results {
			if f := result.Failure; f != nil && (!isOutage(*f) || paid[i] >= maxPaidTries-1) {
				return nil
			} else if f != nil {
				shown := *f
				shown.PartialText, shown.LastText = "", ""
				failed, setback.Failures = append(failed, i), append(setback.Failures, shown)
			}
		}
		if len(failed) == 0 {
			return nil
		}
		if again, err := r.backOff(ctx, setback); !again {
			return err
		}
		// One unit shows whether the outage is over.
		for _, batch := range [][]int{failed[:1], failed[1:]} {
			some := s
			some.Units = nil
			for _, i := range batch {
				some.Units = append(some.Units, s.Units[i])
			}
			again, err := run(some)
			if err != nil {
				return err
			}
			for n, i := range batch {
				if f := again[n].Failure; f != nil &&
					(f.PartialText != "" || slices.ContainsFunc(again[n].Executions, cost)) {
					paid[i]++
				}
				kept := slices.DeleteFunc(results[i].Executions, func(e pipeline.Execution) bool { return !cost(e) })
				results[i] = again[n]
				results[i].Executions = append(kept, again[n].Executions...)
			}
			if results[failed[0]].Failure != nil {
				break
			}
		}
	}
}

func cost(e pipeline.Execution) bool { return !e.Cached && e.Usage != sdk.Usage{} }

// isOutage reports whether the call could succeed later with nothing changed. A reviewer plugin's own failure, such
// as a linter's, has no executor.
func isOutage(f pipeline.Execution) bool {
	_, limited := sdk.IsLimited(f.Error)
	passing := []sdk.StopReason{sdk.StopError, sdk.StopTerminated, sdk.StopTimeout}
	return f.Executor != "" && slices.Contains(passing, f.StopReason) && (!f.Permanent || limited)
}
