package snapshot

import (
	"bytes"
	"context"
	"errors"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/bom"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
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
	// text is decoded if marked names an encoding.
	text   []byte
	marked string
	// unreadable is the reason, if any, why it is not text.
	unreadable string
	// header says that it claims to be generated.
	header bool
}

func (o *objects) sniff(e entry) (content, error) {
	if !e.regular() {
		return content{}, nil
	}
	data, err := o.read(e.id, maxFileBytes)
	if errors.Is(err, ErrTooLarge) {
		return content{unreadable: skipTooLarge}, nil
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

// encodingRemark says what a diff of decoded text does not show.
func encodingRemark(before, after content) string {
	if from, to := before.encoding(), after.encoding(); from != to && from != "" && to != "" {
		return "encoding was " + from + ", is now " + to
	} else if after.marked != "" {
		return "decoded from " + after.marked
	}
	return ""
}

// decoded returns the entry that stands for e in a diff.
func (s *store) decoded(ctx context.Context, e entry, c content) (_ entry, err error) {
	if e.exists() && c.marked != "" {
		e.id, err = s.Pipe(ctx, c.text, "hash-object", "-w", "--no-filters", "--stdin")
	}
	return e, err
}
