// Package notebook reads the source of a Jupyter notebook's cells, and where in the file each line of it is.
package notebook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/sdk/secret"
)

// Notebook is what a person wrote in a notebook.
type Notebook struct {
	// Lines holds for each cell a line that gives its type and tags, its source, and any credential in its outputs.
	Lines  []Line
	Kernel string
}

// Line is a line of a cell. Several have the same Number if the file has them on one line.
type Line struct {
	Number int
	Text   string
}

// Named reports whether a file has the name of a notebook.
func Named(file string) bool { return strings.EqualFold(path.Ext(file), ".ipynb") }

var errShape = errors.New("not a notebook of format 4")

// Parse returns nil unless the data is valid JSON, with cells as format 4 has them.
func Parse(data []byte) *Notebook {
	if !utf8.Valid(data) {
		return nil
	}
	p := &parser{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1}
	var book Notebook
	hasCells := false
	// Keys are matched as Jupyter matches them: in this case only, and the last one counts.
	err := p.object(func(key string) error {
		switch key {
		case "cells":
			book.Lines, hasCells = nil, true
			return p.each('[', func() error { return p.cell(&book) })
		case "metadata":
			var metadata map[string]any
			err := p.Decode(&metadata)
			kernel, _ := metadata["kernelspec"].(map[string]any)
			book.Kernel, _ = kernel["name"].(string)
			return err
		case "worksheets": // Format 3 has its cells there.
			return errShape
		}
		return p.Decode(&ignored{})
	})
	if _, end := p.Token(); err != nil || !hasCells || !errors.Is(end, io.EOF) {
		return nil
	}
	return &book
}

// Text returns the lines as those of a file.
func (n *Notebook) Text() []byte {
	var text []byte
	for _, line := range n.Lines {
		text = append(append(text, line.Text...), '\n')
	}
	return text
}

// ignored takes any value without keeping a copy of it.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

type parser struct {
	*json.Decoder
	data []byte
	// line is the number of the line that the offset counted is on.
	line, counted int
}

// here returns the line of the last token.
func (p *parser) here() int {
	offset := int(p.InputOffset())
	p.line, p.counted = p.line+bytes.Count(p.data[p.counted:offset], []byte("\n")), offset
	return p.line
}

// each reads an array or an object, with read for each member.
func (p *parser) each(opening json.Delim, read func() error) error {
	if token, err := p.Token(); err != nil || token != opening {
		return errShape
	}
	return p.members(read)
}

func (p *parser) members(read func() error) error {
	for p.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := p.Token()
	return err
}

func (p *parser) object(read func(key string) error) error {
	return p.each('{', func() error {
		key, err := p.text()
		if err != nil {
			return err
		}
		return read(key)
	})
}

func (p *parser) text() (string, error) {
	token, _ := p.Token()
	if text, ok := token.(string); ok {
		return text, nil
	}
	return "", errShape
}

func (p *parser) cell(book *Notebook) error {
	var kind, tags string
	var start int
	var source, leaks []Line
	err := p.object(func(key string) (err error) {
		switch key {
		case "cell_type":
			kind, err = p.text()
		case "source":
			start = p.here()
			source, err = p.source()
		case "metadata":
			tags, err = p.tags()
		case "outputs":
			leaks, err = p.leaks()
		default:
			err = p.Decode(&ignored{})
		}
		return err
	})
	if err != nil || start == 0 || kind != "code" && kind != "markdown" && kind != "raw" {
		return errShape
	}
	lines := slices.Concat([]Line{{start, "⟦" + kind + " cell" + tags + "⟧"}}, source, leaks)
	slices.SortStableFunc(lines, func(a, b Line) int { return a.Number - b.Number })
	book.Lines = append(book.Lines, lines...)
	return nil
}

// tags reads a cell's metadata, and returns what its mark says of the tags. They can decide whether the cell runs.
func (p *parser) tags() (string, error) {
	var value any
	err := p.Decode(&value)
	metadata, _ := value.(map[string]any)
	tags, _ := metadata["tags"].([]any)
	if len(tags) == 0 {
		return "", err
	}
	return fmt.Sprintf(", tags %q", tags), err
}

// longestOutput is the length beyond which a line of output is taken for a picture.
const longestOutput = 4096

// leaks passes over a cell's outputs, and keeps only the credentials that it has printed.
func (p *parser) leaks() (found []Line, err error) {
	number, from := p.here(), p.InputOffset()
	if err := p.Decode(&ignored{}); err != nil {
		return nil, err
	}
	for line := range bytes.Lines(p.data[from:p.InputOffset()]) {
		if len(line) <= longestOutput {
			if _, match := secret.Find(string(line)); match != "" {
				found = append(found, Line{number, "⟦output⟧ " + match})
			}
		}
		number++
	}
	return found, nil
}

// source reads a string, or strings that are to be joined. A line is where its first character is.
func (p *parser) source() (lines []Line, err error) {
	var open strings.Builder
	var number int
	flush := func() {
		if open.Len() > 0 {
			lines = append(lines, Line{number, strings.TrimSuffix(open.String(), "\n")})
			open.Reset()
		}
	}
	add := func(text string) {
		for part := range strings.Lines(text) {
			if open.Len() == 0 {
				number = p.here()
			}
			if open.WriteString(part); strings.HasSuffix(part, "\n") {
				flush()
			}
		}
	}
	token, _ := p.Token()
	if text, ok := token.(string); ok {
		add(text)
	} else if token != json.Delim('[') {
		return nil, errShape
	} else {
		err = p.members(func() error {
			text, err := p.text()
			add(text)
			return err
		})
	}
	flush()
	return lines, err
}
