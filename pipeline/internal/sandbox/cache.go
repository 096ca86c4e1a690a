package sandbox

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
)

// cargoBuilds is how many trees' Cargo builds are kept.
const cargoBuilds = 4

// findCaches gives the tree its build caches. All trees share Go's, which no code of theirs ever writes to.
// Cargo's is written by the tree's own code, so it is used again only for a tree with the very same files.
func (t *Tree) findCaches() error {
	cache := cmp.Or(toolchain.Real(t.project.Cache), t.scratch.dir)
	t.caches = []layer{
		{from: filepath.Join(t.scratch.dir, "go"), to: toolchain.GoCache},
		{from: filepath.Join(t.scratch.dir, "target"), to: toolchain.CargoTarget},
	}
	if _, err := os.Lstat(t.dir + "/go.mod"); err == nil || t.tools.GoBuild(t.dir, t.project.Paths, false) != "" {
		t.caches[0].from = filepath.Join(cache, "go")
	}
	if t.tools.CargoBuild(t.dir, t.project.Paths) != "" {
		digest, err := stamp(t.dir, t.sandbox.options.Setup)
		if err != nil {
			return err
		}
		t.cargo = filepath.Join(cache, "cargo", digest)
		_ = os.Rename(t.cargo, t.caches[1].from) // Moved, so that no other review has it too. With none, build anew.
	}
	for _, l := range t.caches {
		if err := os.MkdirAll(l.from, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// stamp gives the digest of a tree. It sets the files' times back too, or Cargo would take each for changed.
func stamp(tree, setup string) (string, error) {
	sum, long := sha256.New(), time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	fmt.Fprintf(sum, "%q", setup)
	err := filepath.WalkDir(tree, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path)
		fmt.Fprintf(sum, "%q %v %q", path[len(tree):], info.Mode(), target)
		if target != "" {
			return nil
		}
		if info.Mode().IsRegular() {
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			fmt.Fprintln(sum, info.Size())
			if _, err := io.Copy(sum, file); err != nil {
				return err
			}
		}
		return os.Chtimes(path, long, long)
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// keepCargo puts the Cargo build back for a later review, and drops the oldest. To fail costs only time.
func (t *Tree) keepCargo() {
	if t.cargo == "" {
		return
	}
	dir := filepath.Dir(t.cargo)
	if os.MkdirAll(dir, 0o700) != nil || os.Rename(t.caches[1].from, t.cargo) != nil {
		return
	}
	_ = os.Chtimes(t.cargo, time.Now(), time.Now())
	builds := folders(dir)
	slices.SortFunc(builds, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range builds[min(cargoBuilds, len(builds)):] {
		removeAll(filepath.Join(dir, old.Name()))
	}
}
