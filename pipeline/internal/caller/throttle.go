package caller

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// maxRounds is how many waits in a row may pass with no request served. With the backoff, that is
// about three minutes, which outlasts any quota by the minute.
const maxRounds = 8

// throttle holds what the calls to one executor have learnt of its provider's limits. A refusal
// lowers the number that run at once to those still running, and each request that is taken lets one
// more try.
type throttle struct {
	// most is the limit from config, or 0.
	most int

	mu sync.Mutex
	// changed is closed and replaced whenever a waiting call should look again.
	changed chan struct{}
	// learnt is 0 until the provider has refused a request.
	learnt, running int
	// Calls that were refused go before new ones, since their deadlines run and they may hold paid turns.
	refused, waiting int
	until            time.Time
	rounds           int
	// exhausted says that a call has given up, and none has been served since.
	exhausted bool
}

func newThrottle(most int) *throttle { return &throttle{most: most, changed: make(chan struct{})} }

func (t *throttle) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

// enter waits for a call's turn, and says why if that is the provider's doing. The call then counts
// as running until leave, even after an error.
func (t *throttle) enter(ctx context.Context, refused bool, say func(why string)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() { t.running++ }()
	for said := ""; ctx.Err() == nil; {
		why, left := "", time.Until(t.until)
		var over <-chan time.Time
		switch {
		case left > 0:
			why = "waiting until " + t.until.Format(time.TimeOnly) + " for the provider's rate limit"
			over = time.After(left)
		case t.learnt > 0 && (t.running >= t.learnt || !refused && t.refused > 0):
			why = "waiting its turn, as the provider limits its calls"
		case t.most == 0 || t.running < t.most:
			return nil
		}
		changed := t.changed
		t.waiting++
		t.mu.Unlock()
		if why != "" && why != said {
			say(why)
			said = why
		}
		select {
		case <-changed:
		case <-over:
		case <-ctx.Done():
		}
		t.mu.Lock()
		t.waiting--
	}
	return ctx.Err()
}

func (t *throttle) leave() { t.update(func() { t.running-- }) }

// taken records that the provider has begun to answer a request.
func (t *throttle) taken() {
	t.update(func() {
		if t.learnt > 0 && t.waiting > 0 && t.running >= t.learnt {
			t.learnt++
		}
	})
}

// served records that a request was answered to its end. That it was taken is not enough, since a refusal
// can come inside a stream.
func (t *throttle) served() { t.update(func() { t.rounds, t.exhausted = 0, false }) }

// gaveUp learns from a running call that has failed on a limit.
func (t *throttle) gaveUp(wait time.Duration) {
	t.update(func() { t.learnt, t.until = max(1, t.running-1), later(t.until, time.Now().Add(wait)) })
}

// retry takes a running call whose request was refused, and returns when it is to send it again.
func (t *throttle) retry(ctx context.Context, wait time.Duration, say func(why string)) (err error) {
	t.update(func() {
		now := time.Now()
		// Those that are refused during a wait were sent before it, and belong to its round.
		if !now.Before(t.until) {
			t.rounds++
		}
		if wait == 0 || t.rounds > 2 {
			wait = max(wait, min(time.Second<<min(max(t.rounds-1, 0), 6), time.Minute))
		}
		deadline, bounded := ctx.Deadline()
		switch {
		case bounded && now.Add(wait).After(deadline):
			err = fmt.Errorf("a wait of %s would pass the call's deadline; raise `timeout`, or try again later",
				wait.Round(time.Second))
		case t.exhausted || t.rounds > maxRounds && t.running == 1: // Another that runs may be in a long turn.
			t.exhausted = true
			err = fmt.Errorf("the provider served no request after %d waits; try again later, and if that "+
				"fails too, lower `max_shard_tokens`, since one prompt may be over its limit", maxRounds)
		default:
			t.running--
			t.refused++
			t.learnt, t.until = max(1, t.running), later(t.until, now.Add(wait))
		}
	})
	if err != nil {
		return err
	}
	defer t.update(func() { t.refused-- })
	return t.enter(ctx, true, say)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
