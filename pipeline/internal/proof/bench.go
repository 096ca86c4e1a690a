// Package proof runs a reproduction on the head and on the base, and says what that showed.
package proof

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/sandbox"
	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// running bounds the builds and runs of this process, so that one does not use up another's time.
var running = semaphore.NewWeighted(int64(max(1, runtime.NumCPU()/2)))

// Bench holds the two trees of a snapshot, each built when it is first needed. Close it.
type Bench struct {
	Sandbox  *sandbox.Sandbox
	Snapshot *snapshot.Snapshot
	Project  sandbox.Project
	Limit    time.Duration
	Secrets  redact.Secrets
	// Without names files that are left out of the head, so that a proof's own can take their place.
	Without []string

	head, base side
}

type side struct {
	mu   sync.Mutex
	tree *sandbox.Tree
}

// Build gets both trees ready. A run does so itself if it must.
func (b *Bench) Build(ctx context.Context) error {
	if _, err := b.tree(ctx, &b.head); err != nil {
		return err
	}
	_, err := b.tree(ctx, &b.base)
	return err
}

func (b *Bench) tree(ctx context.Context, s *side) (_ *sandbox.Tree, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree != nil {
		return s.tree, nil
	}
	if err := running.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer running.Release(1)
	name, export := "head", func(dir string) error { return b.exportHead(ctx, dir) }
	if s == &b.base {
		name, export = "base", func(dir string) error { return b.Snapshot.Base.Export(ctx, dir) }
	}
	if s.tree, err = b.Sandbox.Prepare(ctx, b.Project, export); err != nil {
		return nil, fmt.Errorf("the %s could not be set up in the sandbox: %w", name, err)
	}
	return s.tree, nil
}

func (b *Bench) exportHead(ctx context.Context, dir string) error {
	if err := b.Snapshot.Head.Export(ctx, dir); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, path := range b.Without {
		_ = root.Remove(path) // If it stays, the run refuses to replace it.
	}
	return nil
}

// run is how a command ended.
type run struct {
	sandbox.Run
	// edited names a file of the project that it wrote to or removed, if there is one.
	edited string
}

// watched runs a command, and then lists the files that it wrote or removed. The pause is for coarse file times.
const watched = `stamp=$(mktemp); had=$(find . -xdev ! -type d 2>/dev/null); sleep 0.02
sh -c %s; code=$?; printf %%s %s
{ printf '%%s\n' "$had" | while IFS= read -r f; do
  [ -e "$stamp" ] && { [ -e "$f" ] || [ -L "$f" ]; } || printf '%%s\n' "$f"
done
find . -xdev ! -type d -cnewer "$stamp"; } 2>/dev/null | head -c 200000; rm -f "$stamp"; exit $code`

func (b *Bench) run(ctx context.Context, s *side, p finding.Proof) (r run, _ error) {
	tree, err := b.tree(ctx, s)
	if err != nil {
		return r, err
	}
	if err := running.Acquire(ctx, 1); err != nil {
		return r, err
	}
	defer running.Release(1)
	mark := rand.Text()
	r.Run, err = tree.Run(ctx, p.Files, fmt.Sprintf(watched, toolchain.Quote(p.Command), mark), b.Limit)
	output, written, _ := strings.Cut(r.Output, mark)
	r.Output = b.Secrets.Mask(output)
	for name := range strings.Lines(written) {
		if name = path.Clean(strings.TrimSuffix(name, "\n")); b.owns(name) {
			r.edited = name
			break
		}
	}
	return r, err
}

// owns reports whether a file is the project's, in either tree.
func (b *Bench) owns(name string) bool {
	return b.Snapshot.Head.Exists(name) || b.Snapshot.Base.Exists(name)
}

// Close removes the trees.
func (b *Bench) Close() {
	for _, s := range []*side{&b.head, &b.base} {
		s.mu.Lock()
		if s.tree != nil {
			s.tree.Close()
			s.tree = nil
		}
		s.mu.Unlock()
	}
}
