package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/empanel-dev/empanel/sdk"
)

const narrowIt = "check that --base is right, name the paths to review, or exclude some in the config"

// Rules holds globs, as a config has them. Exclude skips files. Include brings back generated,
// vendored and lock files, unless they are excluded.
type Rules struct {
	Exclude, Include []string
	// Gate takes no file's word for itself. A new file is skipped for its name only if the snapshot's Tip has its
	// like, and never for its header. Code that cannot be read is [ErrUnreadable].
	Gate bool
}

// File is a changed file. Its Diff is valid UTF-8, and empty if it is skipped.
type File struct {
	sdk.File
	// Skip is the reason why the file is not reviewed, or "".
	Skip string
	// Doubted is a reason to skip the file that a gate did not take, or "".
	Doubted string
	// Remark says what the diff cannot show, such as a change of encoding, or is "".
	Remark string
}

// Files returns every file of the change, sorted by path.
func (s *Snapshot) Files(ctx context.Context, rules Rules) ([]File, error) {
	for _, glob := range slices.Concat(rules.Exclude, rules.Include) {
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("%q is not a valid glob; close its brackets, or escape them with a backslash", glob)
		}
	}
	judge := s.judge(rules)
	files := make([]File, len(s.manifest))
	var before, after bytes.Buffer
	var hidden []string
	count := 0
	for i, c := range s.manifest {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		v, err := judge.decide(c)
		if err != nil {
			return nil, fmt.Errorf("cannot read %q: %w", c.path, err)
		}
		files[i].File = sdk.File{Path: c.path, OldPath: c.oldPath, Change: c.kind, Type: c.fileType()}
		if v.hidden {
			hidden = append(hidden, c.hiddenAs(v.skip))
		}
		if files[i].Skip = v.skip; v.skip != "" {
			continue
		}
		if count++; count > maxFiles {
			return nil, fmt.Errorf("the change has more than %d files to review; %s", maxFiles, narrowIt)
		}
		files[i].Doubted, files[i].Remark = v.after.doubted, encodingRemark(v.before.content, v.after.content)
		from, fromErr := s.store.decoded(ctx, c.before, v.before.content)
		to, toErr := s.store.decoded(ctx, c.after, v.after.content)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return nil, fmt.Errorf("cannot decode %q: %w", c.path, err)
		}
		if !v.whole {
			addEntry(&before, i, from)
		}
		addEntry(&after, i, to)
	}
	if len(hidden) > 0 {
		return nil, unreadable(hidden)
	}
	if count == 0 {
		return files, nil
	}
	if err := s.store.diff(ctx, before.String(), after.String(), files); err != nil {
		return nil, err
	}
	return files, nil
}

func (c change) fileType() string {
	switch cmp.Or(c.after.mode, c.before.mode) {
	case modeSymlink:
		return "symlink"
	case modeSubmodule:
		return "submodule"
	}
	return "file"
}

// addEntry writes a line for mktree that names e by its place in the manifest.
func addEntry(tree *bytes.Buffer, index int, e entry) {
	if e.mode == modeSubmodule {
		fmt.Fprintf(tree, "%s commit %s\t%d\n", modeSubmodule, e.id, index)
	} else if e.exists() {
		fmt.Fprintf(tree, "%s blob %s\t%d\n", modeFile, e.id, index)
	}
}

// diff fills in the diffs from two flat trees that hold only the files to review, named by number.
// That way git never diffs a skipped file or looks for renames again, and no path needs parsing.
func (s *store) diff(ctx context.Context, before, after string, files []File) error {
	out, err := s.Pipe(ctx, []byte(before+"\n"+after+"\n"), "mktree", "--batch", "--missing")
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
		files[index].Diff += text(hunks)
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
