package mine

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Output is where the cases go: a file that is replaced whole, or a stream.
type Output struct {
	// name is the file as the user gave it, and target the same without symlinks.
	name, target string
	stream       *os.File
}

// OpenOutput checks that the file can be written, and leaves it as it is. "" and "-" are stdout.
func OpenOutput(name string) (o Output, err error) {
	if name == "" || name == "-" {
		return Output{stream: os.Stdout}, nil
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		o.stream, err = os.OpenFile(name, os.O_WRONLY, 0) // A rename would replace a device or a pipe.
		return o, err
	}
	if o.name, err = filepath.Abs(name); err != nil {
		return o, err
	}
	if o.target, err = filepath.EvalSymlinks(o.name); err != nil {
		o.target = o.name
	}
	draft, err := o.draft()
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		pathErr.Path = name
		return o, pathErr
	}
	return o, errors.Join(draft.Close(), os.Remove(draft.Name()))
}

func (o Output) draft() (*os.File, error) {
	return os.CreateTemp(filepath.Dir(o.target), ".empanel-*")
}

// Write writes the cases as JSON Lines.
func (o Output) Write(cases []Case) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, c := range cases {
		c.Repository = o.relative(c.Repository)
		if err := encoder.Encode(c); err != nil {
			return err
		}
	}
	if o.stream != nil {
		_, err := text.WriteTo(o.stream)
		return err
	}
	draft, err := o.draft()
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	mode := os.FileMode(0o644)
	if info, err := os.Stat(o.target); err == nil {
		mode = info.Mode().Perm()
	}
	_, err = text.WriteTo(draft)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), o.target)
}

// relative returns the clone's path from the file's folder, unless a symlink would lead that astray.
func (o Output) relative(clone string) string {
	dir := filepath.Dir(o.name)
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || o.stream != nil {
		return clone
	}
	rel, _ := filepath.Rel(resolved, clone)
	if reached, _ := filepath.EvalSymlinks(filepath.Join(dir, rel)); reached != clone {
		return clone
	}
	return filepath.ToSlash(rel)
}
