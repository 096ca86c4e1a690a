package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

const (
	readOnly fs.FileMode = 0o444
	writable fs.FileMode = 0o644

	// markerPrefix, with a tree's id after it, says what a slot holds.
	markerPrefix = "empanel copy 1 "
)

// Root returns a read-only copy of the head, in a folder named "repo" that is alone in its parent.
// The copy is made on first use and lasts until Close.
func (s *Snapshot) Root(ctx context.Context) (string, error) {
	return s.hold(&s.plain, "trees", func(slot string) error { return s.store.fill(ctx, slot, s.Head.id, nil) })
}

// heldCopy is a slot that a snapshot has locked and filled.
type heldCopy struct {
	root string
	lock *flock.Flock
}

// hold returns the root of held, which on first use is the first free slot in a folder of the store.
func (s *Snapshot) hold(held *heldCopy, folder string, fill func(slot string) error) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", errClosed
	}
	// A slot is kept between runs and held by one at a time, so a run writes only the files that differ.
	for n := 0; held.root == ""; n++ {
		slot := filepath.Join(s.store.home, folder, strconv.Itoa(n))
		if err := os.MkdirAll(filepath.Dir(slot), 0o700); err != nil {
			return "", err
		}
		lock := flock.New(slot + ".lock")
		if free, err := lock.TryLock(); err != nil {
			return "", err
		} else if !free {
			continue
		}
		if err := fill(slot); err != nil {
			_ = lock.Close()
			return "", fmt.Errorf("cannot copy the snapshot to the state folder: %w", err)
		}
		*held = heldCopy{filepath.Join(slot, "repo"), lock}
	}
	return held.root, nil
}

// fill makes slot hold tree. The marker is absent while files change, so a crash leads to a rebuild.
func (s *store) fill(ctx context.Context, slot, tree string, rename func(string) string) error {
	dir, marker := filepath.Join(slot, "repo"), slot+".tree"
	data, _ := os.ReadFile(marker)
	held, reusable := strings.CutPrefix(string(data), markerPrefix)
	if _, err := os.Stat(dir); err != nil || len(held) != len(tree) {
		reusable = false
	}
	if reusable && held == tree {
		return nil
	}
	if err := os.RemoveAll(marker); err != nil {
		return err
	}
	var complete bool
	var err error
	if reusable {
		// This fails if git has since collected the tree that the slot held.
		complete, err = s.sync(ctx, dir, held, tree, readOnly, rename)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !reusable || err != nil {
		if err := os.RemoveAll(slot); err != nil {
			return err
		}
		complete, err = s.sync(ctx, dir, s.emptyTree, tree, readOnly, rename)
	}
	if err != nil || !complete {
		return err
	}
	return atomic.WriteFile(marker, strings.NewReader(markerPrefix+tree))
}

// Checkout returns a folder in which programs can run on the head: the user's worktree if it equals
// the head now, or else a fresh writable copy, which release removes.
func (s *Snapshot) Checkout(ctx context.Context) (dir string, release func(), err error) {
	if s.worktreeIsHead(ctx) {
		return s.Dir, func() {}, nil
	}
	parent, err := os.MkdirTemp(s.store.scratch, "checkout")
	if err != nil {
		return "", nil, err
	}
	dir, release = filepath.Join(parent, "repo"), func() { _ = os.RemoveAll(parent) }
	if err := s.Head.Export(ctx, dir); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

// worktreeIsHead is false when in doubt, since a copy is always right.
func (s *Snapshot) worktreeIsHead(ctx context.Context) bool {
	if s.Dir == "" {
		return false
	}
	tree, _, err := s.workTree(ctx)
	if err == nil && tree == "" {
		tree, err = s.repo.Run(ctx, "rev-parse", "--verify", "HEAD^{tree}")
	}
	return err == nil && tree == s.Head.id
}

// sync turns dir, which holds the tree from, into the tree to. It writes blobs as they are, so no
// filter runs and no symlink is made. It is not complete if a partial clone lacks some of them.
// Unless rename is nil, it says where each path goes.
func (s *store) sync(
	ctx context.Context, dir, from, to string, perm fs.FileMode, rename func(string) string,
) (complete bool, err error) {
	changes, err := s.changes(ctx, from, to, "--no-renames")
	if err != nil {
		return false, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return false, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false, err
	}
	defer func() { _ = root.Close() }()

	for i := 0; rename != nil && i < len(changes); i++ {
		changes[i].path = rename(changes[i].path)
	}
	changes = slices.DeleteFunc(changes, func(c change) bool { return !copyable(c.path) })
	for _, c := range changes {
		if c.before.exists() {
			if err := root.RemoveAll(c.path); err != nil {
				return false, err
			}
			for dir := path.Dir(c.path); dir != "." && root.Remove(dir) == nil; {
				dir = path.Dir(dir)
			}
		}
	}
	var blobs []change
	var ids bytes.Buffer
	for _, c := range changes {
		if c.after.mode == modeSubmodule {
			if err := root.MkdirAll(c.path, 0o755); err != nil {
				return false, err
			}
		} else if c.after.exists() {
			blobs = append(blobs, c)
			ids.WriteString(c.after.id + "\n")
		}
	}
	complete = true
	err = s.Stream(ctx, ids.Bytes(), func(r *bufio.Reader) error {
		w := blobWriter{root: root, perm: perm, buffer: make([]byte, 32<<10)}
		defer w.leave()
		for _, c := range blobs {
			size, err := readHeader(r)
			if errors.Is(err, errMissing) {
				complete = false
				continue
			} else if err != nil {
				return err
			}
			if err := w.write(c, io.LimitReader(r, size)); err != nil {
				return err
			}
			if _, err := r.Discard(1); err != nil {
				return err
			}
		}
		return nil
	}, "cat-file", "--batch", "--buffer")
	return complete, err
}

// copyable refuses names that this system cannot hold, and any that git would take for a repository's own folder.
func copyable(file string) bool {
	if _, err := filepath.Localize(file); err != nil {
		return false
	}
	for name := range strings.SplitSeq(strings.ToLower(file), "/") {
		if strings.TrimRight(name, ". ") == ".git" || name == "git~1" || len(name) > 255 {
			return false
		}
	}
	return true
}

// blobWriter writes files in path order, and keeps the current folder open to save system calls.
type blobWriter struct {
	root   *os.Root
	perm   fs.FileMode
	buffer []byte
	name   string
	dir    *os.Root
}

func (w *blobWriter) write(c change, content io.Reader) (err error) {
	if name := path.Dir(c.path); name != w.name {
		w.leave()
		if err := w.root.MkdirAll(name, 0o755); err != nil {
			return err
		}
		if w.dir, err = w.root.OpenRoot(name); err != nil {
			return err
		}
		w.name = name
	}
	name, perm := path.Base(c.path), w.perm
	if c.after.mode == modeExecutable {
		perm |= 0o111
	}
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := w.dir.OpenFile(name, flags, perm)
	if errors.Is(err, fs.ErrExist) && w.dir.Remove(name) == nil { // such as a name that differs only in case
		file, err = w.dir.OpenFile(name, flags, perm)
	}
	if err != nil {
		return err
	}
	// The wrapper hides ReadFrom, which would allocate a buffer for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, w.buffer)
	return errors.Join(err, file.Close())
}

func (w *blobWriter) leave() {
	if w.dir != nil {
		_ = w.dir.Close()
	}
}
