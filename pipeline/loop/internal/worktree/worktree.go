// Package worktree carries edits from a scratch copy into the user's work tree, and back out.
//
// An edit holds a file's content before and after, and is made only to a file that still has the
// first. So nothing of the user's is overwritten, and making an edit twice is harmless.
package worktree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

const maxFile = 16 << 20

// File is a regular file. One that does not exist is nil.
type File struct {
	Data []byte      `json:"data"`
	Mode fs.FileMode `json:"mode"`
}

func same(a, b *File) bool {
	if a == nil || b == nil {
		return a == b
	}
	return bytes.Equal(a.Data, b.Data)
}

// Edit changes, makes or removes one file.
type Edit struct {
	Path   string `json:"path"`
	Before *File  `json:"before"`
	After  *File  `json:"after"`
}

// check refuses a name that is not plainly a file of this work tree.
func check(root *os.Root, name string) error {
	if _, err := filepath.Localize(name); err != nil || name == "." {
		return errors.New("it is not a path inside the repository")
	}
	var at string
	for part := range strings.SplitSeq(name, "/") {
		if folded := strings.ToLower(part); strings.TrimRight(folded, ". ") == ".git" || folded == "git~1" {
			return errors.New("it is git's own")
		}
		at = path.Join(at, part)
		info, err := root.Lstat(at)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case at == name && !info.Mode().IsRegular() || at != name && !info.IsDir():
			return fmt.Errorf("%s is a symlink, or otherwise no plain file or folder", at)
		case at != name:
			if _, err := root.Lstat(at + "/.git"); err == nil {
				return fmt.Errorf("%s is another repository", at)
			}
		}
	}
	return nil
}

func read(root *os.Root, name string) (*File, error) {
	if err := check(root, name); err != nil {
		return nil, err
	}
	file, err := root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFile {
		return nil, fmt.Errorf("it is over %d MiB", maxFile>>20)
	}
	data, err := io.ReadAll(file)
	return &File{data, info.Mode().Perm()}, err
}

// write replaces the file in one step. The temporary file has a fixed name, so that what a kill
// leaves behind goes when the edit is made again.
func write(root *os.Root, name string, now, next *File) error {
	if next == nil {
		return root.Remove(name)
	}
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	temporary := path.Join(path.Dir(name), ".empanel-edit")
	_ = root.Remove(temporary)
	defer func() { _ = root.Remove(temporary) }()
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, next.Mode)
	if err != nil {
		return err
	}
	_, err = file.Write(next.Data)
	if err == nil && now != nil {
		err = file.Chmod(now.Mode)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return root.Rename(temporary, name)
}

// Changed names the files that are neither as an edit found them nor as it leaves them.
func Changed(root *os.Root, edits []Edit) (names []string) {
	for _, e := range edits {
		if now, err := read(root, e.Path); err != nil || !same(now, e.Before) && !same(now, e.After) {
			names = append(names, e.Path)
		}
	}
	return names
}

// Apply makes the edits, and names the files that it left alone because they have [Changed].
func Apply(root *os.Root, edits []Edit) (left []string, err error) {
	for _, e := range edits {
		switch now, err := read(root, e.Path); {
		case err == nil && same(now, e.After):
		case err != nil || !same(now, e.Before):
			left = append(left, e.Path)
		default:
			if err := write(root, e.Path, now, e.After); err != nil {
				return left, fmt.Errorf("%s could not be written: %w", e.Path, err)
			}
		}
	}
	return left, nil
}

// Net folds a series of edits into one for each file. Where someone else changed a file between
// two of them, only the later counts, since the earlier cannot be reversed without loss. Such
// files are named.
func Net(series []Edit) (edits []Edit, broken []string) {
	for _, e := range series {
		switch i := slices.IndexFunc(edits, func(earlier Edit) bool { return earlier.Path == e.Path }); {
		case i < 0:
			edits = append(edits, e)
		case same(edits[i].After, e.Before):
			edits[i].After = e.After
		default:
			edits[i], broken = e, append(broken, e.Path)
		}
	}
	return slices.DeleteFunc(edits, func(e Edit) bool { return same(e.Before, e.After) }), broken
}

// Reverse returns the edits that take these back.
func Reverse(edits []Edit) (back []Edit) {
	for _, e := range slices.Backward(edits) {
		back = append(back, Edit{e.Path, e.After, e.Before})
	}
	return back
}

// Patch writes the edits as a unified diff.
func Patch(edits []Edit) (patch []byte) {
	side := func(name string, f *File) (string, []byte) {
		if f == nil {
			return "/dev/null", nil
		}
		return name, f.Data
	}
	for _, e := range edits {
		oldName, before := side("a/"+e.Path, e.Before)
		newName, after := side("b/"+e.Path, e.After)
		patch = append(patch, diff.Diff(oldName, before, newName, after)...)
	}
	return patch
}
