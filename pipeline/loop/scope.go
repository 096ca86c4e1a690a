package loop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// survey is the work tree as it is now.
type survey struct {
	tree string
	// scope is what a review must cover: the listed files, those of earlier attempts, and whatever
	// has been edited since, listed or not. existing is the part of it that is still to be found.
	scope, existing []string
	digests         map[string]string
	// unlisted holds the changed paths outside the scope.
	unlisted, observations []string
}

// take keeps the base of the first attempt, so that committing a fix does not empty the change.
func (t *turn) take(ctx context.Context, paths []string) (*snapshot.Snapshot, error) {
	own, _ := t.file.own()
	snap, err := snapshot.Take(ctx, snapshot.Target{
		Dir: t.root, StateDir: t.Request.StateDir, Base: cmp.Or(t.state.BaseCommit, t.in.Base),
		Paths: paths, Whole: paths != nil,
		Ignore: slices.Concat(t.Ignore, own, []string{filepath.Join(t.in.ExecutionRoot, ".plan-executor")}),
	})
	// That base is a merge base. A gate's other rules come from the tree that its config does.
	if tip, ok := t.Config.Base.(*snapshot.Tree); ok && err == nil {
		snap.Tip = tip
	}
	return snap, err
}

// reviewed reports whether the work tree is the one that was last reviewed.
func (t *turn) reviewed(ctx context.Context) bool {
	snap, err := t.take(ctx, nil)
	if err != nil {
		return false
	}
	defer snap.Close()
	return snap.Head.ID() == t.state.Tree
}

// checkMeanwhile keeps a clean review from speaking for edits that were made while it ran. Outside
// the scope those are only noted, since a caller's own log may lie in the work tree.
func (t *turn) checkMeanwhile(ctx context.Context) error {
	s := t.state
	now, err := t.survey(ctx)
	if err != nil || now.tree == s.Tree {
		return err
	}
	for _, path := range slices.Concat(slices.Sorted(maps.Keys(now.digests)), slices.Sorted(maps.Keys(s.Digests))) {
		if now.digests[path] != s.Digests[path] && inScope(s.Scope, path) {
			return fmt.Errorf("%s changed while it was under review, so the review is not of this tree; "+
				"run this again, and if that is a log, have git ignore it first", path)
		}
	}
	s.Observations = append(s.Observations, "Files outside the scope changed during the review. "+
		"Those edits were NOT reviewed; run this again to review them.")
	return nil
}

// rebased reports whether the input names a new base. The first one stands however HEAD moves.
func (t *turn) rebased(ctx context.Context) (bool, error) {
	s := t.state
	if s.CurrentAttempt == 0 || t.in.Base == "" || t.in.Base == s.Base {
		return false, nil
	}
	target := snapshot.Target{Dir: t.root, StateDir: t.Request.StateDir, Base: t.in.Base, Head: "HEAD"}
	snap, err := snapshot.Take(ctx, target)
	if err != nil {
		return false, err
	}
	defer snap.Close()
	return snap.BaseCommit != s.BaseCommit, nil
}

func inScope(scope []string, path string) bool {
	covers := func(name string) bool { return name == "." || strings.HasPrefix(path+"/", name+"/") }
	return slices.ContainsFunc(scope, covers)
}

func (t *turn) survey(ctx context.Context) (present survey, err error) {
	s := t.state
	snap, err := t.take(ctx, nil)
	if err != nil {
		return present, err
	}
	defer snap.Close()
	listed, err := t.listed()
	if err != nil {
		return present, err
	}
	present = survey{tree: snap.Head.ID(), scope: slices.Concat(listed, s.Scope), digests: map[string]string{}}
	for _, path := range snap.Changed {
		content, err := snap.Head.ReadFile(path)
		present.digests[path] = store.Digest(content, err == nil)[:16]
		if s.CurrentAttempt > 0 && present.digests[path] != s.Digests[path] {
			present.scope = append(present.scope, path)
		} else if !inScope(present.scope, path) {
			present.unlisted = append(present.unlisted, path)
		}
	}
	present.scope = slices.Compact(slices.Sorted(slices.Values(present.scope)))
	for _, path := range present.scope {
		info, err := os.Stat(filepath.Join(t.root, path))
		switch {
		case snap.Head.Exists(path) || snap.Base.Exists(path) ||
			slices.Contains(snap.Changed, path) || err == nil && info.IsDir():
			present.existing = append(present.existing, path)
		case err == nil:
			present.observations = append(present.observations,
				path+" was not reviewed: git ignores it, or it is the loop's own file.")
		case !slices.Contains(s.Scope, path):
			return present, fmt.Errorf("changed_files names %q, which is in neither the work tree nor the base; "+
				"correct the list", path)
		}
	}
	if len(present.existing) == 0 {
		return present, restartable("none of the files in scope is left to review")
	}
	return present, nil
}

// listed returns changed_files relative to the repository's root.
func (t *turn) listed() (paths []string, err error) {
	for _, name := range t.in.ChangedFiles {
		path := t.in.locate(name)
		if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
			path = filepath.Join(dir, filepath.Base(path))
		}
		if path, err = filepath.Rel(t.root, path); err != nil || !filepath.IsLocal(path) {
			return nil, fmt.Errorf("changed_files names %q, which is outside the repository; correct the list", name)
		}
		paths = append(paths, filepath.ToSlash(path))
	}
	return paths, nil
}
