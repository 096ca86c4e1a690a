package caller

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/sdk"
)

// pool holds the processes that were started ahead of their use, and what calls share of their providers.
type pool struct {
	mu     sync.Mutex
	closed bool
	idle   map[string][]*Session
	// plugins holds, for each program, a function that waits for its start to end.
	plugins map[*launch.Program]func() (*launch.Plugin, error)

	throttles, prefixes, deployments sync.Map
}

// WarmPlugin starts the program for its first unit.
func (p *pool) WarmPlugin(ctx context.Context, program *launch.Program) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	if p.plugins == nil {
		p.plugins = map[*launch.Program]func() (*launch.Plugin, error){}
	}
	started := sync.OnceValues(func() (*launch.Plugin, error) { return launch.Start(ctx, program.Spec) })
	p.plugins[program] = started
	go func() { _, _ = started() }()
}

// takePlugin returns a process of the program. The caller must close it.
func (p *pool) takePlugin(ctx context.Context, program *launch.Program) (*launch.Plugin, error) {
	p.mu.Lock()
	started := p.plugins[program]
	delete(p.plugins, program)
	p.mu.Unlock()
	if started == nil {
		return launch.Start(ctx, program.Spec)
	}
	return started()
}

// take returns a session for one attempt. The caller must close it.
func (h *Host) take(a Agent) *Session {
	id := a.ID()
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.idle[id]) == 0 {
		return h.Open(a)
	}
	s := h.idle[id][0]
	h.idle[id] = h.idle[id][1:]
	return s
}

// Warm sees to it that n sessions of the agent are open or opening, and returns the first.
func (h *Host) Warm(a Agent, n int) *Session {
	id := a.ID()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil
	}
	if h.idle == nil {
		h.idle = map[string][]*Session{}
	}
	if a.MaxConcurrent > 0 {
		n = min(n, a.MaxConcurrent)
	}
	for len(h.idle[id]) < n {
		h.idle[id] = append(h.idle[id], h.Open(a))
	}
	return h.idle[id][0]
}

// Probe returns the model of each agent, by its ID, and leaves a session for its first call. An agent
// that fails here fails that call in the same way, where the failure can be attributed and recovered.
func (h *Host) Probe(ctx context.Context, agents ...Agent) map[string]sdk.Model {
	sessions, models := map[string]*Session{}, map[string]sdk.Model{}
	for _, a := range agents {
		sessions[a.ID()] = h.Warm(a, 1)
	}
	for id, s := range sessions {
		if agent, err := s.Wait(ctx); err == nil && agent.Model != nil {
			models[id] = *agent.Model
		}
	}
	return models
}

func (p *pool) throttle(a Agent) *throttle {
	stored, _ := p.throttles.LoadOrStore(a.Executor, newThrottle(a.MaxConcurrent))
	return stored.(*throttle)
}

func (p *pool) prefix(a Agent, text string) *prefix {
	stored, _ := p.prefixes.LoadOrStore([2]any{a.ID(), sha256.Sum256([]byte(text))}, &prefix{})
	return stored.(*prefix)
}

// Close ends the processes that were started ahead and never used.
func (p *pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, sessions := range p.idle {
		for _, s := range sessions {
			closing.Go(s.Close)
		}
	}
	for _, started := range p.plugins {
		closing.Go(func() {
			if process, err := started(); err == nil {
				process.Close()
			}
		})
	}
	closing.Wait()
	p.idle, p.plugins, p.closed = nil, nil, true
}
