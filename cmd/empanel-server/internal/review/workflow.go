package review

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/pipeline"
)

// do only names activities.
var do *activities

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
