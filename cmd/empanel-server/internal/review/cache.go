package review

import (
	"context"
	"slices"
	"sync"
	"time"
)

// idleLimit is how long a review that nothing uses stays open. Its next unit may never come here.
const idleLimit = 2 * time.Minute

// cache shares a prepared review among its activities on this worker. Each holds a copy of a tree
// and perhaps an agent, so few are kept beyond those in use.
type cache struct {
	// spare is the most that are kept idle.
	spare int

	mu      sync.Mutex
	entries map[string]*entry
	// idle is in the order of last use.
	idle []*entry
	// open counts the entries that are not closed yet.
	open sync.WaitGroup
}

type entry struct {
	key   string
	users int
	timer *time.Timer
	// turn is held while prepared is looked at or made.
	turn     chan struct{}
	prepared *prepared
}

// get returns the key's review, which one caller at a time tries to prepare. An error is not kept.
func (c *cache) get(ctx context.Context, key string,
	prepare func() (*prepared, error)) (_ *prepared, release func(), err error) {
	e := c.acquire(key)
	select {
	case e.turn <- struct{}{}:
		if e.prepared == nil {
			e.prepared, err = prepare()
		}
		<-e.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		c.release(e)
		return nil, nil, err
	}
	return e.prepared, func() { c.release(e) }, nil
}

func (c *cache) acquire(key string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		e = &entry{key: key, turn: make(chan struct{}, 1)}
		c.entries[key] = e
		c.open.Add(1)
		reviewsOpen.Inc()
	}
	c.wake(e)
	e.users++
	return e
}

func (c *cache) release(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.users--; e.users > 0 {
		return
	}
	if e.prepared == nil || e.prepared.finished.Load() {
		c.drop(e)
		return
	}
	c.idle = append(c.idle, e)
	e.timer = time.AfterFunc(idleLimit, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if slices.Contains(c.idle, e) {
			c.drop(e)
		}
	})
	c.shrink()
}

// wake takes an entry off the idle list, if it is there.
func (c *cache) wake(e *entry) {
	if i := slices.Index(c.idle, e); i >= 0 {
		e.timer.Stop()
		c.idle = slices.Delete(c.idle, i, i+1)
	}
}

func (c *cache) shrink() {
	for len(c.idle) > c.spare {
		c.drop(c.idle[0])
	}
}

func (c *cache) drop(e *entry) {
	c.wake(e)
	delete(c.entries, e.key)
	go func() {
		defer c.open.Done()
		defer reviewsOpen.Dec()
		if e.prepared != nil {
			e.prepared.close()
		}
	}()
}

// close waits for the reviews that are in use, and closes all.
func (c *cache) close() {
	c.mu.Lock()
	c.spare = 0
	c.shrink()
	c.mu.Unlock()
	c.open.Wait()
}
