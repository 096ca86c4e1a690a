package review

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheCacheSharesReviewsAndClosesIdleOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache{spare: 2, entries: map[string]*entry{}}
		var made, closed atomic.Int32
		get := func(key string) (release func()) {
			_, release, err := c.get(t.Context(), key, func() (*prepared, error) {
				made.Add(1)
				return &prepared{closers: []func(){func() { closed.Add(1) }}}, nil
			})
			return must(release, err)
		}
		want := func(counts ...int32) {
			t.Helper()
			synctest.Wait()
			equal(t, []int32{made.Load(), closed.Load()}, counts)
		}
		if _, _, err := c.get(t.Context(), "busy",
			func() (*prepared, error) { return nil, errors.New("no") }); err == nil {
			t.Error("the error was lost")
		}
		release := get("busy")
		for _, key := range []string{"busy", "a", "b", "a", "c", "a"} {
			get(key)()
		}
		want(4, 1)
		time.Sleep(idleLimit)
		want(4, 3)
		go c.close()
		want(4, 3)
		release()
		want(4, 4)
	})
}
