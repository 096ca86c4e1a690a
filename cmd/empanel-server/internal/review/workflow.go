package review

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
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
	// again says that a review must look at the pull request, and commanded that its comments must be read.
	again, commanded bool
	// writers are those of the deliveries that have asked for that.
	writers []string
	// writing is held while the summary comment is changed beside a running review. A forge cannot lock one.
	writing workflow.Mutex
	patience
}

// review is a pull request's workflow. Each run reviews one head, and takes the commands that come meanwhile.
// Its result is nil if there was nothing to review.
func review(ctx workflow.Context, o order) (result *pipeline.Result, err error) {
	r := &run{order: o, news: workflow.GetSignalChannel(ctx, newsSignal), writing: workflow.NewMutex(ctx)}
	r.again, r.commanded, r.Commanded = !o.Commanded, o.Commanded, false
	if r.catchUp(ctx); r.again { // Pin reads the forge after all of these.
		r.again = false
		result, err = r.review(ctx)
	}
	if r.catchUp(ctx); r.again && ctx.Err() == nil {
		return nil, workflow.NewContinueAsNewError(ctx, reviewWorkflow, r.order)
	}
	return result, err
}

// catchUp takes the news until there is none.
func (r *run) catchUp(ctx workflow.Context) {
	for {
		for d := (Delivery{}); r.news.ReceiveAsync(&d); d = (Delivery{}) {
			if d.Commanded {
				r.commanded, r.writers = true, append(r.writers, d.Writer)
			} else {
				r.follow(d)
			}
		}
		if !r.commanded {
			return
		}
		r.obey(ctx)
	}
}

// follow leaves the delivery to the next review.
func (r *run) follow(d Delivery) {
	r.again, r.Head, r.Asked, r.Fresh = true, d.Head, r.Asked || d.Asked, d.Fresh
	if d.Retargeted {
		r.Reviewed = ""
	}
}

// obey takes the commands. If the forge stays away they get no answer, which shows that they were not taken.
func (r *run) obey(ctx workflow.Context) {
	writers := r.writers
	r.commanded, r.writers = false, nil
	if err := r.write(talk(ctx), do.Obey, r.Pull, writers); err != nil {
		workflow.GetLogger(ctx).Error("commands were not taken", "error", err)
	}
}

// write runs an activity that may change the summary comment to its end, even if ctx is cancelled.
func (r *run) write(ctx workflow.Context, activity any, args ...any) error {
	if err := r.writing.Lock(ctx); err != nil {
		return err
	}
	defer r.writing.Unlock()
	owed, _ := workflow.NewDisconnectedContext(ctx)
	return workflow.ExecuteActivity(owed, activity, args...).Get(owed, nil)
}

var errSuperseded = errors.New("the pull request changed or was closed")

func (r *run) review(ctx workflow.Context) (result *pipeline.Result, err error) {
	// Even a cancelled review owes its status, and a publication is not stopped halfway.
	owed, _ := workflow.NewDisconnectedContext(ctx)
	s := subject{Pull: r.Pull, Head: r.Head}
	err = workflow.ExecuteActivity(talk(owed), do.Pin, r.order).Get(owed, &r.job)
	if r.Asked, r.Fresh = false, false; err == nil {
		if r.job == nil {
			return nil, nil
		}
		s, r.Reviewed = r.job.subject, ""
		result, err = r.watch(ctx)
	}
	if err == nil {
		options := workflow.WithStartToCloseTimeout(talk(owed), time.Hour)
		options = workflow.WithHeartbeatTimeout(options, r.job.LostAfter)
		if err = workflow.ExecuteActivity(options, do.Publish, s, result).Get(owed, nil); err == nil {
			r.Reviewed, r.Against = s.Head, s.Target
			return result, nil
		}
	}
	if isKind(err, movedKind) { // No webhook may come to say so.
		r.again, err = true, errSuperseded
	}
	// Nothing else would end the pending status, so this is tried for a day.
	options := workflow.WithRetryPolicy(talk(owed), *tries(300))
	failed := workflow.ExecuteActivity(options, do.Fail, s, s.Head, reason(err), setbackOf(err)).Get(owed, nil)
	if failed != nil {
		workflow.GetLogger(ctx).Error("no failing status could be set", "error", failed)
	}
	return nil, err
}

// setbackOf is what the author is told. A review that was superseded owes no word.
func setbackOf(err error) (s forge.Setback) {
	if !errors.Is(err, errSuperseded) {
		s.Cause = reason(err)
	}
	if isKind(err, changeKind) {
		s.Advice = "Correct that, and push."
	} else if isKind(err, targetKind) {
		s.Advice = "Open a request that repairs the file. Once it is merged, comment `/empanel review` here."
	}
	return s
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
	var ended bool
	var outcome error
	workflow.Go(work, func(ctx workflow.Context) {
		result, outcome = r.persevere(ctx)
		ended = true
	})
	for err == nil {
		if err = workflow.Await(ctx, func() bool { return ended || r.news.Len() > 0 }); err != nil {
			break
		}
		var d Delivery
		if !r.news.ReceiveAsync(&d) {
			cancel()
			return result, outcome
		}
		err = r.weigh(ctx, d)
	}
	cancel()
	// They give back what they set aside, and may be writing.
	owed, _ := workflow.NewDisconnectedContext(ctx)
	_ = workflow.Await(owed, func() bool { return ended })
	return nil, err
}

// weigh takes news that comes during a review, and returns errSuperseded if it ends that.
func (r *run) weigh(ctx workflow.Context, d Delivery) error {
	if d.Commanded {
		r.writers = append(r.writers, d.Writer)
		r.obey(ctx)
		return nil
	}
	var head string
	if !d.Retargeted {
		if err := workflow.ExecuteActivity(talk(ctx), do.Look, r.job.subject).Get(ctx, &head); err != nil {
			r.again = true
			return nil //nolint:nilerr // The next run looks.
		}
	}
	if head != r.job.Head {
		r.follow(d)
		return errSuperseded
	}
	if r.hurry = r.hurry || d.Asked; d.Asked && !r.job.Asked && r.job.Past != nil {
		r.follow(d) // This review may be of only a part of the change.
	}
	return nil
}
