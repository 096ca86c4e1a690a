// Package budget keeps concurrent calls within one limit of tokens and dollars.
package budget

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/empanel-dev/empanel/sdk"
)

// ErrSpent says that there is no budget left for a call.
var ErrSpent = errors.New("the budget is used up")

// Limit bounds spending. Zero is no limit.
type Limit struct {
	MaxTokens int     `json:"max_tokens,omitempty"`
	MaxUSD    float64 `json:"max_usd,omitempty"`
}

// Fits reports whether usage is within the limit.
func (l Limit) Fits(usage sdk.Usage) bool {
	return (l.MaxTokens == 0 || usage.Tokens() <= l.MaxTokens) && (l.MaxUSD == 0 || usage.CostUSD <= l.MaxUSD)
}

// Ledger holds what has been spent and what running calls may yet spend.
type Ledger interface {
	// Reserve sets the estimate aside. If it does not fit beside the running calls it waits for them,
	// since they may use less than they reserved, and first calls waiting.
	Reserve(ctx context.Context, estimate sdk.Usage, waiting func()) (Hold, error)
}

// Hold is a running call's reservation.
type Hold interface {
	// Use records what the call has used so far, and reports whether the run is still within its limits.
	Use(usage sdk.Usage) bool
	// Settle ends the call. One that reports no usage, as a cut stream does, is charged its estimate.
	Settle(usage sdk.Usage)
}

type ledger struct {
	Limit

	mu      sync.Mutex
	spent   sdk.Usage
	running map[*reservation]struct{}
	settled chan struct{} // closed and replaced whenever a call ends
}

// New returns a ledger for the calls of this process.
func New(limit Limit) Ledger {
	return &ledger{Limit: limit, running: map[*reservation]struct{}{}, settled: make(chan struct{})}
}

type reservation struct {
	ledger         *ledger
	estimate, used sdk.Usage
}

func (l *ledger) Reserve(ctx context.Context, estimate sdk.Usage, waiting func()) (Hold, error) {
	for {
		l.mu.Lock()
		needed := l.spent.Add(estimate)
		tooLarge := !l.Fits(needed)
		for hold := range l.running {
			needed.Input += max(hold.estimate.Tokens(), hold.used.Tokens())
			needed.CostUSD += max(hold.estimate.CostUSD, hold.used.CostUSD)
		}
		var hold *reservation
		if l.Fits(needed) {
			hold = &reservation{ledger: l, estimate: estimate}
			l.running[hold] = struct{}{}
		}
		settled := l.settled
		l.mu.Unlock()
		switch {
		case hold != nil:
			return hold, nil
		case tooLarge:
			return nil, ErrSpent
		}
		waiting()
		select {
		case <-settled:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (h *reservation) Use(usage sdk.Usage) bool {
	h.ledger.mu.Lock()
	defer h.ledger.mu.Unlock()
	h.used = usage
	total := h.ledger.spent
	for hold := range h.ledger.running {
		total = total.Add(hold.used)
	}
	return h.ledger.Fits(total)
}

func (h *reservation) Settle(usage sdk.Usage) {
	l := h.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spent = l.spent.Add(cmp.Or(usage, h.estimate))
	delete(l.running, h)
	close(l.settled)
	l.settled = make(chan struct{})
}

// Priced returns usage with its cost at the price. An unknown price changes nothing.
func Priced(usage sdk.Usage, price sdk.Price) sdk.Usage {
	if price != (sdk.Price{}) {
		usage.CostUSD = (float64(usage.Input)*price.Input + float64(usage.Output)*price.Output +
			float64(usage.CacheRead)*cmp.Or(price.CacheRead, price.Input) +
			float64(usage.CacheWrite)*cmp.Or(price.CacheWrite, price.Input)) / 1e6
	}
	return usage
}

// Estimate guesses the usage of a call from its size: four bytes a token, and a short answer.
// What an agent reads with its tools cannot be known ahead.
func Estimate(promptBytes int, price sdk.Price) sdk.Usage {
	return Priced(sdk.Usage{Input: promptBytes / 4, Output: 500}, price)
}
