package config

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// Options says where the settings are. Load reads nothing that is not named here.
type Options struct {
	// Dir is the working folder, to which File is relative.
	Dir string
	// File, from --config, is read in place of the repository's file. It is trusted.
	File string
	// Pipeline is a preset or the NAME of .empanel/NAME.yaml. It replaces the one that the files extend.
	Pipeline string
	// Loop takes loop.pipeline where no pipeline is asked for.
	Loop bool
	// UserDir is the folder of the user's config.yaml, or "".
	UserDir string
	// Root is the repository's root, or "".
	Root string
	// Base, if set, supplies the repository's files in place of the disk.
	Base Source
	// StateDir holds the record of trust, the packs, and copies of Base.
	StateDir string
	// TrustRepo trusts the repository's files without a record.
	TrustRepo bool
	// Inspect is for a caller that starts nothing, and only shows the settings. They then need no trust, apart from
	// an address that would be fetched.
	Inspect bool
	// Tune lays the repository's prompts, paths, guidelines and instructions over File, and ignores
	// the rest of its settings with a note. It is for a server, whose operator decides what runs.
	Tune bool
	// Env is in the form of os.Environ.
	Env   []string
	Flags Agent
	// Builtins is as in pipeline.Request. If it is set, a gate also refuses a change whose config newly names a plugin
	// that is not among them, not declared, and not on this process's PATH.
	Builtins map[string][]string

	// gated is set by ForGate.
	gated *snapshot.Snapshot
}

// Source is a git tree.
type Source interface {
	// ReadThrough takes a path from the root, with forward slashes. A missing file is fs.ErrNotExist.
	// It follows symbolic links within the tree, as a read from disk does.
	ReadThrough(path string) ([]byte, error)
	// ID names the content, and can serve as a folder's name.
	ID() string
	// Export writes the tree's files into dir, which is empty.
	Export(ctx context.Context, dir string) error
}

type loader struct {
	Options
	// ctx is that of the one load, for the packs that it fetches.
	ctx      context.Context
	config   *Config
	problems problems
	// rejected holds the first two parts of each bad key. Their absence is not reported again.
	rejected map[string]bool
	// failed says that a whole file is missing from the layers.
	failed bool
	// absent holds the reviewers that a stage may name though they do not run.
	absent  map[string]bool
	presets []*layer

	// base is Base, with its submodules.
	base *baseTree
	// fetched is keyed by address and ref.
	fetched map[Pack]*fetched
	copies  map[packCopy]*packCopy
	// refresh takes each ref as it is now, and not at its pin.
	refresh bool
	// ownAddresses holds those that trusted files name, and withheld those that wait for trust.
	ownAddresses []string
	withheld     UntrustedError
	// unreachable says that a pack or a submodule could not be fetched, which may be no fault of any file.
	unreachable bool
	// ownPipeline says that the pipeline which was asked for is a file of the repository.
	ownPipeline bool
	// vouched holds the addresses that TrustRepo allowed. The check of a change's config may use the target's.
	vouched []string
	// onlyCheck ends the load once the settings are known to be right, with no config.
	onlyCheck bool
}

func newLoader(ctx context.Context, options Options) *loader {
	l := &loader{
		Options: options, ctx: ctx, config: &Config{}, rejected: map[string]bool{}, absent: map[string]bool{},
		fetched: map[Pack]*fetched{}, copies: map[packCopy]*packCopy{},
	}
	if l.Base != nil {
		l.base = &baseTree{l.Base, l, map[string]*mount{}}
		l.Base = l.base
	}
	return l
}

func (l *loader) fail(where, format string, args ...any) {
	l.failed = true
	l.problems.add(where, format, args...)
}

func (l *loader) reject(y *layer, key []string, format string, args ...any) {
	for n := range min(len(key), 2) {
		l.rejected[dotted(key[:n+1])] = true
	}
	l.problems.add(y.where(key...), format, args...)
}

// Load merges and checks the settings, and fills in all that they leave out. Its error lists every
// problem, or is an [*UntrustedError].
func Load(ctx context.Context, options Options) (*Config, error) {
	if options.gated != nil {
		return loadGate(ctx, options)
	}
	return newLoader(ctx, options).load()
}

func (l *loader) load() (*Config, error) {
	var err error
	if l.Dir, err = filepath.Abs(l.Dir); err != nil {
		return nil, err
	}
	for _, name := range []*string{&l.File, &l.UserDir, &l.Root, &l.StateDir} {
		if *name != "" && !filepath.IsAbs(*name) {
			*name = filepath.Join(l.Dir, *name)
		}
	}
	layers, panel := l.gather()
	if l.failed {
		return nil, l.problems.err()
	}
	// Before overrides are dropped, so that one record of trust serves every preset.
	untrusted := l.needsTrust(layers)
	if len(l.withheld.Addresses) > 0 { // The rest cannot be checked without what they hold.
		return nil, cmp.Or(l.problems.err(), untrusted.check(), error(untrusted))
	}
	programs := slices.ContainsFunc(layers, func(y *layer) bool {
		return y.file.origin == repository && sensitive(y.data) != nil
	})
	c := l.config
	c.layers = l.defineBuiltIns(layers, panel)
	if l.tunes() && l.inRepository() {
		if c.layers = append(c.layers, l.tuning(c.layers)...); l.failed {
			return nil, l.problems.err()
		}
	}
	c.layers = append(c.layers, packGuidelines(c.layers)...)
	if err := l.merge(); err != nil {
		return nil, cmp.Or(l.problems.err(), fmt.Errorf("merge the config: %w", err))
	}
	l.resolve()
	if err := l.problems.err(); err != nil || l.onlyCheck {
		return nil, err
	}
	if untrusted != nil && !l.TrustRepo && !l.Inspect {
		if err := untrusted.check(); err != nil {
			return nil, err
		}
	}
	if err := l.locate(l.ctx, programs); err != nil {
		return nil, err
	}
	for _, y := range layers {
		if y.file.origin != embedded {
			c.Files = append(c.Files, y.file.String())
		}
	}
	l.notePacks()
	c.RepoFiles = slices.Compact(slices.Sorted(slices.Values(c.RepoFiles)))
	return c, nil
}

// gather returns the layers, earliest first, and those of them that say who is on the panel.
func (l *loader) gather() (layers, panel []*layer) {
	base := []*layer{l.preset("base")}
	var user, own, named chain
	if l.UserDir != "" {
		user = l.follow(l.find(disk, filepath.Join(l.UserDir, "config")))
	}
	if l.File != "" {
		y, err := l.open(file{origin: disk, path: l.File})
		if err != nil {
			l.fail("--config", "%s: %v", l.File, err)
		}
		own = l.follow(y)
	} else if l.inRepository() {
		own = l.follow(l.find(repository, ".empanel"))
	}
	vars := variables(l.Env)
	overrides := slices.Concat(l.fromEnv(vars, inferred(), nil), l.fromFlags())

	name, where := l.Pipeline, "--pipeline"
	if name == "" {
		name, where = vars["PIPELINE"], envPrefix+"PIPELINE"
	}
	if name == "" && l.Loop {
		key := []string{"loop", "pipeline"}
		y, _ := (&Config{layers: slices.Concat(base, user.layers, own.layers, overrides)}).setter(key)
		name, where = textAt(y.data, key...), y.where(key...)
	}
	var preset string
	if name != "" {
		named, own = l.pipeline(name, where), l.withoutPipeline(own)
		preset, panel = cmp.Or(named.preset, "default"), named.layers
	} else {
		preset, panel = cmp.Or(own.preset, user.preset, "default"), own.layers
		if own.preset == "" {
			panel = slices.Concat(user.layers, own.layers)
		}
	}
	l.config.Pipeline = cmp.Or(strings.ToLower(name), preset)
	if preset != none {
		base = append(base, l.preset(preset))
		for _, c := range []chain{user, named, own} {
			if c.preset == preset {
				c.yieldTo(base[1])
			}
		}
	}
	// A pipeline may extend the repository's own file, and must then stay above it.
	own.layers = slices.DeleteFunc(slices.Clone(own.layers), func(y *layer) bool {
		return slices.ContainsFunc(named.layers, func(n *layer) bool { return n.file == y.file })
	})
	return slices.Concat(base, user.layers, named.layers, own.layers, overrides), slices.Concat(base, panel)
}

func (l *loader) inRepository() bool { return l.Root != "" || l.Base != nil }

func (l *loader) tunes() bool { return l.Tune && l.File != "" }

// pipeline returns the chain of a preset, which has no layers of its own, or of a named pipeline.
func (l *loader) pipeline(name, where string) chain {
	lower := strings.ToLower(name)
	if err := formats[nameFormat](lower); err != nil {
		l.fail(where, "%q: %v; to use a file, pass --config", name, err)
		return chain{}
	}
	var y *layer
	for _, spelling := range slices.Compact([]string{lower, name}) {
		if y == nil && l.inRepository() {
			y = l.find(repository, path.Join(pipelineFolder, spelling))
		}
	}
	switch isPreset := slices.Contains(presets, lower); {
	case isPreset && y != nil:
		l.fail(where, "%q is both a preset and %s: rename the file", lower, y.name)
	case isPreset:
		return chain{preset: lower}
	case y == nil:
		l.fail(where, "%q is not a preset, and there is no %s/%s.yaml%s", name, pipelineFolder, lower,
			choices(name, Pipelines(l.Root)))
	}
	l.ownPipeline = y != nil
	return l.follow(y)
}

// Pipelines lists the presets, and the named pipelines on disk in the repository at root, if any.
func Pipelines(root string) []string {
	names := slices.Clone(presets)
	if root != "" {
		entries, _ := os.ReadDir(filepath.Join(root, pipelineFolder))
		for _, entry := range entries {
			if ext := filepath.Ext(entry.Name()); slices.Contains(extensions, strings.ToLower(ext)) {
				names = append(names, strings.TrimSuffix(entry.Name(), ext))
			}
		}
	}
	return names
}

// defineBuiltIns deals with the built-in reviewers that the preset lacks. One that the panel's layers name
// gets its built-in definition. Other layers' overrides of one are dropped.
func (l *loader) defineBuiltIns(layers, panel []*layer) []*layer {
	const lacks = "ignored, as the pipeline %s has no such reviewer"
	var definitions []*layer
	defined := map[string]bool{}
	for _, y := range slices.Concat(panel, layers) {
		reviewers := mapAt(y.data, "reviewers")
		for _, name := range slices.Sorted(maps.Keys(reviewers)) {
			if defined[name] || y.file.origin == embedded {
				defined[name] = true
				continue
			}
			definition := l.builtIn(name)
			switch {
			case definition == nil:
			case slices.Contains(panel, y) || at(reviewers, name, "plugin") != nil:
				defined[name] = true
				definitions = append(definitions, definition)
			default:
				l.note(y.where("reviewers", name), lacks, l.config.Pipeline)
				delete(reviewers, name)
			}
		}
	}
	// A stage written for another pipeline may name that one's reviewers.
	for _, y := range layers {
		stages, _ := y.data["stages"].([]any)
		for _, stage := range stages {
			names, _ := at(stage, "reviewers").([]any)
			for _, name := range words(names) {
				if defined[name] || l.absent[name] {
					continue
				}
				if definition := l.builtIn(name); definition != nil && slices.Contains(panel, y) {
					defined[name] = true
					definitions = append(definitions, definition)
				} else if definition != nil {
					l.absent[name] = true
					l.note(y.where("stages"), "%s is "+lacks, name, l.config.Pipeline)
				}
			}
		}
	}
	return slices.Concat(definitions, layers)
}

func (l *loader) note(where, format string, args ...any) {
	l.config.Notes = append(l.config.Notes, printable(where+": "+fmt.Sprintf(format, args...)))
}

// delimiter parts koanf's keys. A dot would split a key such as gpt-5.1.
const delimiter = "\x00"

// merge lays the layers over one another: maps merge by key, and lists replace.
func (l *loader) merge() error {
	k := koanf.New(delimiter)
	for _, y := range l.config.layers {
		agents := [][]string{nil, {"loop", "fixer"}}
		for name := range mapAt(y.data, "reviewers") {
			agents = append(agents, []string{"reviewers", name})
		}
		// What an earlier layer said of its model is not true of another.
		for _, key := range agents {
			before := k.String(strings.Join(sub(key, "model"), delimiter))
			if model := at(y.data, sub(key, "model")...); model != nil && before != "" && model != before {
				for _, fact := range []string{"model_aliases", "context_window", "price"} {
					k.Delete(strings.Join(sub(key, fact), delimiter))
				}
			}
		}
		if err := k.Load(confmap.Provider(y.data, ""), nil); err != nil {
			return err
		}
	}
	k.Delete("extends") // It has been followed, and may be a list.
	// The second pass makes empty lists and maps nil, as they are after any later trip through JSON.
	var merged Config
	if err := recode(k.Raw(), &merged); err != nil {
		return err
	}
	return recode(merged, l.config)
}
