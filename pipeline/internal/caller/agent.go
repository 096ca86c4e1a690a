package caller

import (
	"cmp"
	"context"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/model"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// Agent is an executor with the settings of a call. All but Root and Write come from config.
type Agent struct {
	Executor, Model, Thinking string
	ModelAliases              []string
	ContextWindow             int
	Price                     sdk.Price
	Timeout                   time.Duration
	MaxConcurrent             int
	IgnoreTokenCounts         bool
	Program                   *launch.Program
	// Root, if set, is what its tools see in place of the snapshot. With Write they may edit it.
	Root  string
	Write bool
}

// ID is the same for agents that can stand in for each other.
func (a Agent) ID() string { return store.Digest(a.Executor, a.Model, a.Thinking, a.Root) }

// Identity is all about the agent that decides its answers. It holds no path.
func (a Agent) Identity(defaultModel string) string {
	p, name := a.Program, cmp.Or(a.Model, defaultModel)
	return store.Digest(p.Spec.Name, p.Version, p.Config.JSON, p.Named, p.Ready.Fingerprint, name, a.Thinking)
}

// Window is the model's context in tokens, or 0. Config goes first, then what the agent resolved.
func (a Agent) Window(resolved sdk.Model) int {
	return cmp.Or(a.ContextWindow, resolved.ContextWindow, a.Program.Ready.ContextWindow)
}

// PriceOf is the model's price, from the same sources as Window.
func (a Agent) PriceOf(resolved sdk.Model) sdk.Price {
	return cmp.Or(a.Price, resolved.Price, a.Program.Ready.Price)
}

// CheckModel says how the resolved model differs from what was asked for.
func (a Agent) CheckModel(resolved sdk.Model, defaultModel string) error {
	return model.Check(model.Request{
		Model: cmp.Or(a.Model, defaultModel), Thinking: a.Thinking, Aliases: a.Program.Aliases, Same: a.ModelAliases,
	}, resolved)
}

// openLimit bounds an agent's start, which spends no tokens and takes seconds.
const openLimit = 2 * time.Minute

// Session is a plugin process, opening or open, that will serve one attempt.
type Session struct {
	ready chan struct{}
	kill  context.CancelCauseFunc
	// These are set once ready is closed.
	process *launch.Plugin
	opened  sdk.Session
	failure error
}

// Open starts a session in the background. The caller must close it.
func (h *Host) Open(a Agent) *Session {
	// A session may be opened ahead of its call, so it lives until Close and no less.
	ctx, kill := context.WithCancelCause(context.Background())
	s := &Session{ready: make(chan struct{}), kill: kill}
	go func() {
		defer close(s.ready)
		limit := min(openLimit, a.Timeout)
		defer time.AfterFunc(limit, func() { kill(timedOut("the agent did not start", limit)) }).Stop()
		if err := s.open(ctx, h, a); err != nil {
			s.failure = failureOf(ctx, err)
		}
	}()
	return s
}

func (s *Session) open(ctx context.Context, h *Host, a Agent) (err error) {
	if a.Root == "" {
		if a.Root, err = h.Snapshot.AgentRoot(ctx); err != nil {
			return err
		}
	}
	if s.process, err = launch.Start(ctx, a.Program.Spec); err != nil {
		return err
	}
	s.opened, err = s.process.Open(ctx, sdk.Setup{
		Model: a.Model, Thinking: a.Thinking, System: prompt.System(a.Write), Write: a.Write,
		Root: a.Root, Scratch: s.process.Scratch, Options: a.Program.Config,
		ContextWindow: a.Window(sdk.Model{}),
	})
	if err != nil {
		return s.process.Explain(err)
	}
	return nil
}

// Wait returns what the agent says of itself once it is open, or an [sdk.Failure].
func (s *Session) Wait(ctx context.Context) (sdk.Session, error) {
	defer context.AfterFunc(ctx, func() { s.kill(context.Cause(ctx)) })()
	<-s.ready
	return s.opened, s.failure
}

// Close ends the agent and its plugin.
func (s *Session) Close() {
	select {
	case <-s.ready:
	default:
		s.kill(nil)
		<-s.ready
	}
	if s.opened.Close != nil {
		s.opened.Close()
	}
	if s.process != nil {
		s.process.Close()
	}
	s.kill(nil)
}
