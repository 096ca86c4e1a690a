package panel

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/sdk"
)

// Installed is a plugin that config can name.
type Installed struct {
	Name string `json:"name"`
	// Source is config, built-in or PATH.
	Source      string          `json:"source"`
	Command     []string        `json:"command"`
	Description sdk.Description `json:"description"`
	// Problem says why it could not be described.
	Problem string `json:"problem,omitempty"`
}

// Installed starts every plugin and asks what it is.
func (f *Finder) Installed(ctx context.Context) []Installed {
	sources, secrets := f.sources(), f.Secrets()
	installed := make([]Installed, len(sources))
	var asking sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(sources)) {
		asking.Go(func() {
			p, _, err := f.describe(ctx, use{kind: sdk.KindReviewer, plugin: name})
			installed[i] = Installed{name, sources[name], p.Spec.Command, p.Description, ""}
			if err != nil {
				installed[i].Problem = secrets.Mask(err.Error())
			}
		})
	}
	asking.Wait()
	return installed
}

// Health is the state of an executor with one model and thinking level.
type Health struct {
	Executor string `json:"executor"`
	// Labels are those of the pipeline that use it. There are none for an executor that is merely
	// declared or on the list to detect.
	Labels         []string   `json:"labels"`
	RequestedModel string     `json:"requested_model"`
	Found          string     `json:"found"`
	AgentVersion   string     `json:"agent_version"`
	Model          *sdk.Model `json:"model"`
	// ContextWindow and Price are what the executor knows of the model before any call.
	ContextWindow int       `json:"context_window,omitempty"`
	Price         sdk.Price `json:"price,omitzero"`
	// Warning is what the user should know though it can work.
	Warning string `json:"warning,omitempty"`
	// Problem says why it cannot work, and how to mend that.
	Problem string `json:"problem,omitempty"`
}

// Examine opens each executor without a prompt. The error is what a run would stop at.
func (f *Finder) Examine(ctx context.Context) ([]Health, error) {
	p, refusal := f.Pipeline(ctx)
	parent, err := os.MkdirTemp("", "empanel-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(parent)
	root := filepath.Join(parent, "repo")
	if err := os.Mkdir(root, 0o700); err != nil {
		return nil, err
	}

	var agents []caller.Agent
	var health []Health
	add := func(a caller.Agent, labels ...string) {
		same := func(b caller.Agent) bool { return a.ID() == b.ID() || labels == nil && a.Executor == b.Executor }
		i := slices.IndexFunc(agents, same)
		if i < 0 {
			i, agents = len(agents), append(agents, a)
			health = append(health, Health{Executor: a.Executor, RequestedModel: a.Model, Labels: []string{}})
		}
		health[i].Labels = append(health[i].Labels, labels...)
	}
	for _, m := range p.Members() {
		if m.Agent.Executor != "" {
			add(m.Agent, m.Label)
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(f.Config.Executors)), f.Config.Detect) {
		add(caller.Agent{Executor: name, Timeout: time.Duration(f.Config.Timeout)})
	}
	secrets := f.Secrets()
	var opening sync.WaitGroup
	for i, a := range agents {
		a.Root = root
		opening.Go(func() {
			if err := f.examine(ctx, a, &health[i]); err != nil {
				health[i].Problem = secrets.Mask(err.Error())
			}
		})
	}
	opening.Wait()
	return health, refusal
}

func (f *Finder) examine(ctx context.Context, a caller.Agent, h *Health) (err error) {
	if a.Program, err = f.executor(ctx, a.Executor, a.Model, a.Thinking, []string{"executor"}); err != nil {
		if problem, ok := errors.AsType[unready](err); ok {
			return errors.Unwrap(problem.error)
		}
		return err
	}
	ready := a.Program.Ready
	h.Found, h.Warning, h.ContextWindow, h.Price = ready.Found, ready.Warning, ready.ContextWindow, ready.Price
	s := new(caller.Host).Open(a)
	defer s.Close()
	agent, err := s.Wait(ctx)
	if h.AgentVersion, h.Model = agent.AgentVersion, agent.Model; err != nil || agent.Model == nil {
		return err
	}
	return a.CheckModel(*agent.Model, "")
}
