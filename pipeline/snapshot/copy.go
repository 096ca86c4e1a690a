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

	"github.com/empanel-dev/empanel/pipeline/internal/bom"
)

const (
	readOnly fs.FileMode = 0o444
	writable fs.FileMode = 0o644
)

// layout is how a copy holds a tree.
type layout struct {
	// marker, with a tree's id after it, says what a slot holds.
	marker string
	perm   fs.FileMode
	// forAgents keeps BaseFolder free, and writes UTF-16 and UTF-32 as UTF-8, which is all that agents' tools read.
	forAgents bool
}

var (
	plainCopy  = layout{marker: "empanel copy 1 ", perm: readOnly}
	agentsCopy = layout{marker: "empanel copy for agents 1 ", perm: readOnly, forAgents: true}
)

// Root returns a read-only copy of the head, in a folder named "repo" that is alone in its parent.
// The copy is made on first use and lasts until Close.
func (s *Snapshot) Root(ctx context.Context) (string, error) {
	return s.hold(&s.plain, "trees", func(slot string) error { return s.store.fill(ctx, slot, s.Head.id, plainCopy) })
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
func (s *store) fill(ctx context.Context, slot, tree string, as layout) error {
	dir, marker := filepath.Join(slot, "repo"), slot+".tree"
	data, _ := os.ReadFile(marker)
	held, reusable := strings.CutPrefix(string(data), as.marker)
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
		complete, err = s.sync(ctx, dir, held, tree, as)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !reusable || err != nil {
		if err := os.RemoveAll(slot); err != nil {
			return err
		}
		complete, err = s.sync(ctx, dir, s.emptyTree, tree, as)
	}
	if err != nil || !complete {
		return err
	}
	return atomic.WriteFile(marker, strings.NewReader(as.marker+tree))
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
func (s *store) sync(ctx context.Context, dir, from, to string, as layout) (complete bool, err error) {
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

	for i := 0; as.forAgents && i < len(changes); i++ {
		changes[i].path = besideBase(changes[i].path)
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
		w := blobWriter{root: root, perm: as.perm, buffer: make([]byte, 32<<10)}
		defer w.leave()
		for _, c := range blobs {
			size, err := readHeader(r)
			if errors.Is(err, errMissing) {
				complete = false
				continue
			} else if err != nil {
				return err
			}
			blob := io.LimitReader(r, size)
			if as.forAgents {
				if blob, err = decodedBlob(r, size); err != nil {
					return err
				}
			}
			if err := w.write(c, blob); err != nil {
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

// decodedBlob gives the next size bytes, decoded if they have a byte order mark. Other files are streamed.
func decodedBlob(r *bufio.Reader, size int64) (io.Reader, error) {
	blob := io.LimitReader(r, size)
	start, err := r.Peek(int(min(size, bom.MaxLen)))
	if err != nil || size > maxFileBytes || !bom.Marked(start) {
		return blob, err
	}
	data, err := io.ReadAll(blob)
	data, _ = bom.Decode(data)
	return bytes.NewReader(data), err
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
