package budget

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/empanel-dev/empanel/sdk"
)

func TestACallWaitsToSeeWhatTheRunningOnesUse(t *testing.T) {
	for used, want := range map[int]error{30: nil, 50: ErrSpent, 0: ErrSpent} {
		synctest.Test(t, func(t *testing.T) {
			ledger := New(Limit{MaxTokens: 100})
			first, _ := ledger.Reserve(t.Context(), sdk.Usage{Input: 60}, func() {})
			second := make(chan error, 1)
			go func() {
				_, err := ledger.Reserve(t.Context(), sdk.Usage{Input: 60}, func() {})
				second <- err
			}()
			if synctest.Wait(); len(second) > 0 {
				t.Fatal("the second call did not wait")
			}
			first.Settle(sdk.Usage{Input: used})
			if err := <-second; !errors.Is(err, want) {
				t.Errorf("after %d were used: got %v, want %v", used, err, want)
			}
		})
	}
}
