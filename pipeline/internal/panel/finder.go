package panel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// checkLimit bounds Describe and Check, which do no real work.
const checkLimit = 30 * time.Second

// Finder finds and checks plugins. Users of one program share one process, until Close.
type Finder struct {
	Config   *config.Config
	Builtins map[string][]string
	Log      hclog.Logger
	// Lenient turns a plugin that cannot work here into a note, for a dry run.
	Lenient bool
	// NoAgent gives the error for when none of the executors to detect can work.
	NoAgent func(problems []string) error

	processes memo[*launch.Plugin]
	executors memo[*launch.Program]
	detected  memo[string]

	mu           sync.Mutex
	running      []*launch.Plugin
	notes, named []string
}

// Close ends the processes.
func (f *Finder) Close() {
	var closing sync.WaitGroup
	for _, process := range f.running {
		closing.Go(process.Close)
	}
	closing.Wait()
}

// Notes are for the user, such as which executor was detected.
func (f *Finder) Notes() []string { return slices.Compact(slices.Sorted(slices.Values(f.notes))) }

// Secrets are those of the host's environment, and of what config gives the plugins found so far.
func (f *Finder) Secrets() redact.Secrets { return launch.Secrets(append(os.Environ(), f.named...)) }

func (f *Finder) note(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes = append(f.notes, fmt.Sprintf(format, args...))
}

// locate looks in config, among the built-ins and on PATH, in that order.
func (f *Finder) locate(name string) (launch.Spec, error) {
	spec := launch.Spec{Name: name, Log: f.Log}
	if declared, ok := f.Config.Plugins[name]; ok {
		spec.Command, spec.Dir = declared.Command, declared.Dir
		if declared.SHA256 != "" {
			if err := launch.Verify(spec.Command, spec.Dir, declared.SHA256); err != nil {
				return spec, fmt.Errorf("%s: %w", f.Config.Where("plugins", name, "sha256"), err)
			}
		}
		return spec, nil
	}
	if spec.Command = f.Builtins[name]; spec.Command != nil {
		return spec, nil
	}
	if program, ok := launch.OnPath()[name]; ok {
		spec.Command = []string{program}
		return spec, nil
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(f.sources())), maps.Keys(f.Config.Executors))
	near := config.Suggest(name, slices.DeleteFunc(known, func(k string) bool { return k == name }))
	const missing = "there is no plugin %q%s; declare it under plugins, or put empanel-plugin-%[1]s on PATH"
	return spec, fmt.Errorf(missing, name, near)
}

// sources says where each plugin that config can name comes from.
func (f *Finder) sources() map[string]string {
	sources := map[string]string{}
	for name := range launch.OnPath() {
		sources[name] = "PATH"
	}
	for name := range f.Builtins {
		sources[name] = "built-in"
	}
	for name := range f.Config.Plugins {
		sources[name] = "config"
	}
	return sources
}

// use is one use of a plugin in config.
type use struct {
	kind                         sdk.Kind
	plugin, dir, model, thinking string
	options                      map[string]any
	env                          []string
	// key is the entry in config, and blame the setting that asked for it.
	key, blame []string
}

// unready is a plugin's own word that it cannot work here.
type unready struct{ error }

// describe starts the plugin, or finds it running, and asks what it is.
func (f *Finder) describe(ctx context.Context, u use) (p *launch.Program, process *launch.Plugin, err error) {
	p = &launch.Program{Named: slices.Concat(f.Config.Plugins[u.plugin].Env, u.env), Config: sdk.Options{Dir: u.dir}}
	if p.Spec, err = f.locate(u.plugin); err != nil {
		return p, nil, err
	}
	p.BuiltIn = slices.Equal(p.Spec.Command, f.Builtins[u.plugin])
	p.Spec.Env = launch.ReviewerEnv(os.Environ(), p.Named)
	if u.kind == sdk.KindExecutor {
		p.Spec.Env = launch.ExecutorEnv(os.Environ(), p.Named)
	}
	process, err = f.processes.get(store.Digest(u.plugin, u.kind, p.Named), func() (*launch.Plugin, error) {
		process, err := launch.Start(ctx, p.Spec)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.named = append(f.named, p.Named...); err == nil {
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
func (f *Finder) load(ctx context.Context, u use) (*launch.Program, error) {
	p, process, err := f.describe(ctx, u)
	if err == nil && p.Kind != u.kind {
		err = fmt.Errorf("plugin %s is of kind %q, and one of kind %q is needed here", u.plugin, p.Kind, u.kind)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Config.Where(u.blame...), err)
	}
	if p.Config.JSON, err = f.checkOptions(p.Options, u); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	setup := sdk.Setup{Model: u.model, Thinking: u.thinking, Options: p.Config}
	if p.Ready, err = process.Check(ctx, setup); err != nil {
		return p, unready{fmt.Errorf("%s: %w", u.key[len(u.key)-1], f.explainPaths(process.Explain(err), u))}
	}
	return p, nil
}

// explainPaths adds why an inherited path was looked for in another file's folder. Only the host knows that the
// options come from several files.
func (f *Finder) explainPaths(err error, u use) error {
	key := append(slices.Clip(u.key), "options")
	last := f.Config.Source(key...)
	for _, name := range slices.Sorted(maps.Keys(u.options)) {
		from := f.Config.Source(append(key, name)...)
		if from != "" && from != last && namesPathIn(err, u.dir, u.options[name]) {
			return fmt.Errorf("%w\noptions.%s is inherited from %s, but its path starts at %s, because %s is the last "+
				"file that sets one of these options. Repeat it in that file, with a path from that folder",
				err, name, from, u.dir, last)
		}
	}
	return err
}

// namesPathIn reports whether the error names the value, or an item of it, as a path in dir.
func namesPathIn(err error, dir string, value any) bool {
	if items, ok := value.([]any); ok {
		return slices.ContainsFunc(items, func(item any) bool { return namesPathIn(err, dir, item) })
	}
	path, _ := value.(string)
	return path != "" && strings.Contains(err.Error(), filepath.Join(dir, path))
}

// checkOptions returns the options as JSON. The check mends their letter case in place, and
// several members may share them.
func (f *Finder) checkOptions(schema string, u use) ([]byte, error) {
	optionsMu.Lock()
	defer optionsMu.Unlock()
	if err := f.Config.CheckOptions(schema, u.options, append(u.key, "options")...); err != nil || len(u.options) == 0 {
		return nil, err
	}
	return json.Marshal(u.options)
}

var optionsMu sync.Mutex

// require passes on what load returned, but lets a dry run go on without a working plugin.
func (f *Finder) require(p *launch.Program, err error) (*launch.Program, error) {
	if problem, ok := errors.AsType[unready](err); ok && f.Lenient {
		f.note("A real run would stop here. %v", problem)
		return p, nil
	}
	return p, err
}

func (f *Finder) reviewer(ctx context.Context, name string) (*launch.Program, error) {
	r, key := f.Config.Reviewers[name], []string{"reviewers", name}
	return f.require(f.load(ctx, use{
		kind: sdk.KindReviewer, plugin: r.Plugin, options: r.Options, dir: r.Dir, env: r.Env,
		key: key, blame: append(key, "plugin"),
	}))
}

func (f *Finder) stage(ctx context.Context, s config.Stage) (*launch.Program, error) {
	name, key := s.Plugin, []string{"stages", s.Name}
	// A plugin has one kind, so the built-in that runs any program has a name for each.
	if _, declared := f.Config.Plugins[name]; name == "command" && !declared {
		name = s.Kind + "-" + name
	}
	return f.require(f.load(ctx, use{
		kind: sdk.Kind(s.Kind), plugin: name, options: s.Options, dir: s.Dir, env: s.Env,
		key: key, blame: append(key, "plugin"),
	}))
}

func (f *Finder) executor(ctx context.Context, name, model, thinking string, blame []string) (*launch.Program, error) {
	e, declared := f.Config.Executors[name]
	key := []string{"executors", name}
	if declared {
		blame = key
	}
	return f.executors.get(store.Digest(name, model, thinking), func() (*launch.Program, error) {
		return f.load(ctx, use{
			kind: sdk.KindExecutor, plugin: cmp.Or(e.Plugin, name), options: e.Options, dir: e.Dir, env: e.Env,
			model: model, thinking: thinking, key: key, blame: blame,
		})
	})
}

// detect returns the first executor of the config's list that can work with the model.
func (f *Finder) detect(ctx context.Context, model string) (string, error) {
	return f.detected.get(model, func() (string, error) {
		var problems []string
		for _, name := range f.Config.Detect {
			// A level that it cannot take is an error for the user, and no reason to try the next.
			p, err := f.executor(ctx, name, model, "", []string{"detect"})
			if err == nil {
				f.note("No executor is configured, so %s is used, the first of %s that was found: %s.",
					name, strings.Join(f.Config.Detect, ", "), strings.TrimSuffix(p.Ready.Found, "."))
				return name, nil
			}
			if _, ok := errors.AsType[unready](err); !ok {
				return "", err
			}
			problems = append(problems, strings.ReplaceAll(err.Error(), "\n", ". "))
		}
		return "", f.NoAgent(problems)
	})
}

// memo runs a function once for each key.
type memo[T any] struct{ calls sync.Map }

func (m *memo[T]) get(key string, compute func() (T, error)) (T, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(compute))
	return call.(func() (T, error))()
}
