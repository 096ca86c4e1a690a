package snapshot

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/bom"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/notebook"
)

var (
	// generatedHeader wants a comment that opens with the claim, so that prose about generated code passes.
	generatedHeader = lazy.Regexp(`(?im)^[ \t]*(//+|#|/\*+| \*|<!--|--|;+|%+|""")[ \t]*` +
		`(@generated\b|<auto-?generated|` +
		`(code |this (file|code) (is|was) )?(auto-?|automatically )?generated\b.*\bdo not (edit|modify))`)
	// lfsPointer wants the whole file, so that no script passes for one by its first lines.
	lfsPointer = lazy.Regexp(`^version https://git-lfs\.github\.com/spec/v1\r?\n(ext-\d+-\w+ sha256:\w+\r?\n)*` +
		`oid sha256:\w+\r?\nsize \d+\s*$`)
)

// content is what the bytes of one side of a file say. It is zero for anything but a regular file.
type content struct {
	// text is decoded if marked names an encoding, and is the source of the cells if there are any.
	text   []byte
	cells  *notebook.Notebook
	marked string
	// unreadable is the reason, if any, why it is not text.
	unreadable string
	// header says that it claims to be generated.
	header bool
	// converted says that text was given the line ends of the other side.
	converted bool
}

// sizeLimit leaves a notebook room for its pictures.
func sizeLimit(file string) int64 {
	if notebook.Named(file) {
		return maxNotebookBytes
	}
	return maxFileBytes
}

// sniff reads a file. With asNotebook, the text of one that is a notebook is its cells' source.
func (o *objects) sniff(e entry, asNotebook bool) (content, error) {
	if !e.regular() {
		return content{}, nil
	}
	limit := int64(maxFileBytes)
	if asNotebook {
		limit = maxNotebookBytes
	}
	data, err := o.read(e.id, limit)
	var cells *notebook.Notebook
	if asNotebook {
		if cells = notebook.Parse(data); cells != nil {
			data = cells.Text()
		}
	}
	switch {
	case errors.Is(err, ErrTooLarge) || len(data) > maxFileBytes:
		return content{unreadable: skipTooLarge}, nil
	case cells != nil:
		return content{text: data, cells: cells}, nil
	}
	return sniff(data), err
}

func sniff(data []byte) (c content) {
	c.text, c.marked = bom.Decode(data)
	switch {
	case isBinary(c.text):
		c.unreadable = skipBinary
	case len(data) < 1024 && lfsPointer().Match(data):
		c.unreadable = skipLFS
	default:
		top := bytes.TrimPrefix(c.text[:min(len(c.text), 2048)], []byte("\uFEFF"))
		c.header = bytes.Contains(bytes.ToLower(top), []byte("generated")) && generatedHeader().Match(top)
	}
	return c
}

// isBinary wants a NUL and a share of control bytes, where git takes one NUL as proof: a NUL in a
// comment must not hide a source file. Compressed data is about 10% control bytes.
func isBinary(data []byte) bool {
	if bytes.IndexByte(data, 0) < 0 {
		return false
	}
	control := 0
	for _, b := range data {
		if b < ' ' && (b < '\t' || b > '\r') && b != 0x1b {
			control++
		}
	}
	return control > 2 && control*50 > len(data) || control*4 > len(data)
}

// encoding is "" if there is no text to have one.
func (c content) encoding() string {
	switch {
	case c.marked != "":
		return c.marked
	case c.unreadable != "" || len(c.text) == 0:
		return ""
	case !utf8.Valid(c.text):
		return "not UTF-8"
	case bytes.HasPrefix(c.text, []byte("\uFEFF")):
		return "UTF-8 with BOM"
	}
	return "UTF-8"
}

// rewritten reports whether the text is not the file's own bytes.
func (c content) rewritten() bool { return c.marked != "" || c.cells != nil || c.converted }

func sameCells(a, b content) bool {
	return a.cells != nil && b.cells != nil && a.cells.Kernel == b.cells.Kernel && bytes.Equal(a.text, b.text)
}
