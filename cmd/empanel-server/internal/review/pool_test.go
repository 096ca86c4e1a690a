package review

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func input(n int) sdk.Usage { return sdk.Usage{Input: n} }

// purse joins ledgers to a pool with no Temporal between them.
type purse struct {
	pool
	mu    sync.Mutex
	draws int
	tries map[string]int32
	down  bool
}

func newPurse(limit settings.Cap, units ...string) *purse {
	p := &purse{pool: pool{limit: limit}}
	for _, unit := range units {
		p.begin(unit)
	}
	return p
}

func (p *purse) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *purse) ledger(unit string, try int32) *ledger {
	return &ledger{
		limit: p.limit,
		tries: func() (tries map[string]int32) {
			p.locked(func() { tries = p.tries })
			return tries
		},
		send: func(d draw) (g grant, err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.draws++; p.down {
				return g, errors.New("no answer")
			}
			d.Unit, d.Try = unit, try
			return p.draw(d), nil
		},
	}
}

func reserve(l *ledger, estimate sdk.Usage) pipeline.Hold {
	return must(l.Reserve(context.Background(), estimate, func() {}))
}

// queued starts a call that must wait. The channel says whether it was granted in the end.
func queued(t *testing.T, l *ledger, estimate sdk.Usage) <-chan bool {
	t.Helper()
	granted := make(chan bool, 1)
	go func() { granted <- reserve(l, estimate) != nil }()
	if synctest.Wait(); len(granted) > 0 {
		t.Fatal("the call did not wait")
	}
	return granted
}

func spending(usage sdk.Usage) pipeline.UnitResult {
	return pipeline.UnitResult{Executions: []pipeline.Execution{{Usage: usage}}}
}

func TestOneUnitMayUseAllThatTheOthersLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for limit, of := range map[settings.Cap]func(int) sdk.Usage{
			{MaxTokens: 1000}: input,
			{MaxUSD: 10}:      func(cents int) sdk.Usage { return sdk.Usage{CostUSD: float64(cents) / 100} },
		} {
			p := newPurse(limit, "hungry", "modest", "queued")
			hungry, modest := reserve(p.ledger("hungry", 1), of(100)), reserve(p.ledger("modest", 1), of(100))
			equal(t, []bool{modest.Use(of(50)), hungry.Use(of(950)), hungry.Use(of(951)), modest.Use(of(60))},
				[]bool{true, true, false, false})
		}
	})
}

func TestACallWaitsToSeeWhatAnotherUnitUses(t *testing.T) {
	for used, want := range map[int]bool{30: true, 50: false, 0: false} {
		synctest.Test(t, func(t *testing.T) {
			p := newPurse(settings.Cap{MaxTokens: 100}, "first", "second")
			first := reserve(p.ledger("first", 1), input(60))
			granted := queued(t, p.ledger("second", 1), input(60))
			first.Settle(input(used))
			p.locked(func() { p.end("first", spending(input(used))) })
			equal(t, []any{used, <-granted}, []any{used, want})
		})
	}
}

func TestTheCallsOfOneUnitWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPurse(settings.Cap{MaxTokens: 100}, "unit").ledger("unit", 1)
		first := reserve(l, input(60))
		granted := queued(t, l, input(60))
		first.Use(input(30))
		first.Settle(input(30))
		equal(t, <-granted, true)
	})
}

func TestALostWorkersHoldIsFreedAndItsUseStaysSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPurse(settings.Cap{MaxTokens: 100}, "lost", "other")
		old := reserve(p.ledger("lost", 1), input(60))
		old.Use(input(20))
		granted := queued(t, p.ledger("other", 1), input(70))
		p.locked(func() { p.tries = map[string]int32{"lost": 2} })
		equal(t, []bool{<-granted, old.Use(input(21))}, []bool{true, false})

		p.end("other", spending(input(70)))
		again := p.ledger("lost", 2)
		again.lost = input(5) // Its last heartbeat was older than its last draw.
		equal(t, []any{reserve(again, input(11)), again.lost, p.stop()}, []any{nil, input(20), input(90)})
	})
}

func TestAUnitReportsABoundedNumberOfTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPurse(settings.Cap{MaxTokens: 100_000}, "unit")
		call, used := reserve(p.ledger("unit", 1), input(10)), 0
		for used < 200_000 && call.Use(input(used)) {
			used += 10
		}
		if used != 100_010 || p.draws > budgetParts+1 || p.open[0].Used.Input < 99_800 {
			t.Errorf("it was stopped at %d, after %d draws, with the pool at %+v", used, p.draws, p.open[0])
		}
	})
}

func TestWithoutAnAnswerACallGoesOnAndNoneBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPurse(settings.Cap{MaxTokens: 100}, "unit")
		l := p.ledger("unit", 1)
		call, began := reserve(l, input(10)), time.Now()
		p.down = true
		_, err := l.Reserve(t.Context(), input(10), func() {})
		equal(t, []bool{call.Use(input(100)), call.Use(input(101)), time.Since(began) >= drawPatience,
			strings.Contains(err.Error(), "allows updates")}, []bool{true, false, true, true})
	})
}

func TestACallThatAProviderRefusedCountsForTheReviewAndNotForTheDay(t *testing.T) {
	p := newPurse(settings.Cap{MaxTokens: 100}, "refused", "next")
	reserve(p.ledger("refused", 1), input(60)).Settle(sdk.Usage{})
	p.end("refused", spending(sdk.Usage{}))
	equal(t, []any{reserve(p.ledger("next", 1), input(60)), p.stop()}, []any{nil, sdk.Usage{}})
}

func TestSlowAnswersDoNotLeaveTheHostBehindItsAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPurse(settings.Cap{MaxTokens: 100}, "unit").ledger("unit", 1)
		call, send, began := reserve(l, input(10)), l.send, time.Now()
		l.send = func(d draw) (grant, error) {
			time.Sleep(time.Second)
			return send(d)
		}
		for used := 1; call.Use(input(used)); used++ {
		}
		equal(t, time.Since(began), time.Second)
	})
}
