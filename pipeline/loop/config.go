package loop

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// loadConfig gives the turn the config of the first attempt, so that no fix can ease its own review.
func (t *turn) loadConfig(ctx context.Context) (err error) {
	options := t.Config
	options.Root, options.Loop = t.root, true
	if t.config, err = config.Load(ctx, options); err != nil {
		return err
	}
	t.asked = settings(t.config)
	if len(t.in.commands) > 0 {
		t.config.Loop.Verify = t.in.commands
	}
	s := t.state
	var panel []string
	for _, listed := range t.config.Stages {
		for _, name := range listed.Reviewers {
			if stage.Named(listed.Kind).Staff == stage.Reviewers {
				panel = append(panel, t.config.Labels(name)...)
			}
		}
	}
	if s.CurrentAttempt == 0 {
		s.ReviewerSet, s.MaxAttempts = panel, t.config.Loop.MaxAttempts
	} else if !slices.Equal(panel, s.ReviewerSet) {
		return restartable("the reviewer set was %q and is now %q", s.ReviewerSet, panel)
	} else if store.Digest(frozen(t.config)) != s.Config {
		if err := t.thaw(); err != nil {
			return err
		}
	}
	s.Verify, s.MaxFixers = append([]string{}, t.config.Loop.Verify...), t.config.Loop.MaxFixers
	return nil
}

// settings names all that decides a review. Verification and limits do not. It is only a digest,
// since options can hold secrets.
func settings(c *config.Config) string {
	kept := *c
	kept.Loop.Verify, kept.Budget, kept.Timeout, kept.Executors = nil, config.Budget{}, 0, maps.Clone(c.Executors)
	for name, e := range kept.Executors {
		e.MaxConcurrent = 0
		kept.Executors[name] = e
	}
	return store.Digest(kept)[:16]
}

// outdated reports whether the loop ended clean under other settings than today's. Freezing
// protects a loop that is under way, and must not let its verdict stand in for another model's.
func (t *turn) outdated() bool {
	return t.state.CurrentPhase == Clean && t.state.Settings != t.asked && len(t.in.Decisions) == 0
}

// frozen leaves out what may hold a secret and needs trust to change, and the limits that a user
// must be able to raise after a review that ran into them.
func frozen(c *config.Config) config.Config {
	kept := *c
	kept.Executors, kept.Plugins, kept.Budget, kept.Timeout = nil, nil, config.Budget{}, 0
	kept.Reviewers = maps.Clone(c.Reviewers)
	for name, r := range kept.Reviewers {
		r.Options, r.Env = nil, nil
		kept.Reviewers[name] = r
	}
	kept.Stages = slices.Clone(c.Stages)
	for i := range kept.Stages {
		kept.Stages[i].Options, kept.Stages[i].Env = nil, nil
	}
	return kept
}

func (t *turn) frozenPath() string {
	return filepath.Join(t.file.home, "configs", filepath.Base(t.state.Config)+".json")
}

func (t *turn) freezeConfig() error {
	t.state.Config = store.Digest(frozen(t.config))
	data, err := json.Marshal(frozen(t.config))
	if err == nil {
		err = atomic.WriteFile(t.frozenPath(), bytes.NewReader(data))
	}
	if err != nil {
		return fmt.Errorf("the loop's config could not be saved: %w", err)
	}
	return nil
}

// thaw puts the frozen settings in place of today's. The model flags still apply.
func (t *turn) thaw() error {
	var first config.Config
	data, err := os.ReadFile(t.frozenPath())
	if err == nil {
		err = json.Unmarshal(data, &first)
	}
	if err != nil {
		return restartable("the config has changed since the first attempt, " +
			"and the state folder has no copy of the earlier one")
	}
	now := t.config
	first.Agent = t.Config.Flags.Over(first.Agent)
	first.Executors, first.Plugins, first.Budget, first.Timeout = now.Executors, now.Plugins, now.Budget, now.Timeout
	for name, r := range first.Reviewers {
		r.Options, r.Env, r.Dir = now.Reviewers[name].Options, now.Reviewers[name].Env, now.Reviewers[name].Dir
		first.Reviewers[name] = r
	}
	for i, s := range first.Stages {
		n := slices.IndexFunc(now.Stages, func(o config.Stage) bool { return o.Name == s.Name && o.Plugin == s.Plugin })
		if n >= 0 {
			s.Options, s.Env, s.Dir = now.Stages[n].Options, now.Stages[n].Env, now.Stages[n].Dir
			first.Stages[i] = s
		} else if s.Plugin != "" {
			return restartable("the stage %q of the first attempt is no longer in the config", s.Name)
		}
	}
	if len(first.Loop.Verify) == 0 || len(t.in.commands) > 0 {
		first.Loop.Verify = now.Loop.Verify // Adding a check eases nothing, and no fix can set a flag.
	}
	first.Pipeline, first.Notes, t.config = now.Pipeline, now.Notes, &first
	if store.Digest(frozen(&first)) != store.Digest(frozen(now)) {
		agent := cmp.Or(strings.TrimSpace(first.Executor+" "+first.Model), "the agent that is found")
		first.Notes = []string{"The config has changed, or a flag is left out. The loop keeps the settings of its " +
			"first attempt, apart from the model flags given now, and asks " +
			agent + "; --restart takes the new ones."}
	}
	return nil
}

// withFinders returns the config without the `when` of each reviewer that has raised a finding, and of
// its stage. A fix changes the size of the change, and must not send away the one who would check it.
func (t *turn) withFinders() *config.Config {
	c := *t.config
	c.Stages, c.Reviewers = slices.Clone(c.Stages), maps.Clone(c.Reviewers)
	raised := func(label string) bool {
		credits := func(f Finding) bool { return slices.Contains(f.Reviewers, label) }
		return slices.ContainsFunc(t.state.Findings, credits)
	}
	for i, s := range c.Stages {
		for _, name := range s.Reviewers {
			if r := c.Reviewers[name]; slices.ContainsFunc(c.Labels(name), raised) {
				r.When, c.Stages[i].When = nil, nil
				c.Reviewers[name] = r
			}
		}
	}
	return &c
}
