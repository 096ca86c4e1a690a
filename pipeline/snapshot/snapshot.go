// Package snapshot freezes a git change: its base and head trees, the changed files with their
// diffs, and a read-only copy of the head. It never writes to the user's repository.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
)

// The limits are listed in docs/changes.md.
const (
	maxFiles          = 10_000
	maxMoved          = 50_000
	maxUncommitted    = 50_000
	maxDiffBytes      = 64 << 20
	maxFileBytes      = 16 << 20
	maxNotebookBytes  = 128 << 20
	maxGuidelineBytes = 1 << 20
	maxMessages       = 50
	maxMessageBytes   = 4000
)

var errClosed = errors.New("the snapshot is closed")

// Target says which change to take. With only Dir and StateDir, it is the work since the default
// branch, uncommitted and untracked files included.
type Target struct {
	// Dir is any folder of the repository. StateDir holds all that a snapshot writes.
	Dir, StateDir string
	// Base, Head, Commit and Staged are the flags of the same names.
	Base, Head, Commit string
	Staged             bool
	// Patch, unless nil, is laid over HEAD.
	Patch []byte
	// Paths narrows the change to these files and folders, relative to Dir or absolute.
	Paths []string
	// Whole lists a file that is named in Paths and does not differ from the base as "unchanged",
	// with all its text as added lines.
	Whole bool
	// Existing takes the code under Paths as it stands in the head, in place of the change to it: every
	// file there is listed as Whole would list it, whether or not it differs from the base.
	Existing bool
	// Ignore holds absolute paths of untracked files or folders to leave out. StateDir always is.
	Ignore []string
}

func (t Target) check() error {
	var chosen []string
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"--base", t.Base != ""}, {"--head", t.Head != "" && t.Base == ""},
		{"--commit", t.Commit != ""}, {"--staged", t.Staged}, {"--patch", t.Patch != nil},
	} {
		if flag.set {
			chosen = append(chosen, flag.name)
		}
	}
	if len(chosen) > 1 {
		return fmt.Errorf("%s and %s name different changes; use one of them", chosen[0], chosen[1])
	}
	if t.Existing && len(t.Paths) == 0 {
		return errors.New("--whole needs the files or folders to review; name . for all under this folder")
	}
	if t.StateDir == "" {
		return errors.New("no state folder was given; set EMPANEL_STATE_DIR")
	}
	return nil
}

// Snapshot is a change that stays the same while the user goes on editing. It must be closed.
type Snapshot struct {
	// ID is a hash of both trees, without the file of dismissals.
	ID string
	// Dir is the worktree's root, or "" for a bare repository.
	Dir string
	// Branch is the name of the branch under review, without its remote, or "" if there is none.
	Branch string
	// Description says in words what was taken.
	Description string
	// BaseCommit is "" if the base is the empty tree. HeadCommit is "" unless the head is exactly a commit.
	BaseCommit, HeadCommit string
	// During a merge or the like, Base also holds what the other side brings in.
	Base, Head *Tree
	// Tip is where a gate's rules come from: the tip of the target branch, or Base if the change has no target.
	Tip *Tree
	// Messages holds the newest commit messages of the range, oldest first.
	Messages []string
	// Changed holds every changed path, old names too, whatever Target.Paths says. It is sorted.
	Changed []string
	// Partial says that it was chosen as a part of the branch's work: some paths, or what is staged.
	Partial bool

	repo     *repository
	store    *store
	ignore   []string // relative to Dir
	manifest []change
	whole    []change // the manifest before Target.Paths narrowed it

	tipCommit  string // "" if the change has no target
	notForGate error  // why a gate cannot judge this change, if it cannot

	mu            sync.Mutex
	plain, agents heldCopy
	closed        bool
}

// Take resolves the target and lists the changed files. It makes no diff and no copy.
func Take(ctx context.Context, target Target) (*Snapshot, error) {
	if err := target.check(); err != nil {
		return nil, err
	}
	repo, err := openRepository(ctx, target.Dir)
	if err != nil {
		return nil, err
	}
	stateDir, err := realPath(target.StateDir)
	if err != nil {
		return nil, err
	}
	store, err := openStore(ctx, stateDir, repo)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state folder: %w; set EMPANEL_STATE_DIR to a writable folder", err)
	}
	repo.Runner = repo.WithConfig("lfs.storage=" + filepath.Join(store.home, "lfs"))
	s := &Snapshot{Dir: repo.root, Partial: target.Staged || len(target.Paths) > 0, repo: repo, store: store}
	if err := s.take(ctx, target); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) take(ctx context.Context, target Target) error {
	for _, name := range slices.Concat(target.Ignore, []string{target.StateDir}) {
		name, err := realPath(name)
		if err != nil {
			return err
		}
		if rel, ok := within(s.Dir, name); ok && rel != "." {
			s.ignore = append(s.ignore, rel)
		}
	}
	var naming sync.WaitGroup
	defer naming.Wait()
	if target.Commit == "" {
		naming.Go(func() { s.Branch = s.repo.branch(ctx, cmp.Or(target.Head, "HEAD")) })
	}
	withheld, err := s.resolve(ctx, target)
	if err != nil {
		return err
	}
	s.Tip = cmp.Or(s.Tip, s.Base) // It stays, so the other side of a merge has no say in a gate's rules.
	if target.Commit == "" && target.Head == "" && target.Patch == nil && !target.Existing {
		if err := s.leaveOutOtherSide(ctx, target.Staged); err != nil {
			return err
		}
	}
	if err := s.list(ctx, withheld); err != nil {
		return err
	}
	if err := s.identify(); err != nil {
		return err
	}
	if target.Existing {
		return s.listExisting(ctx, target.Paths)
	}
	return s.narrow(target.Paths, target.Whole)
}

// CacheDir names a folder for this repository's builds. It outlives the snapshot, and is pruned with
// the rest of the state folder. It may not exist yet.
func (s *Snapshot) CacheDir() string { return filepath.Join(s.store.home, "builds") }

// Close frees the copies and ends the snapshot's git process. It may be called more than once.
func (s *Snapshot) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var err error
	for _, held := range []heldCopy{s.plain, s.agents} {
		if held.lock != nil {
			err = errors.Join(err, held.lock.Close())
		}
	}
	return errors.Join(err, s.store.close())
}
