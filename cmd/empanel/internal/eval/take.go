package eval

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// take freezes the case's change. The snapshot is all that a pipeline learns of the case.
func (c Case) take(ctx context.Context, stateDir string) (snap *snapshot.Snapshot, err error) {
	target := snapshot.Target{Dir: c.beside(c.Repository), StateDir: stateDir, Base: c.Base, Head: c.Head}
	if c.Repository == "" {
		if target.Dir, err = c.build(ctx, stateDir); err != nil {
			return nil, err
		}
	} else if !isRepository(target.Dir) && c.hosted != "" {
		return nil, fmt.Errorf("there is no clone of %s at %s; clone it into a folder as %[1]s, "+
			"and name that folder with --clones", c.hosted, target.Dir)
	} else if !isRepository(target.Dir) {
		return nil, fmt.Errorf("there is no clone at %s; clone the repository there", target.Dir)
	}
	switch {
	case c.Patch != "":
		if target.Patch, err = read(c.beside(c.Patch)); err != nil {
			return nil, err
		}
	case c.Head == "":
		target.Commit = "HEAD"
	}
	if snap, err = snapshot.Take(ctx, target); err != nil {
		return nil, cmp.Or(c.missingCommit(ctx, target.Dir), err)
	}
	if err := cmp.Or(c.fits(snap), c.showsLater(ctx, target, snap)); err != nil {
		return nil, errors.Join(err, snap.Close())
	}
	// The clone knows what came later. A snapshot with no worktree gives programs a copy to run in,
	// and takes no dismissals from the disk.
	snap.Dir, snap.Branch = "", ""
	return snap, nil
}

func (c Case) beside(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(c.file), name)
}

func (c Case) missingCommit(ctx context.Context, dir string) (problems error) {
	for _, side := range [][2]string{{"base", c.Base}, {"head", c.Head}} {
		err := git(ctx, dir, nil, "rev-parse", "--quiet", "--verify", "--end-of-options", side[1]+"^{commit}")
		if exit, ok := errors.AsType[*exec.ExitError](err); side[1] == "" || !ok || exit.ExitCode() != 1 {
			continue
		}
		next := "check the name, or fetch it"
		if c.pull != "" {
			next = fmt.Sprintf("there, run git fetch origin %s, or git fetch origin pull/%s/head", side[1], c.pull)
		}
		problems = errors.Join(problems,
			fmt.Errorf("the %s commit %s is missing from %s; %s", side[0], side[1], dir, next))
	}
	return problems
}

// showsLater refuses a commit from history whose future a reviewer would be handed.
func (c Case) showsLater(ctx context.Context, target snapshot.Target, snap *snapshot.Snapshot) error {
	state, _ := filepath.Abs(target.StateDir)
	state, _ = filepath.EvalSymlinks(state) // The snapshot has made it.
	clone, _ := filepath.EvalSymlinks(target.Dir)
	if rel, err := filepath.Rel(clone, state); c.kind != labelled && err == nil && filepath.IsLocal(rel) {
		return errors.New("the state folder is inside its clone, so git would show reviewers later commits; " +
			"set EMPANEL_STATE_DIR to a folder outside")
	}
	// A clone that lacks the fix is fine.
	if c.fixedBy != "" &&
		git(ctx, clone, nil, "merge-base", "--is-ancestor", "--end-of-options", c.fixedBy, snap.HeadCommit) == nil {
		return fmt.Errorf("its head already holds the fix, %s; give the commit that caused the defect", c.fixedBy)
	}
	return nil
}

// fits refuses a case whose score would mean nothing.
func (c Case) fits(snap *snapshot.Snapshot) error {
	if len(snap.Changed) == 0 {
		return errors.New("its head does not differ from its base; check that they are not swapped")
	}
	if file, err := filepath.EvalSymlinks(c.file); err == nil && snap.Dir != "" {
		if rel, err := filepath.Rel(snap.Dir, file); err == nil && filepath.IsLocal(rel) {
			if rel = filepath.ToSlash(rel); snap.Head.Exists(rel) || snap.Base.Exists(rel) {
				return fmt.Errorf("reviewers could read its answers, as %s is in the commits under review; "+
					"move the file out of the repository", rel)
			}
		}
	}
	if c.pull != "" || c.kind == escaped {
		return nil // The user cannot mend a benchmark's labels, and an escaped defect is not matched by place.
	}
	for _, d := range c.Expected {
		for _, p := range d.places() {
			tree, side := snap.Head, "head"
			if p.Side == "old" {
				tree, side = snap.Base, "base"
			}
			text, err := tree.ReadFile(p.Path)
			if err != nil || p.Line > bytes.Count(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))+1 {
				return fmt.Errorf("it expects a finding at %s:%d, which is not in the %s; correct the path or the line",
					p.Path, p.Line, side)
			}
		}
	}
	return nil
}

// build commits base/, and head/ over it, to a bare repository. The folder is named by its content,
// so it is made once, and its name tells an agent nothing.
func (c Case) build(ctx context.Context, stateDir string) (string, error) {
	var stream bytes.Buffer
	commit := func(folder, message string) {
		fmt.Fprintf(&stream, "commit refs/heads/main\n"+
			"committer empanel <empanel@example.invalid> 1 +0000\ndata %d\n%s\n", len(message), message)
		for _, f := range c.under(folder) {
			name := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(f.Name)
			fmt.Fprintf(&stream, "M 100644 inline \"%s\"\ndata %d\n%s\n", name, len(f.Data), f.Data)
		}
	}
	if commit("base", "Start"); c.Patch == "" {
		commit("head", c.Message)
	}
	parent := filepath.Join(stateDir, "eval")
	dir := filepath.Join(parent, fmt.Sprintf("%.10x", sha256.Sum256(stream.Bytes())))
	if isRepository(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, "draft-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err := git(ctx, draft, nil, "init", "--quiet", "--bare", "--template=", "--initial-branch=main"); err != nil {
		return "", err
	}
	if err := git(ctx, draft, stream.Bytes(), "--git-dir=.", "fast-import", "--quiet"); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !isRepository(dir) { // Another run may have been first.
		return "", err
	}
	return dir, nil
}

// git obeys neither the user's config nor the variables of a hook.
func git(ctx context.Context, dir string, input []byte, args ...string) error {
	_, err := snapshot.Git(ctx, dir, false, input, args...)
	return err
}
