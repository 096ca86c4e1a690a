package pipeline

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/model"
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

// Plugins starts every plugin and asks what it is. It needs only the request's Config and Builtins.
func Plugins(ctx context.Context, request Request) []Installed {
	f := newReview(request).finder()
	defer f.close()
	sources := map[string]string{}
	for name := range launch.OnPath() {
		sources[name] = "PATH"
	}
	for name := range request.Builtins {
		sources[name] = "built-in"
	}
	for name := range request.Config.Plugins {
		sources[name] = "config"
	}
	installed := make([]Installed, len(sources))
	var asking sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(sources)) {
		asking.Go(func() {
			p, _, err := f.describe(ctx, use{kind: sdk.KindReviewer, plugin: name})
			installed[i] = Installed{Name: name, Source: sources[name], Command: p.spec.Command, Description: p.Description}
			if err != nil {
				installed[i].Problem = Mask(err.Error())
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
	// Problem says why it cannot work, and how to mend that.
	Problem string `json:"problem,omitempty"`
}

// Check checks the config against its plugins, as a dry run would, and returns what a report would
// note. It needs no snapshot.
func Check(ctx context.Context, request Request) (notes []string, err error) {
	request.DryRun = true
	r := newReview(request)
	err = r.resolveStages(ctx)
	return r.notes, err
}

// Examine checks the config against its plugins, as a run would, and then opens each executor
// without a prompt. It spends no tokens and needs no snapshot. The error is what a run would stop at.
func Examine(ctx context.Context, request Request) ([]Health, error) {
	r := newReview(request)
	refusal := r.resolveStages(ctx)
	parent, err := os.MkdirTemp("", "empanel-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(parent)
	root := filepath.Join(parent, "repo")
	if err := os.Mkdir(root, 0o700); err != nil {
		return nil, err
	}

	var agents []agent
	var health []Health
	add := func(a agent, labels ...string) {
		i := slices.IndexFunc(agents, func(b agent) bool { return a.id() == b.id() || labels == nil && a.Executor == b.Executor })
		if i < 0 {
			i, agents, health = len(agents), append(agents, a), append(health, Health{Executor: a.Executor, RequestedModel: a.Model, Labels: []string{}})
		}
		health[i].Labels = append(health[i].Labels, labels...)
	}
	for _, m := range r.members() {
		if m.agent.Executor != "" {
			add(m.agent, m.label)
		}
	}
	cfg := request.Config
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(cfg.Executors)), cfg.Detect) {
		add(agent{Agent: config.Agent{Executor: name, Timeout: cfg.Timeout}})
	}

	f := r.finder()
	defer f.close()
	var opening sync.WaitGroup
	for i, a := range agents {
		a.root = root
		opening.Go(func() {
			if err := r.examine(ctx, f, a, &health[i]); err != nil {
				health[i].Problem = r.mask(err.Error())
			}
		})
	}
	opening.Wait()
	return health, refusal
}

func (r *Review) examine(ctx context.Context, f *finder, a agent, h *Health) (err error) {
	if a.executor, err = f.executor(ctx, a.Executor, a.Model, a.Thinking, []string{"executor"}); err != nil {
		if problem, ok := errors.AsType[unready](err); ok {
			return errors.Unwrap(problem.error)
		}
		return err
	}
	h.Found = a.executor.ready.Found
	s := r.open(a)
	defer s.close()
	if failure := s.wait(ctx); failure != nil {
		return failure
	}
	if h.AgentVersion, h.Model = s.AgentVersion, s.Model; s.Model == nil {
		return nil
	}
	return model.Check(a.wanted(), *s.Model)
}
