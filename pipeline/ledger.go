package pipeline

import (
	"context"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/sdk"
)

// Ledger is a budget that a driver keeps for all of a review's units. A unit may make several calls at once.
type Ledger interface {
	// Reserve sets a call's estimate aside. It returns no Hold and no error if the budget is used up.
	// If it has to wait for other calls to end, it first calls waiting.
	Reserve(ctx context.Context, estimate sdk.Usage, waiting func()) (Hold, error)
}

// Hold is a running call's part of a [Ledger].
type Hold interface {
	// Use is told what the call has used so far. If it returns false, the call is stopped.
	Use(usage sdk.Usage) bool
	// Settle ends the call. The usage is zero if the executor reported none.
	Settle(usage sdk.Usage)
}

// RunUnitWith is [Review.RunUnit], with the ledger in place of the unit's share of the budget.
func (r *Review) RunUnitWith(ctx context.Context, unit Unit, ledger Ledger) UnitResult {
	return resultOf(r.engine.Run(ctx, unit.whole(), driversLedger{ledger}, nil))
}

type driversLedger struct{ Ledger }

func (l driversLedger) Reserve(ctx context.Context, estimate sdk.Usage, waiting func()) (budget.Hold, error) {
	hold, err := l.Ledger.Reserve(ctx, estimate, waiting)
	if hold == nil && err == nil {
		return nil, budget.ErrSpent
	}
	return hold, err
}
