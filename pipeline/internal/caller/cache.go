package caller

import (
	"context"
	"sync"
	"time"
)

const (
	// minShared is below what any provider caches.
	minShared = 2 << 10
	// cacheLife is a little under the five minutes for which the shortest cache keeps an entry.
	cacheLife = 270 * time.Second
	// followLimit bounds the wait for a first call whose provider is slow to begin.
	followLimit = time.Minute
)

// prefix is the start of a prompt that calls to one agent share. A provider lets others read it from
// its cache only once a first answer has begun, so calls that start together would each pay to write it.
type prefix struct {
	mu sync.Mutex
	// cached is when an answer to it last began.
	cached time.Time
	// leading, if set, is closed when the call that goes first has begun, or no longer tries to.
	leading chan struct{}
}

// await returns when the prefix is in the cache, or the caller is the one to put it there. The
// caller then calls release whenever its answer begins, and at the latest when it stops trying.
func (p *prefix) await(ctx context.Context, say func(why string)) (release func(begun bool)) {
	ctx, cancel := context.WithTimeout(ctx, followLimit)
	defer cancel()
	announce := sync.OnceFunc(func() { say("waiting for the first call to fill the provider's cache") })
	var own chan struct{}
	p.mu.Lock()
	for time.Since(p.cached) > cacheLife && own == nil && ctx.Err() == nil {
		first := p.leading
		if first == nil {
			own = make(chan struct{})
			p.leading = own
			continue
		}
		p.mu.Unlock()
		announce()
		select {
		case <-first:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	p.mu.Unlock()
	return func(begun bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if begun {
			p.cached = time.Now()
		}
		if p.leading != nil && (begun || p.leading == own) {
			close(p.leading)
			p.leading = nil
		}
	}
}
