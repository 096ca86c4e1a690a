package snapshot

import (
	"context"
	"io/fs"
	"path"
	"strings"
)

// maxLinks ends a loop of symlinks.
const maxLinks = 16

// Tree is one side of a snapshot. Its methods are safe for concurrent use until the snapshot is closed.
type Tree struct {
	id    string
	store *store
}

// ID is the tree's git object id.
func (t *Tree) ID() string { return t.id }

// ReadFile returns a file's content, or a symlink's target text. The error is fs.ErrNotExist for a
// path that is absent, a folder or a submodule, and [ErrTooLarge] for a file over 16 MiB, or a notebook over 128.
func (t *Tree) ReadFile(path string) ([]byte, error) {
	e, err := t.lookup(path)
	return t.read(path, e, err)
}

func (t *Tree) read(path string, e entry, err error) ([]byte, error) {
	if err == nil && !e.regular() && e.mode != modeSymlink {
		err = fs.ErrNotExist
	}
	var data []byte
	if err == nil {
		data, err = t.store.objects.read(e.id, sizeLimit(path))
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}

// ReadThrough is ReadFile as a disk would do it: it follows symlinks that stay within the tree.
func (t *Tree) ReadThrough(path string) ([]byte, error) {
	e, err := t.follow(path)
	return t.read(path, e, err)
}

// Exists reports whether path is a file, a symlink or a submodule.
func (t *Tree) Exists(path string) bool {
	e, _ := t.lookup(path)
	return e.exists() && e.mode != modeFolder
}

// Export writes a writable copy of the tree to dir. A symlink becomes a file that holds its target text.
func (t *Tree) Export(ctx context.Context, dir string) error {
	_, err := t.store.sync(ctx, dir, t.store.emptyTree, t.id, layout{perm: writable})
	return err
}

// lookup follows no symlink. The root is ".".
func (t *Tree) lookup(path string) (entry, error) {
	e := entry{modeFolder, t.id}
	if path == "." {
		return e, nil
	}
	for name := range strings.SplitSeq(path, "/") {
		if e.mode != modeFolder {
			return entry{}, nil
		}
		entries, err := t.store.objects.folder(e.id)
		if err != nil {
			return entry{}, err
		}
		e = entries[name]
	}
	return e, nil
}

// Submodule returns the folder of the submodule that a file is in, the commit that the tree records for it, and the
// file's path in the submodule. All are "" for any other file. It follows symlinks as ReadThrough does.
func (t *Tree) Submodule(file string) (folder, commit, rest string) {
	if at, e, inner, _ := t.descend(file); len(inner) > 0 {
		return at, e.id, path.Join(inner...)
	}
	return "", "", ""
}

// follow is lookup through symlinks. One that leaves the tree leads to no entry.
func (t *Tree) follow(file string) (entry, error) {
	_, e, rest, err := t.descend(file)
	if len(rest) > 0 {
		return entry{}, nil
	}
	return e, err
}

// descend goes down a path through symlinks, as far as its end or a submodule. It returns where it stopped, the entry
// there, and what is left of the path.
func (t *Tree) descend(file string) (at string, e entry, rest []string, err error) {
	at, rest = ".", strings.Split(file, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		switch e, err = t.lookup(next); {
		case err != nil || !e.exists():
			return "", entry{}, nil, err
		case e.mode == modeSubmodule && len(rest) > 0 && rest[0] != "..":
			return next, e, rest, nil
		case e.mode != modeSymlink:
			at = next
			continue
		}
		target, err := t.store.objects.read(e.id, maxGuidelineBytes)
		if links++; err != nil || links > maxLinks || path.IsAbs(string(target)) {
			return "", entry{}, nil, err
		}
		rest = append(strings.Split(escapePath(string(target)), "/"), rest...)
	}
	return at, e, nil, nil
}
