package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A scratch folder goes when it is removed, when this process dies, or failing both, a day later.
type scratch struct {
	dir     string
	release func()
}

func newScratch(cache string) (*scratch, error) {
	parent := ""
	if cache != "" {
		parent = filepath.Join(cache, "trees")
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return nil, err
		}
		for _, left := range folders(parent) {
			if time.Since(left.ModTime()) > 24*time.Hour {
				removeAll(filepath.Join(parent, left.Name()))
			}
		}
	}
	dir, err := os.MkdirTemp(parent, "empanel-proof-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	return &scratch{dir: dir, release: removeAtDeath(dir)}, nil
}

func (s *scratch) remove() {
	removeAll(s.dir)
	s.release()
}

func folders(dir string) []fs.FileInfo {
	var found []fs.FileInfo
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			found = append(found, info)
		}
	}
	return found
}

// removeAll also removes what a command has made read-only.
func removeAll(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}

// addFiles writes files into the empty folder added, if each could be laid over the tree as a new file.
func addFiles(tree, added string, files map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		local, err := filepath.Localize(path.Clean(name))
		if err != nil || local == "." || strings.HasSuffix(name, "/") || len(name) > 1024 {
			return fmt.Errorf("%q: %w", name, ErrPath)
		}
		for _, dir := range []string{tree, added} {
			if err := vacant(dir, local); err != nil {
				return fmt.Errorf("%q: %w", name, err)
			}
		}
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(files[name], "#!") {
			mode = 0o755
		}
		file := filepath.Join(added, local)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(files[name]), mode); err != nil {
			return err
		}
	}
	return nil
}

// vacant checks that nothing has the name, and that only folders lie on the way to it.
func vacant(dir, name string) error {
	parts := strings.Split(name, string(filepath.Separator))
	if slices.ContainsFunc(parts, func(part string) bool { return len(part) > 255 }) {
		return ErrPath
	}
	for i, part := range parts {
		dir = filepath.Join(dir, part)
		switch info, err := os.Lstat(dir); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err == nil && i == len(parts)-1:
			return ErrExists
		case err != nil || !info.IsDir():
			return ErrPath
		}
	}
	return nil
}

// copyTree copies folders, files and links, with the files' times. It follows no link and replaces nothing.
func copyTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		switch {
		case entry.IsDir():
			return os.MkdirAll(target, 0o755)
		case entry.Type() == fs.ModeSymlink:
			link, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(link, target)
		case entry.Type().IsRegular():
			return copyFile(path, target)
		}
		return nil
	})
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
