package pipeline

import (
	"context"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
)

// pool holds the sessions that were opened ahead of their calls, and each executor's slots.
type pool struct {
	mu     sync.Mutex
	idle   map[string][]*session
	slots  map[string]chan struct{}
	closed bool
	// reviewers holds the plugin processes that were started ahead. Each waits for its start to end.
	reviewers map[*member]func() (*launch.Plugin, error)
}

// warmReviewer starts the member's plugin for its first unit.
func (p *pool) warmReviewer(ctx context.Context, m *member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	if p.reviewers == nil {
		p.reviewers = map[*member]func() (*launch.Plugin, error){}
	}
	started := sync.OnceValues(func() (*launch.Plugin, error) { return launch.Start(ctx, m.reviewer.spec) })
	p.reviewers[m] = started
	go func() { _, _ = started() }()
}

// takeReviewer returns a process of the member's plugin. The caller must close it.
func (p *pool) takeReviewer(ctx context.Context, m *member) (*launch.Plugin, error) {
	p.mu.Lock()
	started := p.reviewers[m]
	delete(p.reviewers, m)
	p.mu.Unlock()
	if started == nil {
		return launch.Start(ctx, m.reviewer.spec)
	}
	return started()
}

// take returns a session for one attempt. The caller must close it.
func (r *Review) take(a agent) *session {
	p, id := &r.agents, a.id()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle[id]) == 0 {
		return r.open(a)
	}
	s := p.idle[id][0]
	p.idle[id] = p.idle[id][1:]
	return s
}

// warm sees to it that n sessions of the agent are open or opening, and returns the first.
func (r *Review) warm(a agent, n int) *session {
	p, id := &r.agents, a.id()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	if p.idle == nil {
		p.idle = map[string][]*session{}
	}
	if limit := r.request.Config.Executors[a.Executor].MaxConcurrent; limit > 0 {
		n = min(n, limit)
	}
	for len(p.idle[id]) < n {
		p.idle[id] = append(p.idle[id], r.open(a))
	}
	return p.idle[id][0]
}

// enter waits for one of the executor's slots.
func (r *Review) enter(ctx context.Context, a agent) (leave func(), err error) {
	limit := r.request.Config.Executors[a.Executor].MaxConcurrent
	if limit == 0 {
		return func() {}, ctx.Err()
	}
	p := &r.agents
	p.mu.Lock()
	if p.slots == nil {
		p.slots = map[string]chan struct{}{}
	}
	if p.slots[a.Executor] == nil {
		p.slots[a.Executor] = make(chan struct{}, limit)
	}
	slots := p.slots[a.Executor]
	p.mu.Unlock()
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, sessions := range p.idle {
		for _, s := range sessions {
			closing.Go(s.close)
		}
	}
	for _, started := range p.reviewers {
		closing.Go(func() {
			if process, err := started(); err == nil {
				process.Close()
			}
		})
	}
	closing.Wait()
	p.idle, p.reviewers, p.closed = nil, nil, true
}
