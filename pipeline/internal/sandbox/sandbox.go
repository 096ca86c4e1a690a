// Package sandbox runs a command that nobody trusts on a copy of a tree, under bubblewrap or the user's wrapper.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
)

// Options are the user's settings.
type Options struct {
	// Wrap is a command to use in place of bubblewrap. {dir} in a word is the copy's path, and `sh -c COMMAND` is
	// appended.
	Wrap []string
	// Setup is a shell command that runs once in each tree, in the sandbox, before any proof. It has no network.
	Setup string
	// Mounts are more folders to show read-only. A leading ~ is the home folder.
	Mounts []string
	// MemoryMB bounds a run's processes and files together. 0 means 4096.
	MemoryMB int
}

// A Project says where one repository's dependencies and builds are.
type Project struct {
	Worktree string   // the user's checkout, or "": a source of installed dependencies, never shown itself
	Cache    string   // a folder for this repository that outlives the run, or ""
	Hide     []string // never visible, even under a mounted folder
	Paths    []string // the files that the findings are in, which decide what is built ahead
}

// A Run is how a command ended.
type Run struct {
	Exit    int    // -1 if it was stopped
	Output  string // standard output and error: the start and the end, if there is much
	Stopped string // the limit that ended it: time, memory, processes, output or disk; else ""
}

// The errors for a file that a run cannot add. They are the fault of whoever named it.
var (
	ErrExists = errors.New("it is already in the repository, and a proof may only add files")
	ErrPath   = errors.New("a proof's file needs a plain relative path inside the repository, through no link")
)

type limits struct {
	time                 time.Duration
	memory, disk, output int64
	processes            int // with their threads
}

// A Sandbox has been seen to work on this machine.
type Sandbox struct {
	options Options
	limits  limits
	bwrap   bwrap

	mu   sync.Mutex
	sets map[string]*toolchain.Set // by worktree
}

// Find gives a sandbox after one real run in it. The error says what to install or change.
func Find(ctx context.Context, options Options) (*Sandbox, error) {
	if options.MemoryMB < 0 || options.MemoryMB > 1<<30 {
		return nil, fmt.Errorf("the sandbox cannot have %d MB of memory; give a size such as 4096", options.MemoryMB)
	}
	s := &Sandbox{options: options, sets: map[string]*toolchain.Set{}, limits: limits{
		memory: int64(cmp.Or(options.MemoryMB, 4096)) << 20, disk: 2 << 30, output: 64 << 20, processes: 2048,
	}}
	var err error
	if len(options.Wrap) > 0 {
		err = s.tryWrap(ctx)
	} else if s.options.Mounts, err = checkMounts(options.Mounts); err == nil {
		err = s.findBwrap(ctx)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return s, nil
}

func checkMounts(mounts []string) ([]string, error) {
	home, _ := os.UserHomeDir()
	var checked []string
	for _, dir := range mounts {
		if dir == "~" || strings.HasPrefix(dir, "~/") {
			dir = home + dir[1:]
		}
		resolved := toolchain.Real(dir)
		if info, err := os.Stat(resolved); !filepath.IsAbs(dir) || err != nil || !info.IsDir() {
			return nil, fmt.Errorf("the sandbox cannot mount %q: give the absolute path of a folder that exists", dir)
		}
		if dir = filepath.Clean(dir); reserved(dir) || reserved(resolved) || resolved == toolchain.Real(home) {
			return nil, fmt.Errorf("the sandbox never shows all of %s; mount only the folder that the tests need", dir)
		}
		checked = append(checked, dir)
	}
	return checked, nil
}

// String names the sandbox for a person.
func (s *Sandbox) String() string {
	if s.wrapped() {
		return "the wrapper " + filepath.Base(s.options.Wrap[0])
	}
	return s.bwrap.version
}

func (s *Sandbox) wrapped() bool { return len(s.options.Wrap) > 0 }

// Tools tells a model what a command can use. It is the same for every tree of the project.
func (s *Sandbox) Tools(p Project) string {
	text := "The command runs under sh at the root of a copy of the repository, in a container that the user chose. " +
		"Expect the project's usual tools and no network."
	if !s.wrapped() {
		text = "The command runs under sh at the root of a copy of the repository, without .git. There is no network " +
			"but loopback, so nothing can be installed.\n" + s.toolchains(p).String()
	}
	if s.options.Setup != "" {
		text += "\nThe project's set-up command has already run in the copy."
	}
	return text
}

// toolchains looks once. It takes no caller's context, as a search that was cut short would be kept.
func (s *Sandbox) toolchains(p Project) *toolchain.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sets[p.Worktree] == nil {
		s.sets[p.Worktree] = toolchain.Find(context.Background(), p.Worktree)
	}
	return s.sets[p.Worktree]
}
