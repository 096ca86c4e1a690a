package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

// workTree stores the worktree as a tree. It returns "" if that is HEAD's.
func (s *Snapshot) workTree(ctx context.Context) (tree string, withheld []change, err error) {
	st, err := s.status(ctx)
	if err != nil || !st.dirty {
		return "", st.withheld, err
	}
	// The real index knows which absent files a sparse checkout has not deleted.
	g, done, err := s.copyIndex(filepath.Join(s.repo.gitDir, "index"))
	if err != nil {
		return "", nil, err
	}
	defer done()
	// Removals go apart, because --remove refuses a path whose folder has become a symlink.
	if len(st.remove) > 0 {
		if _, err := g.Pipe(ctx, nulList(st.remove), "update-index", "--force-remove", "-z", "--stdin"); err != nil {
			return "", nil, err
		}
	}
	if len(st.update) > 0 {
		_, err := g.Pipe(ctx, nulList(st.update), "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
		if err != nil {
			return "", nil, err
		}
	}
	tree, err = g.Run(ctx, "write-tree", "--missing-ok")
	return tree, st.withheld, err
}

func nulList(names []string) []byte { return []byte(strings.Join(names, "\x00") + "\x00") }

func (s *Snapshot) stagedTree(ctx context.Context) (string, error) {
	index := filepath.Join(s.repo.gitDir, "index")
	// git commit -a gives its hooks another index. One outside this repository is another's.
	if name := os.Getenv("GIT_INDEX_FILE"); name != "" {
		name, err := realPath(name)
		if _, ok := within(s.repo.gitDir, name); ok && err == nil {
			index = name
		}
	}
	g, done, err := s.copyIndex(index)
	if err != nil {
		return "", err
	}
	defer done()
	tree, err := g.Run(ctx, "write-tree", "--missing-ok")
	if err != nil && strings.Contains(err.Error(), "unmerged") {
		return "", errors.New("the index has unresolved conflicts; " +
			"resolve them and git add the files, or leave out --staged")
	}
	return tree, err
}

// copyIndex returns the user's git, set to work on a copy of index and to write objects to the store.
func (s *Snapshot) copyIndex(index string) (g git.Runner, done func(), err error) {
	dir, err := os.MkdirTemp(s.store.scratch, "index")
	if err != nil {
		return g, nil, err
	}
	copied := filepath.Join(dir, "index")
	if err := copyFile(index, copied); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return g, nil, err
	}
	// The copy is thrown away, so git 2.40 and newer need not checksum it.
	g = s.repo.WithEnv("GIT_INDEX_FILE="+copied, s.store.objectDir()).WithConfig("index.skipHash=true")
	return g, func() { _ = os.RemoveAll(dir) }, nil
}

// copyFile keeps the mtime, by which git spots files edited in the instant that an index was written.
func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

var (
	patchHeader = regexp.MustCompile(`(?m)^(diff --git|\+\+\+) .*$`)
	gitHeader   = regexp.MustCompile(`(?m)^diff --git (.*)$`)
)

func (s *Snapshot) patchedTree(ctx context.Context, patch []byte) (string, error) {
	if len(patch) > maxDiffBytes {
		return "", fmt.Errorf("the patch is over %d MiB; split it", maxDiffBytes>>20)
	}
	patch, err := withoutBOM(patch)
	if err != nil {
		return "", err
	}
	header := patchHeader.Find(patch)
	if header == nil {
		return "", errors.New("the patch holds no diff; make one with git diff --no-color, or git format-patch")
	}
	args := []string{"apply", "--cached", "--whitespace=nowarn"}
	if !bytes.HasSuffix(patch, []byte("\n")) {
		patch = slices.Concat(patch, []byte("\n"))
	}
	if bytes.HasSuffix(header, []byte("\r")) {
		// The whole patch was saved with CRLF, so it no longer tells which files have CRLF themselves.
		patch, args = bytes.ReplaceAll(patch, []byte("\r\n"), []byte("\n")), append(args, "--ignore-whitespace")
	}
	if lacksPrefixes(patch) {
		args = append(args, "-p0")
	}
	g := s.store.WithEnv("GIT_INDEX_FILE=" + filepath.Join(s.store.scratch, "patched"))
	if _, err := g.Run(ctx, "read-tree", s.Base.id); err != nil {
		return "", err
	}
	if _, err := g.Pipe(ctx, patch, args...); err != nil {
		return "", fmt.Errorf("the patch does not apply to HEAD; check out the commit that it was made from: %w", err)
	}
	return g.Run(ctx, "write-tree", "--missing-ok")
}

// lacksPrefixes spots a patch made under diff.noprefix, by a header that gives the same name twice.
func lacksPrefixes(patch []byte) bool {
	return slices.ContainsFunc(gitHeader.FindAllSubmatch(patch, -1), func(match [][]byte) bool {
		names, half := match[1], len(match[1])/2
		return half > 0 && bytes.Equal(names[:half], names[half+1:])
	})
}

func withoutBOM(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}
