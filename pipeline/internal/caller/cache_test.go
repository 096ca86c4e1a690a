package caller

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// starts sends three calls at once, and gives the second at which each could start. The answer to
// the nth of them begins, or fails, after ten seconds.
func starts(t *testing.T, p *prefix, begins func(n int) bool) string {
	var mu sync.Mutex
	var at []float64
	var calls sync.WaitGroup
	start := time.Now()
	for range 3 {
		calls.Go(func() {
			release := p.await(t.Context(), func(string) {})
			mu.Lock()
			at = append(at, time.Since(start).Seconds())
			n := len(at)
			mu.Unlock()
			time.Sleep(10 * time.Second)
			release(begins(n))
			release(false)
		})
	}
	calls.Wait()
	slices.Sort(at)
	return fmt.Sprint(at)
}

func TestOneCallBeginsBeforeThoseThatShareItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p prefix
		always := func(int) bool { return true }
		got := []string{starts(t, &p, always), starts(t, &p, always)}
		time.Sleep(5 * time.Minute)
		got = append(got, starts(t, &p, always), starts(t, &prefix{}, func(n int) bool { return n > 1 }))

		var stuck prefix
		stuck.await(t.Context(), nil)
		got = append(got, starts(t, &stuck, always))
		if want := []string{"[0 10 10]", "[0 0 0]", "[0 10 10]", "[0 10 20]", "[60 60 60]"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
