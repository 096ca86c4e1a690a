package review

import (
	"cmp"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/pipeline"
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

// do only names activities.
var do *activities

var errTooLarge = errors.New("the review is too large for Temporal; " +
	"split the change, or review it with empanel review --pr")

// talk is for activities that wait only for the forge. Its tries outlast an hourly rate limit.
func talk(ctx workflow.Context) workflow.Context {
	options := workflow.ActivityOptions{StartToCloseTimeout: 2 * time.Minute, RetryPolicy: tries(24)}
	return workflow.WithActivityOptions(ctx, options)
}

func tries(n int32) *temporal.RetryPolicy {
	return &temporal.RetryPolicy{MaximumAttempts: n, MaximumInterval: 5 * time.Minute}
}

// deliver is a delivery's workflow.
func deliver(ctx workflow.Context, d Delivery) error {
	// A forge's API can lag behind its webhooks, so a head that it does not show may be on its way.
	for _, wait := range []time.Duration{0, 3 * time.Second, time.Minute} {
		if err := workflow.Sleep(ctx, wait); err != nil {
			return err
		}
		var current bool
		if err := workflow.ExecuteActivity(talk(ctx), do.Admit, d).Get(ctx, &current); err != nil || current {
			return err
		}
	}
	return nil
}

// run is a review's workflow while it runs.
type run struct {
	order
	job  *job
	news workflow.ReceiveChannel
	// again says that another run must look at the pull request.
	again bool
}

// review is a pull request's workflow. Each run reviews one head. Its result is nil if there was
// nothing to review.
func review(ctx workflow.Context, o order) (*pipeline.Result, error) {
	r := &run{order: o, news: workflow.GetSignalChannel(ctx, newsSignal)}
	r.drain() // Pin reads the forge after all of these.
	r.again = false
	result, err := r.review(ctx)
	if r.drain(); r.again && ctx.Err() == nil {
		return nil, workflow.NewContinueAsNewError(ctx, reviewWorkflow, r.order)
	}
	return result, err
}

func (r *run) drain() {
	for d := (Delivery{}); r.news.ReceiveAsync(&d); d = (Delivery{}) {
		r.again, r.Head = true, d.Head
		if d.Retargeted {
			r.Reviewed = ""
		}
	}
}

var errSuperseded = errors.New("the pull request changed or was closed")

func (r *run) review(ctx workflow.Context) (result *pipeline.Result, err error) {
	// Even a cancelled review owes its status, and a publication is not stopped halfway.
	owed, _ := workflow.NewDisconnectedContext(ctx)
	head := r.Head
	if err = workflow.ExecuteActivity(talk(owed), do.Pin, r.order).Get(owed, &r.job); err == nil {
		if r.job == nil {
			return nil, nil
		}
		head, r.Reviewed = r.job.Head, ""
		result, err = r.watch(ctx)
	}
	if err == nil {
		options := workflow.WithStartToCloseTimeout(talk(owed), time.Hour)
		options = workflow.WithHeartbeatTimeout(options, r.job.LostAfter)
		if err = workflow.ExecuteActivity(options, do.Publish, r.Pull, result).Get(owed, nil); err == nil {
			r.Reviewed = head
			return result, nil
		}
	}
	// Nothing else would end the pending status, so this is tried for a day.
	options := workflow.WithRetryPolicy(talk(owed), *tries(300))
	if err := workflow.ExecuteActivity(options, do.Fail, r.Pull, head, reason(err)).Get(owed, nil); err != nil {
		workflow.GetLogger(ctx).Error("no failing status could be set", "error", err)
	}
	return nil, err
}

// reason is an error without Temporal's wrapping.
func reason(err error) string {
	if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return cause.Message()
	} else if temporal.IsTimeoutError(err) {
		return "its workers were lost"
	}
	return err.Error()
}

// watch runs the stages, and cancels them once the forge confirms that they are of no more use.
func (r *run) watch(ctx workflow.Context) (result *pipeline.Result, err error) {
	work, cancel := workflow.WithCancel(ctx)
	defer cancel()
	var ended bool
	workflow.Go(work, func(ctx workflow.Context) {
		result, err = r.stages(ctx)
		ended = true
	})
	for {
		if err := workflow.Await(ctx, func() bool { return ended || r.news.Len() > 0 }); err != nil {
			return nil, err
		}
		var d Delivery
		if !r.news.ReceiveAsync(&d) {
			return result, err
		}
		var head string
		if !d.Retargeted {
			if err := workflow.ExecuteActivity(talk(ctx), do.Look, r.Pull).Get(ctx, &head); err != nil {
				r.again = true
				continue
			}
		}
		if head != r.job.Head {
			r.again, r.Head = true, d.Head
			return nil, errSuperseded
		}
	}
}

func (r *run) stages(ctx workflow.Context) (*pipeline.Result, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		// The host has its own deadline on each attempt, and heartbeats show a lost worker.
		StartToCloseTimeout: 24 * time.Hour, HeartbeatTimeout: r.job.LostAfter,
		RetryPolicy: tries(maxAttempts),
	})
	inSlot := workflow.WithTaskQueue(ctx, workflow.GetInfo(ctx).TaskQueueName+unitQueue)
	// Reviews that have begun go first, so that a backlog waits in Temporal and holds no copy of a tree.
	last := workflow.WithPriority(inSlot, temporal.Priority{PriorityKey: 5})
	next := workflow.ExecuteActivity(last, do.Start, r.job)
	for {
		var s step
		if err := next.Get(ctx, &s); err != nil {
			return nil, err
		} else if s.State.Done() {
			return &s.State.Result, nil
		}
		r.job.Digest = s.Digest
		results, err := r.units(inSlot, s)
		if err != nil {
			return nil, err
		}
		if payloads, err := Converter.ToPayloads(r.job, s.State, results); err != nil || payloads.Size() > maxPayload {
			return nil, cmp.Or(err, errTooLarge)
		}
		next = workflow.ExecuteActivity(ctx, do.Merge, r.job, s.State, results)
	}
}

// units runs a stage's units. One that fails is a result like any other; an error is one that no
// worker could run.
func (r *run) units(ctx workflow.Context, s step) (results []pipeline.UnitResult, err error) {
	results = make([]pipeline.UnitResult, len(s.Units))
	running := workflow.NewSelector(ctx)
	for started, ended := 0, 0; ended < len(s.Units) && err == nil; ended++ {
		info := workflow.GetInfo(ctx)
		if info.GetCurrentHistorySize() > maxHistory || info.GetCurrentHistoryLength() > maxEvents {
			return nil, errTooLarge
		}
		for ; started < len(s.Units) && started-ended < min(s.AtOnce, maxAtOnce); started++ {
			result := &results[started]
			unit := workflow.ExecuteActivity(ctx, do.Unit, r.job, s.Units[started], len(s.Units))
			running.AddFuture(unit, func(f workflow.Future) { err = f.Get(ctx, result) })
		}
		running.Select(ctx)
	}
	return results, err
}
