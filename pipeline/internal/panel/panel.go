// Package panel turns a config into stages that are ready to run: it finds and checks each member's
// plugins, and gives each member its files.
package panel

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/sdk"
)

// Pipeline finds the plugins of every member at once, and reports all that is wrong.
func (f *Finder) Pipeline(ctx context.Context) (*stage.Pipeline, error) {
	cfg, p := f.Config, &stage.Pipeline{MaxShardTokens: f.Config.MaxShardTokens}
	var jobs []func() error
	for _, s := range cfg.Stages {
		kind := stage.Named(s.Kind)
		added := newStage(p, cfg, s, kind)
		if p.Stages = append(p.Stages, added); kind.Sandboxed {
			jobs = append(jobs, func() error { return f.sandbox(ctx, added) })
		}
		for _, m := range added.Members {
			jobs = append(jobs, func() error { return f.equip(ctx, m, s, kind) })
		}
	}
	// An executor that nobody uses today is checked too, but need not work here.
	for _, name := range slices.Sorted(maps.Keys(cfg.Executors)) {
		jobs = append(jobs, func() error {
			_, err := f.executor(ctx, name, cfg.Model, "", nil)
			if _, ok := errors.AsType[unready](err); ok {
				return nil
			}
			return err
		})
	}
	problems := make([]error, len(jobs))
	var checking sync.WaitGroup
	for i, job := range jobs {
		checking.Go(func() { problems[i] = job() })
	}
	checking.Wait()
	return p, distinct(problems)
}

func newStage(p *stage.Pipeline, cfg *config.Config, s config.Stage, kind *stage.Kind) *stage.Stage {
	keys, _ := json.Marshal(s) // It was read from JSON.
	members := membersOf(cfg, s, kind.Staff)
	return &stage.Stage{Pipeline: p, Kind: kind, Name: s.Name, Prompt: s.Prompt, Config: keys, Members: members}
}

func (f *Finder) sandbox(ctx context.Context, s *stage.Stage) error {
	_, err := s.FindSandbox(ctx)
	if err != nil && f.Lenient {
		f.note("A real run would be refused: %v", err)
		return nil
	}
	return err
}

// AddRecheck puts first a stage that rechecks p.Recheck. Their proofs are run again. That needs a sandbox,
// which a review may do without unless it has a prove stage or its caller insists.
func (f *Finder) AddRecheck(ctx context.Context, p *stage.Pipeline, insists bool) error {
	if len(p.Recheck) == 0 {
		return nil
	}
	cfg, first := f.Config, config.Stage{Name: stage.Recheck.Name}
	var checker *stage.Member
	for i, s := range p.Stages {
		if s.Kind.Gives == stage.Scores {
			checker = s.Members[0] // The last validator makes the recheck.
		} else if s.Kind.Sandboxed {
			first.Proofs, insists = cfg.Stages[i].Proofs, true
		}
	}
	if i := slices.IndexFunc(p.Members(), (*stage.Member).Calls); checker == nil && cfg.Executor == "" && i >= 0 {
		checker = p.Members()[i]
	}
	s := newStage(p, cfg, first, stage.Recheck)
	p.Stages = slices.Insert(p.Stages, 0, s)
	own := s.Members[0]
	if own.Files = p.Change.Reviewable(); checker != nil {
		own.Agent = checker.Agent
	} else if err := f.equip(ctx, own, first, stage.Recheck); err != nil {
		return err
	}
	if !slices.ContainsFunc(p.Recheck, finding.Finding.Reproduced) {
		return nil
	}
	err := f.sandbox(ctx, s)
	if err != nil && !insists {
		f.note("No sandbox works, so a model alone rechecks the findings that were reproduced; see `empanel doctor`.")
		return nil
	}
	return err
}

func membersOf(cfg *config.Config, s config.Stage, staff stage.Staff) (members []*stage.Member) {
	switch staff {
	case stage.Nobody:
	case stage.Reviewers:
		for _, name := range s.Reviewers {
			r := cfg.Reviewers[name]
			for n, label := range cfg.Labels(name) {
				exempt, brief := r.Validate != nil && !*r.Validate, briefOf(r.Prompt, n, r.Count)
				members = append(members, &stage.Member{Label: label, Reviewer: name, Brief: brief, Exempt: exempt})
			}
		}
	default:
		members = append(members, &stage.Member{Label: s.Name})
	}
	return members
}

// equip finds the plugins of one of the stage's members.
func (f *Finder) equip(ctx context.Context, m *stage.Member, s config.Stage, kind *stage.Kind) (err error) {
	own := f.Config.Reviewers[m.Reviewer].Agent
	settings, blame := own.Over(s.Over(f.Config.Agent)), []string{"executor"}
	if own.Executor != "" {
		blame = []string{"reviewers", m.Reviewer, "executor"}
	} else if s.Executor != "" {
		blame = []string{"stages", s.Name, "executor"}
	}
	m.Timeout = time.Duration(settings.Timeout)
	if kind.Staff == stage.OnePlugin {
		m.Plugin, err = f.stage(ctx, s)
		return err
	}
	if kind.Staff == stage.Reviewers {
		if m.Plugin, err = f.reviewer(ctx, m.Reviewer); err != nil || !m.Plugin.Capabilities.Calls {
			return err
		}
	}
	m.Agent, err = f.Agent(ctx, settings, blame...)
	return err
}

// Agent finds the executor for the settings. Blame is the key of the config that named it.
func (f *Finder) Agent(ctx context.Context, settings config.Agent, blame ...string) (a caller.Agent, err error) {
	if settings.Executor == "" {
		if settings.Executor, err = f.detect(ctx, settings.Model); err != nil {
			return a, err
		}
	}
	declared := f.Config.Executors[settings.Executor]
	a = caller.Agent{
		Executor: settings.Executor, Model: settings.Model, Thinking: settings.Thinking,
		ModelAliases: settings.ModelAliases, ContextWindow: settings.ContextWindow, Price: sdk.Price(settings.Price),
		Timeout: time.Duration(settings.Timeout), MaxConcurrent: declared.MaxConcurrent,
		IgnoreTokenCounts: declared.IgnoreTokenCounts,
	}
	if a.Thinking == "default" {
		a.Thinking = ""
	}
	a.Program, err = f.require(f.executor(ctx, a.Executor, a.Model, a.Thinking, blame))
	if err == nil && a.Program.Ready.Warning != "" {
		f.note("%s: %s", a.Executor, a.Program.Ready.Warning)
	}
	return a, err
}

// distinct joins errors, each message once: five reviewers with one missing agent are one problem.
func distinct(problems []error) error {
	seen := map[string]bool{}
	return errors.Join(slices.DeleteFunc(problems, func(err error) bool {
		if err == nil || seen[err.Error()] {
			return true
		}
		seen[err.Error()] = true
		return false
	})...)
}
