package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/empanel-dev/empanel/configs"
)

// origin says where a file is read from, and so how far it is trusted.
type origin int

const (
	embedded origin = iota
	disk
	repository
)

// file is a config file, a prompt or a recipe. On disk its path is absolute. Elsewhere it is relative
// to the root, with forward slashes.
type file struct {
	origin origin
	path   string
	// pack is set for a file on disk that belongs to one. Its paths may not leave the pack.
	pack *packCopy
}

// String is how messages speak of the file.
func (f file) String() string {
	if f.pack != nil {
		return fmt.Sprintf("%s (in %s at %s)", f.pack.relative(f.path), f.pack.Address, f.pack.Ref)
	}
	return f.path
}

// trusted is false for the repository's files, and for those of the packs that they extend.
func (f file) trusted() bool { return f.origin != repository && (f.pack == nil || f.pack.trusted) }

// beside returns the file that f means by name.
func (f file) beside(name string) (file, error) {
	if f.pack != nil {
		f.path = filepath.Join(filepath.Dir(f.path), name)
		if path.IsAbs(name) || filepath.IsAbs(name) || !inside(f.pack.relative(f.path)) {
			return file{}, fmt.Errorf("%q is %w: move the file in", name, errOutsidePack)
		}
		return f, nil
	}
	if f.origin == disk {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(f.path), name)
		}
		return file{origin: disk, path: name}, nil
	}
	joined := path.Join(path.Dir(f.path), filepath.ToSlash(name))
	if path.IsAbs(name) || filepath.IsAbs(name) || !inside(joined) {
		return file{}, fmt.Errorf("%q is %w: move the file in, or use --config", name, errOutside)
	}
	return file{origin: f.origin, path: joined}, nil
}

// inside reports whether a relative path stays below its folder, and out of git's own.
func inside(name string) bool {
	parts := strings.Split(strings.ToLower(filepath.ToSlash(name)), "/")
	return filepath.IsLocal(name) && !slices.Contains(parts, ".git")
}

var (
	errMissing     = errors.New("there is no such file")
	errOutside     = errors.New("outside the repository, and a repository's config may name only its own files")
	errOutsidePack = errors.New("outside the pack, and shared config may name only its own files")
)

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func (l *loader) read(f file) (string, error) {
	if f.origin == repository {
		l.config.RepoFiles = append(l.config.RepoFiles, f.path)
	}
	var data []byte
	var err error
	switch {
	case f.origin == embedded:
		data, err = configs.FS.ReadFile(f.path)
	case f.pack != nil:
		data, err = readWithin(f.pack.dir, f.pack.relative(f.path), errOutsidePack)
	case f.origin == disk:
		data, err = readFile(os.DirFS(filepath.Dir(f.path)), filepath.Base(f.path))
	case l.Base != nil:
		data, err = l.Base.ReadThrough(f.path)
	default:
		data, err = l.readWorktree(f.path)
	}
	if isMissing(err) {
		return "", errMissing
	}
	if err != nil {
		return "", err
	}
	return decode(data)
}

// resolveWithin follows symbolic links, and returns the path below dir that they lead to. If they lead out of dir,
// or into git's folder, the error wraps outside.
func resolveWithin(dir, name string, outside error) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	target, err := filepath.EvalSymlinks(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	if name, err = filepath.Rel(dir, target); err != nil || !inside(name) {
		return "", fmt.Errorf("a symbolic link leads %w", outside)
	}
	return name, nil
}

// readWithin reads a file that resolveWithin allows.
func readWithin(dir, name string, outside error) ([]byte, error) {
	name, err := resolveWithin(dir, name, outside)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return readFile(root.FS(), filepath.ToSlash(name))
}

// readFile reads no more than it takes to tell that a file is too large.
func readFile(dir fs.FS, name string) ([]byte, error) {
	// Opening a named pipe would wait for good.
	if info, err := fs.Stat(dir, name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, maxFile+1))
}

// export returns a folder that holds the tree. It appears whole or not at all, so runs can share it.
func export(ctx context.Context, tree Source, stateDir string) (string, error) {
	if stateDir == "" || !filepath.IsLocal(tree.ID()) {
		return "", errors.New("there is no state folder to put it in: set EMPANEL_STATE_DIR")
	}
	dir, err := filepath.Abs(filepath.Join(stateDir, "bases", tree.ID()))
	if err != nil || exists(dir) {
		return dir, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	if err := tree.Export(ctx, draft); err != nil {
		return "", err
	}
	if err := os.Rename(draft, dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
