package snapshot

import (
	"context"
	"io/fs"
	"strings"
)

// Tree is one side of a snapshot. Its methods are safe for concurrent use until the snapshot is closed.
type Tree struct {
	id    string
	store *store
}

// ID is the tree's git object id.
func (t *Tree) ID() string { return t.id }

// ReadFile returns a file's content, or a symlink's target text. The error is fs.ErrNotExist for a
// path that is absent, a folder or a submodule, and [ErrTooLarge] for a file over 16 MiB.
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
		data, err = t.store.objects.read(e.id, maxFileBytes)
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
	_, err := t.store.sync(ctx, dir, t.store.emptyTree, t.id, writable)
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
