package pipeline

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
)

// stage is a stage of the config with its plugins found.
type stage struct {
	config.Stage
	members []*member
}

// member is a reviewer instance, or the agent of a stage of another kind.
type member struct {
	label string
	// name and reviewer are set in a review stage.
	name     string
	reviewer *plugin
	// agent has no executor when the member makes no call.
	agent agent
	// files index Review.files.
	files []int
}

// resolveStages finds the plugins of every member at once, and reports all that is wrong.
func (r *Review) resolveStages(ctx context.Context) error {
	cfg := r.request.Config
	f := r.finder()
	defer f.close()

	var members []*member
	var jobs []func() error
	for i, s := range r.stageList() {
		settings, blame := s.Over(cfg.Agent), []string{"executor"}
		if s.Executor != "" {
			blame = []string{"stages", s.Name, "executor"}
		}
		r.stages = append(r.stages, stage{Stage: s, members: membersOf(cfg, s)})
		for _, m := range r.stages[i].members {
			members = append(members, m)
			jobs = append(jobs, func() error { return f.resolve(ctx, m, settings, blame) })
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
	var resolving sync.WaitGroup
	for i, job := range jobs {
		resolving.Go(func() { problems[i] = job() })
	}
	resolving.Wait()

	env := os.Environ()
	for _, m := range members {
		for _, p := range []*plugin{m.reviewer, m.agent.executor} {
			if p != nil {
				env = append(env, p.named...)
			}
		}
	}
	r.secrets = launch.Secrets(env)
	slices.Sort(f.notes)
	r.notes = append(r.notes, slices.Compact(f.notes)...)
	return distinct(problems)
}

// recheck is the kind of the stage that Request.Recheck adds.
const recheck = "recheck"

// stageList puts a recheck, if there is one, before the config's stages. The validator makes it.
func (r *Review) stageList() []config.Stage {
	stages := r.request.Config.Stages
	if len(r.request.Recheck) == 0 {
		return stages
	}
	first := config.Stage{Name: recheck, Kind: recheck}
	for _, s := range stages {
		if s.Kind == config.Validate {
			first.Agent = s.Agent
		}
	}
	return append([]config.Stage{first}, stages...)
}

func membersOf(cfg *config.Config, s config.Stage) (members []*member) {
	switch s.Kind {
	case config.Aggregate:
	case config.Review:
		for _, name := range s.Reviewers {
			for _, label := range cfg.Labels(name) {
				members = append(members, &member{label: label, name: name})
			}
		}
	default:
		members = append(members, &member{label: s.Name})
	}
	return members
}

// resolve fills in the member's plugins. The settings are those of its stage, and blame is the key
// that set their executor.
func (f *finder) resolve(ctx context.Context, m *member, settings config.Agent, blame []string) (err error) {
	if m.name != "" {
		if m.reviewer, err = f.reviewer(ctx, m.name); err != nil || !m.reviewer.Capabilities.Calls {
			return err
		}
		own := f.config.Reviewers[m.name].Agent
		if settings = own.Over(settings); own.Executor != "" {
			blame = []string{"reviewers", m.name, "executor"}
		}
	}
	if settings.Executor == "" {
		if settings.Executor, err = f.detect(ctx, settings.Model); err != nil {
			return err
		}
	}
	if settings.Thinking == "default" {
		settings.Thinking = ""
	}
	m.agent.Agent = settings
	m.agent.executor, err = f.require(f.executor(ctx, settings.Executor, settings.Model, settings.Thinking, blame))
	return err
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

// assignFiles gives each member its files, and skips those that no reviewer takes.
func (r *Review) assignFiles() {
	for i := range r.files {
		file := &r.files[i]
		if file.Skip != "" {
			continue
		}
		takers := slices.DeleteFunc(r.members(), func(m *member) bool {
			paths := r.request.Config.Reviewers[m.name].Paths
			return len(paths) > 0 && !glob.Match(paths, file.Path) && (file.OldPath == "" || !glob.Match(paths, file.OldPath))
		})
		if !slices.ContainsFunc(takers, func(m *member) bool { return m.reviewer != nil }) {
			file.Skip = "no reviewer's paths cover it"
			continue
		}
		for _, m := range takers {
			m.files = append(m.files, i)
		}
	}
}

func (r *Review) members() (all []*member) {
	for _, s := range r.stages {
		all = append(all, s.members...)
	}
	return all
}

func (s stage) member(label string) *member {
	return s.members[slices.IndexFunc(s.members, func(m *member) bool { return m.label == label })]
}
