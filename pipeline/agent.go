package pipeline

import (
	"cmp"
	"context"
	"time"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/model"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// agent is an executor with the settings of a call.
type agent struct {
	config.Agent
	executor *plugin
	// root, if set, is what its tools see in place of the snapshot. A fixer may write there.
	root  string
	write bool
}

// id is the same for agents that can stand in for each other.
func (a agent) id() string { return store.Digest(a.Executor, a.Model, a.Thinking, a.root) }

// identity is all about the agent that decides its answers. It holds no path.
func (a agent) identity(defaultModel string) string {
	e := a.executor
	return store.Digest(e.spec.Name, e.Version, e.options.JSON, e.named, e.ready.Fingerprint, cmp.Or(a.Model, defaultModel), a.Thinking)
}

func (a agent) wanted() model.Request {
	return model.Request{Model: a.Model, Thinking: a.Thinking, Aliases: a.executor.Aliases, Same: a.ModelAliases}
}

// openLimit bounds an agent's start, which spends no tokens and takes seconds.
const openLimit = 2 * time.Minute

// session is a plugin process, opening or open, that will serve one attempt.
type session struct {
	ready chan struct{}
	kill  context.CancelCauseFunc
	// These are set once ready is closed.
	process *launch.Plugin
	sdk.Session
	failure *sdk.Failure
}

// open starts a session in the background.
func (r *Review) open(a agent) *session {
	// A session may be opened ahead of its call, so it lives until close and no less.
	ctx, kill := context.WithCancelCause(context.Background())
	s := &session{ready: make(chan struct{}), kill: kill}
	go func() {
		defer close(s.ready)
		limit := min(openLimit, time.Duration(a.Timeout))
		defer time.AfterFunc(limit, func() { kill(timedOut("the agent did not start", limit)) }).Stop()
		if err := s.open(ctx, r, a); err != nil {
			failure := failureOf(ctx, err)
			s.failure = &failure
		}
	}()
	return s
}

func (s *session) open(ctx context.Context, r *Review, a agent) (err error) {
	setup := sdk.Setup{Model: a.Model, Thinking: a.Thinking, System: prompt.System(a.write), Write: a.write, Root: a.root, Options: a.executor.options}
	if setup.Root == "" {
		if setup.Root, err = r.request.Snapshot.Root(ctx); err != nil {
			return err
		}
	}
	if s.process, err = launch.Start(ctx, a.executor.spec); err != nil {
		return err
	}
	setup.Scratch = s.process.Scratch
	if s.Session, err = s.process.Open(ctx, setup); err != nil {
		return s.process.Explain(err)
	}
	return nil
}

// wait returns once the session is open, or why it is not.
func (s *session) wait(ctx context.Context) *sdk.Failure {
	defer context.AfterFunc(ctx, func() { s.kill(context.Cause(ctx)) })()
	<-s.ready
	return s.failure
}

func (s *session) close() {
	select {
	case <-s.ready:
	default:
		s.kill(nil)
		<-s.ready
	}
	if s.Close != nil {
		s.Close()
	}
	if s.process != nil {
		s.process.Close()
	}
	s.kill(nil)
}
