package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// plugin is a program with the options that config gives it, checked and ready to start.
type plugin struct {
	spec launch.Spec
	sdk.Description
	options sdk.Options
	ready   sdk.Ready
	// named is the environment that config gives it.
	named []string
}

// NoAgentError says that no executor is configured and none of the usual ones can work.
type NoAgentError struct {
	// Problems says why, for each executor that was tried.
	Problems []string
}

func (e *NoAgentError) Error() string {
	return "no agent or model key was found; set one up, or name an executor with --executor:\n  " + strings.Join(e.Problems, "\n  ")
}

// checkLimit bounds Describe and Check, which do no real work.
const checkLimit = 30 * time.Second

// finder finds and checks plugins. Users of one program share one process, until close.
type finder struct {
	config   *config.Config
	builtins map[string][]string
	log      hclog.Logger
	// lenient turns a plugin that cannot work here into a note, for a dry run.
	lenient bool

	processes memo[*launch.Plugin]
	executors memo[*plugin]
	detected  memo[string]

	mu      sync.Mutex
	running []*launch.Plugin
	notes   []string
}

func (r *Review) finder() *finder {
	return &finder{config: r.request.Config, builtins: r.request.Builtins, log: r.log, lenient: r.request.DryRun}
}

func (f *finder) close() {
	var closing sync.WaitGroup
	for _, process := range f.running {
		closing.Go(process.Close)
	}
	closing.Wait()
}

func (f *finder) note(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes = append(f.notes, fmt.Sprintf(format, args...))
}

// locate looks in config, among the built-ins and on PATH, in that order.
func (f *finder) locate(name string) (launch.Spec, error) {
	spec := launch.Spec{Name: name, Log: f.log}
	if declared, ok := f.config.Plugins[name]; ok {
		spec.Command, spec.Dir = declared.Command, declared.Dir
		if declared.SHA256 != "" {
			if err := launch.Verify(spec.Command, spec.Dir, declared.SHA256); err != nil {
				return spec, fmt.Errorf("%s: %w", f.config.Where("plugins", name, "sha256"), err)
			}
		}
		return spec, nil
	}
	if spec.Command = f.builtins[name]; spec.Command != nil {
		return spec, nil
	}
	onPath := launch.OnPath()
	if program, ok := onPath[name]; ok {
		spec.Command = []string{program}
		return spec, nil
	}
	known := slices.Concat(slices.Sorted(maps.Keys(f.config.Executors)), slices.Sorted(maps.Keys(f.config.Plugins)), slices.Sorted(maps.Keys(f.builtins)), slices.Sorted(maps.Keys(onPath)))
	return spec, fmt.Errorf("there is no plugin %q%s; declare it under plugins, or put empanel-plugin-%s on PATH", name, config.Suggest(name, slices.DeleteFunc(known, func(k string) bool { return k == name })), name)
}

// use is one use of a plugin in config.
type use struct {
	kind     sdk.Kind
	plugin   string
	options  map[string]any
	dir      string
	env      []string
	model    string
	thinking string
	// key is the entry in config, and blame the setting that asked for it.
	key, blame []string
}

// unready is a plugin's own word that it cannot work here.
type unready struct{ error }

// describe starts the plugin, or finds it running, and asks what it is.
func (f *finder) describe(ctx context.Context, u use) (p *plugin, process *launch.Plugin, err error) {
	p = &plugin{named: slices.Concat(f.config.Plugins[u.plugin].Env, u.env), options: sdk.Options{Dir: u.dir}}
	if p.spec, err = f.locate(u.plugin); err != nil {
		return p, nil, err
	}
	p.spec.Env = launch.ReviewerEnv(os.Environ(), p.named)
	if u.kind == sdk.KindExecutor {
		p.spec.Env = launch.ExecutorEnv(os.Environ(), p.named)
	}
	process, err = f.processes.get(store.Digest(u.plugin, u.kind, p.named), func() (*launch.Plugin, error) {
		process, err := launch.Start(ctx, p.spec)
		if err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.running = append(f.running, process)
		}
		return process, err
	})
	if err != nil {
		return p, nil, err
	}
	limited, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	if p.Description, err = process.Describe(limited); err != nil {
		return p, nil, fmt.Errorf("plugin %s did not describe itself: %w", u.plugin, process.Explain(err))
	}
	return p, process, nil
}

// load describes the plugin, and checks that it can work with its options.
func (f *finder) load(ctx context.Context, u use) (*plugin, error) {
	blame := func(err error) error { return fmt.Errorf("%s: %w", f.config.Where(u.blame...), err) }
	p, process, err := f.describe(ctx, u)
	if err != nil {
		return nil, blame(err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	if p.Kind != u.kind {
		return nil, blame(fmt.Errorf("plugin %s is of kind %q, and one of kind %q is needed here", u.plugin, p.Kind, u.kind))
	}
	if p.options.JSON, err = f.checkOptions(p.Options, u); err != nil {
		return nil, err
	}
	if p.ready, err = process.Check(ctx, sdk.Setup{Model: u.model, Thinking: u.thinking, Options: p.options}); err != nil {
		return p, unready{fmt.Errorf("%s: %w", u.key[len(u.key)-1], process.Explain(err))}
	}
	return p, nil
}

// checkOptions returns the options as JSON. The check mends their letter case in place, and
// several members may share them.
func (f *finder) checkOptions(schema string, u use) ([]byte, error) {
	optionsMu.Lock()
	defer optionsMu.Unlock()
	if err := f.config.CheckOptions(schema, u.options, append(u.key, "options")...); err != nil || len(u.options) == 0 {
		return nil, err
	}
	return json.Marshal(u.options)
}

var optionsMu sync.Mutex

// require passes on what load returned, but lets a dry run go on without a working plugin.
func (f *finder) require(p *plugin, err error) (*plugin, error) {
	if problem, ok := errors.AsType[unready](err); ok && f.lenient {
		f.note("A real run would stop here. %v", problem)
		return p, nil
	}
	return p, err
}

func (f *finder) reviewer(ctx context.Context, name string) (*plugin, error) {
	r, key := f.config.Reviewers[name], []string{"reviewers", name}
	return f.require(f.load(ctx, use{kind: sdk.KindReviewer, plugin: r.Plugin, options: r.Options, dir: r.Dir, env: r.Env, key: key, blame: append(key, "plugin")}))
}

func (f *finder) executor(ctx context.Context, name, model, thinking string, blame []string) (*plugin, error) {
	e, declared := f.config.Executors[name]
	key := []string{"executors", name}
	if declared {
		blame = key
	}
	return f.executors.get(store.Digest(name, model, thinking), func() (*plugin, error) {
		return f.load(ctx, use{kind: sdk.KindExecutor, plugin: cmp.Or(e.Plugin, name), options: e.Options, dir: e.Dir, env: e.Env, model: model, thinking: thinking, key: key, blame: blame})
	})
}

// detect returns the first executor of the config's list that can work with the model.
func (f *finder) detect(ctx context.Context, model string) (string, error) {
	return f.detected.get(model, func() (string, error) {
		var problems []string
		for _, name := range f.config.Detect {
			// A level that it cannot take is an error for the user, and no reason to try the next.
			p, err := f.executor(ctx, name, model, "", []string{"detect"})
			if err == nil {
				f.note("No executor is configured, so %s is used, the first of %s that was found: %s.", name, strings.Join(f.config.Detect, ", "), strings.TrimSuffix(p.ready.Found, "."))
				return name, nil
			}
			if _, ok := errors.AsType[unready](err); !ok {
				return "", err
			}
			problems = append(problems, strings.ReplaceAll(err.Error(), "\n", ". "))
		}
		return "", &NoAgentError{problems}
	})
}

// memo runs a function once for each key.
type memo[T any] struct{ calls sync.Map }

func (m *memo[T]) get(key string, compute func() (T, error)) (T, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(compute))
	return call.(func() (T, error))()
}
