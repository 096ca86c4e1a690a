package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/suggestion"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// The way back from a saved run to the code that it reviewed.

// retake takes the run's change again: from its recorded commits, or else from its base to the work
// tree as it is now. The caller must call done.
func (a *app) retake(ctx context.Context, run *pipeline.Result, recorded bool,
	whole ...string) (snap *snapshot.Snapshot, done func(), err error) {
	change := run.Change
	target := snapshot.Target{Dir: change.Dir, StateDir: a.stateDir, Base: change.BaseCommit,
		Paths: whole, Existing: len(whole) > 0}
	if recorded && change.BaseCommit == "" {
		target.Commit = change.HeadCommit
	} else if recorded {
		target.Head = change.HeadCommit
	}
	if snap, err = snapshot.Take(ctx, target); err == nil {
		return snap, func() { _ = snap.Close() }, nil
	}
	// A pull request's commits may never have been in the checkout.
	if mirror := snapshot.Fetched(ctx, a.stateDir, change.HeadCommit); mirror != nil {
		target.Dir, target.Head = mirror.Dir, change.HeadCommit
		if snap, err = snapshot.Take(ctx, target); err == nil {
			return snap, func() { _, _ = snap.Close(), mirror.Close() }, nil
		}
		_ = mirror.Close()
	}
	return nil, nil, fmt.Errorf("the code that run %s reviewed can no longer be read; "+
		"run `empanel review` again: %w", run.RunID, err)
}

// ofWorkTree reports whether the run was of the work tree, and that is still on the same line of work.
func ofWorkTree(ctx context.Context, change pipeline.Change) bool {
	if change.HeadCommit == "" {
		return true
	}
	_, err := snapshot.Git(ctx, change.Dir, true, nil, "merge-base", "--is-ancestor", change.HeadCommit, "HEAD")
	return err == nil && strings.HasPrefix(change.Description, "work ")
}

// fileOf returns the run's account of the path, which is empty if it has none.
func fileOf(run *pipeline.Result, path string) pipeline.File {
	if i := slices.IndexFunc(run.Files, func(f pipeline.File) bool { return f.Path == path }); i >= 0 {
		return run.Files[i]
	}
	return pipeline.File{}
}

// reviewedText returns the finding's file as the run saw it, as far as that is known. The excerpt
// would not do: it is cut short, and shows no twin of the lines elsewhere in the file.
func (a *app) reviewedText(ctx context.Context, run *pipeline.Result, f pipeline.Finding) string {
	change, file := run.Change, fileOf(run, f.Path)
	read := func(commit, path string) string {
		if commit == "" {
			return ""
		}
		text, err := snapshot.Git(ctx, change.Dir, true, nil, "cat-file", "blob", commit+":"+path)
		if err != nil {
			return ""
		}
		return text + "\n"
	}
	text := read(change.HeadCommit, f.Path)
	if text == "" {
		if file.Change != "added" && file.Change != "unchanged" {
			text = read(change.BaseCommit, cmp.Or(file.OldPath, f.Path))
		}
		text = suggestion.Rebuild(text, pipeline.LoadDiffs(a.stateDir, run)[f.Path], f)
	}
	if !suggestion.Hidden(f, text) {
		return text
	}
	snap, done, err := a.retake(ctx, run, change.HeadCommit != "")
	if err != nil {
		return text
	}
	defer done()
	if snap.ID != change.Snapshot {
		return text
	}
	data, _ := snap.Head.ReadFile(f.Path)
	return string(data)
}
