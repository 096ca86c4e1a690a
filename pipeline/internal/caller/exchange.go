package caller

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/sdk"
)

// warmDelay is how long a call runs before the next stage's agents are started. It leaves the
// processor to the call while that sends its request.
const warmDelay = 500 * time.Millisecond

// exchange is an attempt from its prompt to its outcome.
type exchange struct {
	*Caller
	e *record.Execution
	// waits is e as it was at the start, for events that are sent beside the executor's reports.
	waits    record.Execution
	throttle *throttle
	// release lets the calls go that wait for this one to fill the cache.
	release func(begun bool)
	hold    budget.Hold
	price   sdk.Price
	cut     *cutCheck
	// doing is the executor's last word of what it does.
	doing string
	// paced says that the executor has told of a limit itself.
	paced atomic.Bool
}

func (x *exchange) run(ctx context.Context, s *Session, sent string, shared int) sdk.Outcome {
	a, host, e := x.Agent, x.Host, x.e
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, a.Timeout, timedOut("no answer came", a.Timeout))
	defer cancel()
	e.Prompted, e.SystemID, e.PromptID = true, x.keep(prompt.System(a.Write)), x.keep(host.Secrets.Mask(sent))
	host.Emit(record.EventOf(record.CallStart, *e))
	if x.Waiting != nil {
		defer time.AfterFunc(warmDelay, x.Waiting).Stop()
	}
	x.cut = newCutCheck(sent, a)
	outcome := s.opened.Prompt(ctx, sdk.Prompt{
		Text: sent, Shared: shared, Attempt: e.Attempt, Limited: x.limited,
		Report: func(progress sdk.Progress) {
			if err := x.progress(progress); err != nil {
				stop(err)
			}
		},
	})
	switch o := outcome.(type) {
	case sdk.Success:
		x.diagnose(o.Diagnostics)
		x.begun()
		x.throttle.served()
		// The whole answer may have come before the order to stop did.
		if x.cut.end(e.Usage); x.cut.failure != nil {
			failure := *x.cut.failure
			failure.PartialText, failure.LastText = o.Text, o.Text
			return failure
		}
	case sdk.Failure:
		x.diagnose(o.Diagnostics)
		failure := failureOf(ctx, s.process.Explain(o))
		if failure.Reason == sdk.StopTimeout && strings.HasPrefix(x.doing, "retry") {
			failure.Message += "; it was at " + x.doing
		}
		return x.learn(failure)
	}
	return outcome
}

// reserve sets the call's part of the budget aside. While it waits for that it gives up its turn, which
// a call that holds some of the budget may need in order to end.
func (x *exchange) reserve(ctx context.Context, estimate sdk.Usage) (err error) {
	waited := false
	x.hold, err = x.Ledger.Reserve(ctx, estimate, sync.OnceFunc(func() {
		waited = true
		x.throttle.leave()
	}))
	if waited {
		// A call that has no budget needs no turn, but must count as running until it leaves.
		turn, cancel := context.WithCancel(ctx)
		defer cancel()
		if err != nil {
			cancel()
		}
		_ = x.throttle.enter(turn, false, x.sayWhy) // The caller looks at ctx.
	}
	return err
}

// progress returns an error if the call must stop.
func (x *exchange) progress(p sdk.Progress) (err error) {
	if p.Begun {
		x.begun()
	}
	if p.Input > 0 {
		x.throttle.served()
	}
	x.doing = cmp.Or(p.Action, x.doing)
	if x.e.Usage = cmp.Or(x.priced(p.Usage), x.e.Usage); !x.hold.Use(x.e.Usage) {
		err = errBudget
	}
	if p.Action != "" || p.Usage != (sdk.Usage{}) {
		event := record.EventOf(record.CallProgress, *x.e)
		event.Action = x.Host.Secrets.Clip(p.Action, 200)
		x.Host.Emit(event)
	}
	if x.cut.progress(p); x.cut.failure != nil {
		return *x.cut.failure
	}
	return err
}

func (x *exchange) begun() {
	x.release(true)
	x.throttle.taken()
}

func (x *exchange) limited(ctx context.Context, wait time.Duration) error {
	x.paced.Store(true)
	x.release(false)
	return x.throttle.retry(ctx, wait, x.sayWhy)
}

// learn passes on a limit that an executor names only in its failure, so that the recovery and the
// other calls wait for it.
func (x *exchange) learn(f sdk.Failure) sdk.Failure {
	wait, limited := sdk.IsLimited(f.Message)
	switch {
	case !limited || f.Reason != sdk.StopError || f.Permanent:
	case wait > x.Agent.Timeout:
		f.Permanent = true
	case !x.paced.Load():
		x.throttle.gaveUp(wait)
	}
	return f
}

func (x *exchange) sayWhy(why string) {
	event := record.EventOf(record.CallWait, x.waits)
	event.Action = why
	x.Host.Emit(event)
}

func (x *exchange) diagnose(d sdk.Diagnostics) {
	e := x.e
	e.ResolvedModel, e.ExecutorRetries = cmp.Or(d.Model, e.ResolvedModel), d.Retries
	e.Usage = cmp.Or(x.priced(d.Usage), e.Usage)
}

// priced lets a configured price override the executor's own reckoning. The model's only fills a gap.
func (x *exchange) priced(usage sdk.Usage) sdk.Usage {
	if usage.CostUSD > 0 {
		return budget.Priced(usage, x.Agent.Price)
	}
	return budget.Priced(usage, x.price)
}
