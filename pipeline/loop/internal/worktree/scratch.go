package worktree

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
)

// Tree is the work tree as a snapshot has it.
type Tree interface {
	Export(ctx context.Context, dir string) error
	Exists(path string) bool
}

// Scratch is the copy in which one fixer works.
type Scratch struct {
	Dir  string
	Work *os.Root
	Tree Tree
	// Scope names the files whose edits come back.
	Scope []string

	// before holds the work tree's files that are in scope, and barred why any of those may not be edited.
	before map[string]*File
	barred map[string]error
	sums   map[string][sha256.Size]byte
}

// Fill makes the copy anew: the tree, then the edits made since it was taken, then the files in
// scope as they are on disk now.
func (s *Scratch) Fill(ctx context.Context, since []Edit) error {
	if err := os.RemoveAll(s.Dir); err != nil {
		return err
	}
	if err := s.Tree.Export(ctx, s.Dir); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	overlay := map[string]*File{}
	for _, e := range since {
		overlay[e.Path] = e.After
	}
	s.before, s.barred = map[string]*File{}, map[string]error{}
	for _, name := range s.Scope {
		file, err := read(s.Work, name)
		if _, ours := overlay[name]; file != nil && !ours && !s.Tree.Exists(name) {
			err = errors.New("it is kept out of the review, as an ignored file or a secret is")
		}
		if err != nil {
			s.barred[name] = err
		} else {
			s.before[name], overlay[name] = file, file
		}
	}
	for name, file := range overlay {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
		if file == nil {
			continue
		}
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, plain(file.Data), file.Mode|0o600); err != nil {
			return err
		}
	}
	s.sums, err = sums(root)
	return err
}

// Edits returns what was done to the files in scope, and says what else was done.
func (s *Scratch) Edits() (edits []Edit, discarded []string, err error) {
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	now, err := sums(root)
	if err != nil {
		return nil, nil, err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(s.sums))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if now[name] == s.sums[name] {
			continue
		}
		before, inScope := s.before[name]
		var after *File
		problem := s.barred[name]
		if inScope {
			after, problem = read(root, name)
		}
		if problem != nil {
			discarded = append(discarded, fmt.Sprintf("%s (%v)", name, problem))
			continue
		} else if !inScope {
			discarded = append(discarded, name+" (out of scope)")
			continue
		}
		if before != nil && after != nil {
			after = &File{dress(after.Data, before.Data), before.Mode}
		}
		if !same(before, after) {
			edits = append(edits, Edit{name, before, after})
		}
	}
	return edits, discarded, nil
}

// sums digests every file. Anything but a regular one counts by its type alone.
func sums(root *os.Root) (map[string][sha256.Size]byte, error) {
	all, buffer := map[string][sha256.Size]byte{}, make([]byte, 32<<10)
	return all, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		hash := sha256.New()
		fmt.Fprint(hash, entry.Type())
		if entry.Type().IsRegular() {
			file, err := root.Open(name)
			if err != nil {
				return err
			}
			defer file.Close()
			// The wrapper hides WriteTo, which would allocate a buffer for each file.
			if _, err := io.CopyBuffer(hash, struct{ io.Reader }{file}, buffer); err != nil {
				return err
			}
		}
		all[name] = [sha256.Size]byte(hash.Sum(nil))
		return nil
	})
}

var bom, crlf, lf = []byte("\uFEFF"), []byte("\r\n"), []byte("\n")

func binary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 }

// plain is the form that a fixer is shown: no byte order mark, and LF alone.
func plain(data []byte) []byte {
	if binary(data) {
		return data
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(data, bom), crlf, lf)
}

// dress gives edited text the byte order mark and line ends of the original. A line that was there
// keeps its own end, and a new one gets the commoner.
func dress(edited, original []byte) (out []byte) {
	if binary(edited) || binary(original) || len(original) == 0 {
		return edited
	}
	original, marked := bytes.CutPrefix(original, bom)
	if marked {
		out = append(out, bom...)
	}
	known := map[string][][]byte{}
	for line := range bytes.Lines(original) {
		key := string(bytes.Replace(line, crlf, lf, 1))
		known[key] = append(known[key], line)
	}
	usual := lf
	if 2*bytes.Count(original, crlf) > bytes.Count(original, lf) {
		usual = crlf
	}
	for line := range bytes.Lines(plain(edited)) {
		if were := known[string(line)]; len(were) > 0 {
			out, known[string(line)] = append(out, were[0]...), were[1:]
		} else {
			out = append(out, bytes.Replace(line, lf, usual, 1)...)
		}
	}
	return out
}
