package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// A unit tells the pool whenever it has used another of this many parts of the budget. That bounds
	// both what the pool does not know and the updates, of which Temporal allows a workflow 2,000.
	budgetParts = 500
	// drawTimeout outlasts the move of a workflow from a lost worker to another.
	drawTimeout = 20 * time.Second
	// A call that waits for the budget asks at each drawPause, and fails if drawPatience brings no answer.
	drawPause    = 500 * time.Millisecond
	drawPatience = 2 * time.Minute
)

// ledger is one try of a unit's side of the review's pool.
type ledger struct {
	limit settings.Cap
	// send gives a draw to the pool, and tries reads which units have lost a worker.
	send  func(draw) (grant, error)
	tries func() map[string]int32

	mu            sync.Mutex
	lost, settled sdk.Usage
	running       []*hold
	// told is what the pool knows that this try has used, and others what it last said of the rest.
	told, others sdk.Usage
	// rest is when the next report may go. An agent does not wait for the answer to one, so if turns
	// come faster than answers, reporting each would leave the host ever further behind.
	rest time.Time
}

// ledger returns that of the activity which ctx belongs to.
func (a *activities) ledger(ctx context.Context, limit settings.Cap, lost sdk.Usage) *ledger {
	info := activity.GetInfo(ctx)
	run := info.WorkflowExecution
	send := func(d draw) (g grant, err error) {
		ctx, cancel := context.WithTimeout(ctx, drawTimeout)
		defer cancel()
		d.Unit, d.Try = info.ActivityID, info.Attempt
		update, err := a.Temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{WorkflowID: run.ID, RunID: run.RunID,
			UpdateName: drawUpdate, Args: []any{d}, WaitForStage: client.WorkflowUpdateStageCompleted})
		if err == nil {
			err = update.Get(ctx, &g)
		}
		if rejection, ok := errors.AsType[*temporal.ApplicationError](err); ok && rejection.Type() == mustWait {
			return grant{Wait: true}, nil
		}
		return g, err
	}
	// A workflow is not told that an activity is to be tried again, and the new try may be waiting for
	// the very slot of the unit that waits for what the old one held.
	tries := func() map[string]int32 {
		described, err := a.Temporal.DescribeWorkflow(ctx, run.ID, run.RunID)
		if err != nil {
			return nil // It is soon asked again.
		}
		found := map[string]int32{}
		for _, pending := range described.RawResponse.GetPendingActivities() {
			if pending.GetAttempt() > 1 {
				found[pending.GetActivityId()] = pending.GetAttempt()
			}
		}
		return found
	}
	return &ledger{limit: limit, send: send, tries: tries, lost: lost}
}

// hold is a running call's reservation.
type hold struct {
	*ledger
	estimate, used sdk.Usage
}

func (l *ledger) standing() standing {
	s := standing{l.settled, l.settled, l.settled}
	for _, h := range l.running {
		s.Used, s.Held = s.Used.Add(h.used), s.Held.Add(larger(h.used, h.estimate))
	}
	return s
}

// draw is called with the lock held, so that the pool hears of things in order.
func (l *ledger) draw(wants sdk.Usage, tries map[string]int32) (grant, error) {
	d := draw{Lost: l.lost, standing: l.standing(), Wants: wants, Tries: tries}
	g, err := l.send(d)
	l.told, l.others, l.lost = d.Used, larger(l.others, g.Others), larger(l.lost, g.Lost)
	return g, err
}

// Reserve asks the pool until it grants the estimate, or says that it never will.
func (l *ledger) Reserve(ctx context.Context, estimate sdk.Usage, waiting func()) (pipeline.Hold, error) {
	var tries map[string]int32
	for answered := time.Now(); ; tries = l.tries() {
		h := &hold{ledger: l, estimate: estimate}
		l.mu.Lock()
		g, err := l.draw(estimate, tries)
		granted := err == nil && !g.Wait && !g.Spent
		if granted {
			l.running = append(l.running, h)
		}
		l.mu.Unlock()
		switch {
		case granted:
			return h, nil
		case g.Spent:
			return nil, nil
		case err == nil:
			answered = time.Now()
		case time.Since(answered) > drawPatience:
			return nil, fmt.Errorf("cannot draw on the review's budget; check that Temporal allows updates "+
				"of workflows, and that this review makes under 1,500 calls: %w", err)
		}
		waiting()
		select {
		case <-time.After(drawPause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (h *hold) Use(usage sdk.Usage) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.used = usage
	return h.report(false)
}

// Settle leaves it to the unit's next draw, or its result, to free the rest of the estimate.
func (h *hold) Settle(usage sdk.Usage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.settled = h.settled.Add(cmp.Or(usage, h.estimate))
	h.running = slices.DeleteFunc(h.running, func(other *hold) bool { return other == h })
	// The result will not show that a call was charged its estimate.
	h.report(usage == sdk.Usage{})
}

// report tells the pool of what it is due, and returns whether the review is within its budget.
func (l *ledger) report(now bool) bool {
	used := l.standing().Used
	untold := sdk.Usage{Input: (used.Tokens() - l.told.Tokens()) * budgetParts,
		CostUSD: (used.CostUSD - l.told.CostUSD) * budgetParts}
	if began := time.Now(); now || !fits(l.limit, untold) && !began.Before(l.rest) {
		g, err := l.draw(sdk.Usage{}, nil)
		l.rest = time.Now().Add(time.Since(began))
		if err != nil {
			// A call that is being paid for is not given up because Temporal is slow.
			slog.Debug("a unit's use of the budget was not reported", "error", err)
		} else if g.Spent {
			return false
		}
	}
	return fits(l.limit, l.others.Add(used))
}
