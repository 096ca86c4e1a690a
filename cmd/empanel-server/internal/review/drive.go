package review

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// maxAttempts bounds what lost workers can make one unit cost.
	maxAttempts = 5
	// Temporal ends a workflow, with no chance to set a status, at 2 MiB for a payload, 4 MiB for
	// the activities that one task schedules, and 50 MiB or 51,200 events of history.
	maxPayload = 1900 << 10
	maxAtOnce  = 32
	maxHistory = 40 << 20
	maxEvents  = 45_000
	// unitQueue ends the name of the queue for work that takes a slot. All else has its own, so
	// that a push can cancel a review while every slot is taken.
	unitQueue = "-units"
)

var errTooLarge = errors.New("the review is too large for Temporal; " +
	"split the change, or review it with empanel review --pr")

// stages drives a pinned review from its first stage to its result, within the daily caps.
func (r *run) stages(ctx workflow.Context) (result *pipeline.Result, err error) {
	err = withinCap(ctx, r.job, func() (sdk.Usage, error) {
		var budget pool
		result, err = r.drive(ctx, &budget)
		return budget.stop(), err
	})
	return result, err
}

func (r *run) drive(ctx workflow.Context, budget *pool) (*pipeline.Result, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		// The host has its own deadline on each attempt, and heartbeats show a lost worker.
		StartToCloseTimeout: 24 * time.Hour, HeartbeatTimeout: r.job.LostAfter,
		RetryPolicy: tries(maxAttempts),
	})
	// Reviews that have begun go first, so that a backlog waits in Temporal and holds no copy of a tree.
	next := workflow.ExecuteActivity(inSlot(ctx, r.job.Pull, 5), do.Start, r.job)
	for {
		var s step
		if err := next.Get(ctx, &s); err != nil {
			return nil, err
		} else if s.State.Done() {
			return &s.State.Result, nil
		}
		r.job.Digest = s.Digest
		if budget.limit != s.Budget {
			budget.limit, r.job.Budget = s.Budget, s.Budget
			if err := budget.serve(ctx); err != nil {
				return nil, err
			}
		}
		run := func(s step) ([]pipeline.UnitResult, error) { return r.units(inSlot(ctx, r.job.Pull, 0), s, budget) }
		results, err := run(s)
		if err == nil {
			err = r.outlast(ctx, s, results, run)
		}
		if err != nil {
			return nil, err
		}
		if payloads, err := Converter.ToPayloads(r.job, s.State, results); err != nil || payloads.Size() > maxPayload {
			return nil, cmp.Or(err, errTooLarge)
		}
		next = workflow.ExecuteActivity(ctx, do.Merge, r.job, s.State, results)
	}
}

// inSlot is for activities that take a slot. Among those of one priority, from 1 for the first to 5 for
// the last, repositories take turns. A priority of 0 is the middle one.
func inSlot(ctx workflow.Context, p Pull, priority int) workflow.Context {
	ctx = workflow.WithTaskQueue(ctx, workflow.GetInfo(ctx).TaskQueueName+unitQueue)
	// A key may have 64 bytes, and a repository's name more.
	key := fmt.Sprintf("%.8x", sha256.Sum256([]byte(p.repository())))
	return workflow.WithPriority(ctx, temporal.Priority{PriorityKey: priority, FairnessKey: key})
}

// units runs a stage's units. One that fails is a result like any other; an error is one that no
// worker could run.
func (r *run) units(ctx workflow.Context, s step, budget *pool) (results []pipeline.UnitResult, err error) {
	results = make([]pipeline.UnitResult, len(s.Units))
	running := workflow.NewSelector(ctx)
	for started, ended := 0, 0; ended < len(s.Units) && err == nil; ended++ {
		info := workflow.GetInfo(ctx)
		if info.GetCurrentHistorySize() > maxHistory || info.GetCurrentHistoryLength() > maxEvents {
			return nil, errTooLarge
		}
		for ; started < len(s.Units) && started-ended < min(s.AtOnce, maxAtOnce); started++ {
			result, options := &results[started], workflow.GetActivityOptions(ctx)
			id := fmt.Sprintf("unit-%d-%d-%d", s.Units[started].Stage, started, info.GetCurrentHistoryLength())
			if budget.begin(id); s.Budget != (settings.Cap{}) {
				options.ActivityID = id
			}
			unit := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), do.Unit, r.job,
				s.Units[started], len(s.Units))
			running.AddFuture(unit, func(f workflow.Future) {
				if err = f.Get(ctx, result); err == nil {
					budget.end(id, *result)
				}
			})
		}
		running.Select(ctx)
	}
	return results, err
}
