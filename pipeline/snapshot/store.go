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

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

// storeVersion is part of a store's name, so a new layout never meets an old store.
const storeVersion = "1"

// store is our own folder for one repository. Its bare repository borrows the user's objects and
// takes every object that we write.
type store struct {
	git.Runner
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
	dir := filepath.Join(home, "git")
	g := git.Isolated(dir).WithFlags("--git-dir=" + dir)
	s := &store{Runner: g, home: home, emptyTree: repo.emptyTree, lock: flock.New(home + ".lock")}
	s.objects = &objects{git: g, trees: map[string]folder{repo.emptyTree: {}}, idBytes: len(repo.emptyTree) / 2}
	if _, err := s.lock.TryRLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	if err := s.prepare(repo); err != nil {
		_ = s.close()
		return nil, err
	}
	return s, nil
}

func (s *store) prepare(repo *repository) error {
	err := ensure(s.lock, s.home, []string{"git/refs", "git/objects/info", "trees", "tmp"}, map[string]string{
		"git/HEAD":                    bareHead,
		"git/config":                  bareConfig(repo.format),
		"git/objects/info/alternates": filepath.ToSlash(repo.commonDir) + "/objects\n",
		// A state folder inside the worktree must not make git status walk our copies.
		"../.gitignore": "*\n",
		"../.ignore":    "!*\n", // or fd and rg would obey that .gitignore inside the copies
	})
	if err == nil {
		s.scratch, err = os.MkdirTemp(filepath.Join(s.home, "tmp"), "")
	}
	return err
}

const bareHead = "ref: refs/heads/none\n"

func bareConfig(format string) string {
	config := "[core]\n\tbare = true\n"
	if format != "sha1" {
		config += "\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = " + format + "\n"
	}
	return config
}

// ensure marks home as used, and writes whatever of it is missing. Each step is atomic and gives the
// same result in every run, so runs can race, and what a CI cache restored without its empty folders is mended.
func ensure(lock *flock.Flock, home string, folders []string, files map[string]string) error {
	if err := os.Chtimes(lock.Path(), time.Now(), time.Now()); err != nil {
		return err
	}
	for _, dir := range folders {
		if err := os.MkdirAll(filepath.Join(home, dir), 0o700); err != nil {
			return err
		}
	}
	for name, content := range files {
		name = filepath.Join(home, name)
		if old, _ := os.ReadFile(name); string(old) != content {
			if err := atomic.WriteFile(name, strings.NewReader(content)); err != nil {
				return err
			}
		}
	}
	return nil
}

// objectDir is the setting that makes the user's git write its objects here.
func (s *store) objectDir() string {
	return "GIT_OBJECT_DIRECTORY=" + filepath.Join(s.Dir, "objects")
}

func (s *store) close() error {
	s.objects.close()
	defer func() { _ = s.lock.Close() }()
	return os.RemoveAll(s.scratch)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
