package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
)

// A Tree is a prepared tree, which no run changes.
type Tree struct {
	sandbox *Sandbox
	project Project
	scratch *scratch
	dir     string

	// The rest is for bubblewrap alone.
	tools  *toolchain.Set
	view   view
	env    []string
	caches []layer
	cargo  string // where this tree's Cargo build is kept between runs
	race   sync.Mutex
	raced  bool
}

// A layer is a folder of the host that a job may write to. Unless it is kept, what is written is thrown away.
type layer struct {
	from, to string
	added    string // files to lay over it, or ""
	keep     bool
}

// A job is one command in the sandbox.
type job struct {
	command string
	env     []string
	view    view
	layers  []layer
	limits  limits
}

// Prepare has export write a tree's files, runs the set-up command there, and builds what the paths need.
// A build that fails is no error, since the tree may not have those packages.
func (s *Sandbox) Prepare(ctx context.Context, p Project, export func(dir string) error) (*Tree, error) {
	scratch, err := newScratch(p.Cache)
	if err != nil {
		return nil, fmt.Errorf("make a folder for the sandbox: %w", err)
	}
	t := &Tree{sandbox: s, project: p, scratch: scratch, dir: filepath.Join(scratch.dir, "tree")}
	if err := t.prepare(ctx, export); err != nil {
		scratch.remove()
		return nil, err
	}
	return t, nil
}

func (t *Tree) prepare(ctx context.Context, export func(dir string) error) error {
	s := t.sandbox
	if err := os.Mkdir(t.dir, 0o755); err != nil {
		return err
	}
	if err := export(t.dir); err != nil {
		return err
	}
	if s.wrapped() {
		return t.setup(ctx)
	}
	t.tools = s.toolchains(t.project)
	if err := t.findCaches(); err != nil {
		return fmt.Errorf("make the sandbox's build cache: %w", err)
	}
	if err := t.tools.Furnish(t.dir); err != nil {
		return fmt.Errorf("link the installed dependencies into the sandbox: %w", err)
	}
	var err error
	if t.view, err = t.plan(); err != nil {
		return fmt.Errorf("lay out the sandbox: %w", err)
	}
	t.env = t.tools.Env(t.dir, t.project.Paths)
	if err := t.setup(ctx); err != nil {
		return err
	}
	if err := t.buildGo(ctx, false); err != nil {
		return err
	}
	return t.build(ctx, t.tools.CargoBuild(t.dir, t.project.Paths), toolchain.Repo, toolchain.CargoTarget)
}

func (t *Tree) setup(ctx context.Context) error {
	command := t.sandbox.options.Setup
	if command == "" {
		return nil
	}
	run, err := t.sandbox.run(ctx, t.ahead(command, toolchain.Repo, toolchain.CargoTarget))
	output := strings.TrimSpace(strings.ToValidUTF8(run.Output[max(0, len(run.Output)-4096):], ""))
	switch {
	case err != nil:
		return err
	case run.Stopped != "":
		return fmt.Errorf("the set-up command reached the sandbox's limit on %s; have it do less:\n%s",
			run.Stopped, output)
	case run.Exit != 0:
		return fmt.Errorf("the set-up command exited with %d; the sandbox has no network, so fetch dependencies "+
			"before the review:\n%s", run.Exit, output)
	}
	return nil
}

func (t *Tree) buildGo(ctx context.Context, race bool) error {
	return t.build(ctx, t.tools.GoBuild(t.dir, t.project.Paths, race), toolchain.GoCache)
}

func (t *Tree) build(ctx context.Context, command string, keep ...string) error {
	if command == "" {
		return nil
	}
	_, err := t.sandbox.run(ctx, t.ahead(command, keep...))
	return err
}

// ahead makes a job that runs before the proofs, with generous limits, and whose writes to some layers are kept.
func (t *Tree) ahead(command string, keep ...string) job {
	j := t.job(command, 20*time.Minute)
	j.limits.memory, j.limits.disk = max(j.limits.memory, 8<<30), 4*j.limits.disk
	for i, l := range j.layers {
		j.layers[i].keep = slices.Contains(keep, l.to)
	}
	return j
}

func (t *Tree) job(command string, limit time.Duration) job {
	j := job{command: command, env: t.env, view: t.view, limits: t.sandbox.limits}
	j.layers = append([]layer{{from: t.dir, to: toolchain.Repo}}, t.caches...)
	j.limits.time = limit
	return j
}

// Tools tells a model what a command can use.
func (t *Tree) Tools() string { return t.sandbox.Tools(t.project) }

// Run adds the files to a fresh copy of the tree and runs the shell command at its root. It is safe for concurrent
// use. The error is ErrExists, ErrPath, the context's or the sandbox's own, and never the command's.
func (t *Tree) Run(ctx context.Context, files map[string]string, command string, limit time.Duration) (Run, error) {
	if strings.Contains(command, "\x00") || len(command) > 100<<10 {
		return Run{Exit: 126, Output: "sh: a command can hold no NUL, and at most 100 KiB\n"}, nil
	}
	added, err := os.MkdirTemp(t.scratch.dir, "run-")
	if err != nil {
		return Run{}, fmt.Errorf("make a folder for the proof: %w", err)
	}
	defer removeAll(added)
	if err := addFiles(t.dir, added, files); err != nil {
		return Run{}, err
	}
	if t.tools != nil && strings.Contains(command, "-race") {
		if err := t.buildRace(ctx); err != nil {
			return Run{}, err
		}
	}
	j := t.job(command, limit)
	j.layers[0].added = added
	return t.sandbox.run(ctx, j)
}

// buildRace builds for Go's race detector, which doubles a cold build and so waits until a proof asks for it.
func (t *Tree) buildRace(ctx context.Context) (err error) {
	t.race.Lock()
	defer t.race.Unlock()
	if !t.raced {
		err = t.buildGo(ctx, true)
		t.raced = err == nil
	}
	return err
}

// Close removes the tree. No run may be under way.
func (t *Tree) Close() {
	t.keepCargo()
	t.scratch.remove()
}

func (s *Sandbox) run(ctx context.Context, j job) (Run, error) {
	if s.wrapped() {
		return s.runWrapped(ctx, j)
	}
	return s.bwrap.run(ctx, j)
}
