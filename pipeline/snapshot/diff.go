package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// flatTree holds one side of the files to review, each named by its place in the manifest.
type flatTree struct {
	store *store
	lines bytes.Buffer
	// dir holds the texts that stand in for some files, by the same names.
	dir      string
	standIns []string
}

func (t *flatTree) add(index int, e entry, c content) (err error) {
	switch {
	case !e.exists():
	case e.mode == modeSubmodule:
		fmt.Fprintf(&t.lines, "%s commit %s\t%d\n", modeSubmodule, e.id, index)
	case !c.rewritten():
		fmt.Fprintf(&t.lines, "%s blob %s\t%d\n", modeFile, e.id, index)
	default:
		if t.dir == "" {
			if t.dir, err = os.MkdirTemp(t.store.scratch, "texts"); err != nil {
				return err
			}
		}
		t.standIns = append(t.standIns, strconv.Itoa(index))
		err = os.WriteFile(filepath.Join(t.dir, strconv.Itoa(index)), c.text, writable)
	}
	return err
}

// storeStandIns adds them to the tree, with one git process for all.
func (t *flatTree) storeStandIns(ctx context.Context) error {
	if len(t.standIns) == 0 {
		return nil
	}
	g := t.store.Runner
	g.Dir = t.dir
	names := []byte(strings.Join(t.standIns, "\n"))
	ids, err := g.Pipe(ctx, names, "hash-object", "-w", "--no-filters", "--stdin-paths")
	for i, id := range strings.Fields(ids) {
		fmt.Fprintf(&t.lines, "%s blob %s\t%s\n", modeFile, id, t.standIns[i])
	}
	return err
}

func (t *flatTree) remove() { _ = os.RemoveAll(t.dir) }

// diff fills in the diffs, as git's own bytes, from two flat trees.
// That way git never diffs a skipped file or looks for renames again, and no path needs parsing.
func (s *store) diff(ctx context.Context, before, after *flatTree, files []File) error {
	if err := errors.Join(before.storeStandIns(ctx), after.storeStandIns(ctx)); err != nil {
		return err
	}
	trees := before.lines.String() + "\n" + after.lines.String() + "\n"
	out, err := s.Pipe(ctx, []byte(trees), "mktree", "--batch", "--missing")
	if err != nil {
		return err
	}
	from, to, _ := strings.Cut(out, "\n")
	return s.Stream(ctx, nil, func(r *bufio.Reader) error { return readDiffs(r, files) },
		"diff-tree", "-p", "-U3", "--text", "--no-renames", "--ignore-submodules=none", from, to, "--")
}

// readDiffs can split on headers because every line of content starts with a space, + or -.
func readDiffs(r *bufio.Reader, files []File) error {
	var hunks []byte
	index, total := 0, 0
	flush := func() {
		// A change to or from a submodule has two sections.
		files[index].Diff += string(hunks)
		hunks = hunks[:0]
	}
	for {
		line, err := r.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			flush()
			return nil
		} else if err != nil {
			return err
		}
		if names, ok := bytes.CutPrefix(line, []byte("diff --git a/")); ok {
			flush()
			name, _, _ := strings.Cut(string(names), " ")
			if index, err = strconv.Atoi(name); err != nil || index >= len(files) {
				return fmt.Errorf("git diff-tree gave the unknown header %q", line)
			}
		} else if len(hunks) > 0 || line[0] == '@' {
			hunks = append(hunks, line...)
			if total += len(line); total > maxDiffBytes {
				return fmt.Errorf("the change has more than %d MiB of diff; %s", maxDiffBytes>>20, narrowIt)
			}
		}
	}
}
