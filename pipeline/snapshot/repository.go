package snapshot

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

// storeVersion is part of a store's name, so a new layout never meets an old store.
const storeVersion = "1"

// repository is the user's repository, which is only read.
type repository struct {
	git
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

func openRepository(ctx context.Context, dir string) (*repository, error) {
	dir, err := realPath(dir)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%q is not a folder; name a git repository with -C", dir)
	}
	r := &repository{git: userGit(dir), cwd: dir}
	out, err := r.run(ctx, "rev-parse", "--is-bare-repository", "--is-shallow-repository", "--show-object-format",
		"--path-format=absolute", "--git-dir", "--git-common-dir")
	if err != nil {
		if strings.Contains(err.Error(), "not a git repository") {
			return nil, fmt.Errorf("%s is not in a git repository; run git init, or name a repository with -C", dir)
		}
		return nil, err
	}
	facts := strings.Split(out, "\n")
	if len(facts) != 5 {
		return nil, fmt.Errorf("git rev-parse answered %q; use git 2.32 or newer, in a folder with no newline in its path", out)
	}
	r.shallow, r.format = facts[1] == "true", facts[2]
	r.gitDir, r.commonDir = filepath.Clean(facts[3]), filepath.Clean(facts[4])
	r.emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	if r.format == "sha256" {
		r.emptyTree = fmt.Sprintf("%x", sha256.Sum256([]byte("tree 0\x00")))
	}
	r.flags = append(r.flags, "--git-dir="+r.gitDir)
	if facts[0] != "true" {
		r.root = nearestWorktree(dir)
	}
	if r.root != "" {
		r.dir, r.flags = r.root, append(r.flags, "--work-tree="+r.root)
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

// store is our own folder for one repository. Its bare repository borrows the user's objects and
// takes every object that we write.
type store struct {
	git
	home      string
	scratch   string // this snapshot's own, removed on close
	emptyTree string
	lock      *flock.Flock
	objects   *objects
}

func openStore(ctx context.Context, stateDir string, repo *repository) (*store, error) {
	repos := filepath.Join(stateDir, "repos")
	home := filepath.Join(repos, digest(storeVersion, repo.format, repo.commonDir))
	if err := os.MkdirAll(repos, 0o700); err != nil {
		return nil, err
	}
	s := &store{git: storeGit(filepath.Join(home, "git")), home: home, emptyTree: repo.emptyTree, lock: flock.New(home + ".lock")}
	s.objects = &objects{git: s.git, trees: map[string]folder{repo.emptyTree: {}}, idBytes: len(repo.emptyTree) / 2}
	if _, err := s.lock.TryRLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	if err := s.prepare(repo); err != nil {
		_ = s.close()
		return nil, err
	}
	return s, nil
}

// prepare writes whatever is missing. Each step is atomic and gives the same result in every run,
// so runs can race, and a store that a CI cache restored without its empty folders is mended.
func (s *store) prepare(repo *repository) (err error) {
	if err := os.Chtimes(s.lock.Path(), time.Now(), time.Now()); err != nil {
		return err
	}
	for _, dir := range []string{"git/refs", "git/objects/info", "trees", "tmp"} {
		if err := os.MkdirAll(filepath.Join(s.home, dir), 0o700); err != nil {
			return err
		}
	}
	config := "[core]\n\tbare = true\n"
	if repo.format != "sha1" {
		config += "\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = " + repo.format + "\n"
	}
	for name, content := range map[string]string{
		"git/HEAD":                    "ref: refs/heads/none\n",
		"git/config":                  config,
		"git/objects/info/alternates": filepath.ToSlash(repo.commonDir) + "/objects\n",
		// A state folder inside the worktree must not make git status walk our copies.
		"../.gitignore": "*\n",
		"../.ignore":    "!*\n", // or fd and rg would obey that .gitignore inside the copies
	} {
		name = filepath.Join(s.home, name)
		if old, _ := os.ReadFile(name); string(old) != content {
			if err := atomic.WriteFile(name, strings.NewReader(content)); err != nil {
				return err
			}
		}
	}
	s.scratch, err = os.MkdirTemp(filepath.Join(s.home, "tmp"), "")
	return err
}

// objectDir is the setting that makes the user's git write its objects here.
func (s *store) objectDir() string {
	return "GIT_OBJECT_DIRECTORY=" + filepath.Join(s.dir, "objects")
}

func (s *store) close() error {
	s.objects.close()
	defer func() { _ = s.lock.Close() }()
	return os.RemoveAll(s.scratch)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
