package snapshot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

// repository is the user's repository, which is only read.
type repository struct {
	git.Runner
	cwd       string // the folder that the user named
	root      string // "" if bare
	gitDir    string
	commonDir string
	format    string
	emptyTree string
	shallow   bool
}

// TopLevel returns the root of the worktree that holds dir, or "" in a bare repository.
func TopLevel(ctx context.Context, dir string) (string, error) {
	repo, err := openRepository(ctx, dir)
	if err != nil {
		return "", err
	}
	return repo.root, nil
}

// Git runs one git command in dir, which "" makes the current folder, and returns its output without the last newline.
// It never asks at the terminal, and ignores the variables by which a calling hook names its repository. With
// userConfig it obeys the user's git config but runs no hooks; without, it obeys only the repository's own.
// If git ran and failed, the error has its words and wraps an *exec.ExitError.
func Git(ctx context.Context, dir string, userConfig bool, input []byte, args ...string) (string, error) {
	if userConfig {
		return git.User(dir).Pipe(ctx, input, args...)
	}
	return git.Isolated(dir).Pipe(ctx, input, args...)
}

func openRepository(ctx context.Context, dir string) (*repository, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%q is not a folder; name a git repository with -C", dir)
	}
	r := &repository{Runner: git.User(dir), cwd: dir}
	out, err := r.Run(ctx, "rev-parse", "--is-bare-repository", "--is-shallow-repository", "--show-object-format",
		"--path-format=absolute", "--git-dir", "--git-common-dir")
	if err != nil {
		if strings.Contains(err.Error(), "not a git repository") {
			return nil, fmt.Errorf("%s is not in a git repository; run git init, or name a repository with -C", dir)
		}
		return nil, err
	}
	facts := strings.Split(out, "\n")
	if len(facts) != 5 {
		return nil, fmt.Errorf("git rev-parse answered %q; "+
			"use git 2.32 or newer, in a folder with no newline in its path", out)
	}
	r.shallow, r.format = facts[1] == "true", facts[2]
	r.gitDir, r.commonDir = filepath.Clean(facts[3]), filepath.Clean(facts[4])
	r.emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	if r.format == "sha256" {
		r.emptyTree = fmt.Sprintf("%x", sha256.Sum256([]byte("tree 0\x00")))
	}
	r.Runner = r.WithFlags("--git-dir=" + r.gitDir)
	if facts[0] != "true" {
		r.root = nearestWorktree(dir)
	}
	if r.root != "" {
		r.Dir = r.root
		r.Runner = r.WithFlags("--work-tree=" + r.root)
	}
	return r, nil
}

// nearestWorktree does not ask git, because a shared core.worktree makes git name a sibling checkout.
func nearestWorktree(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(filepath.Join(dir, ".git")); err == nil && !info.IsDir() {
			return dir
		}
		if _, err := os.Lstat(filepath.Join(dir, ".git", "HEAD")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// realPath makes name absolute and resolves the symlinks in as much of it as exists.
func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved, nil
	}
	if name == filepath.Dir(name) {
		return name, nil
	}
	parent, err := realPath(filepath.Dir(name))
	return filepath.Join(parent, filepath.Base(name)), err
}

// within returns name as a slash path below dir, or "." for dir itself.
func within(dir, name string) (string, bool) {
	rel, err := filepath.Rel(dir, name)
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}
