package finding

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/bom"
	"github.com/empanel-dev/empanel/pipeline/internal/notebook"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// text is one side of a file, with secrets masked as they are in evidence.
type text struct {
	lines []string
	// squeezed holds the lines with their spacing evened out, and starts the offset of each and of the end.
	squeezed string
	starts   []int
	// reading gives the numbers of the lines by their text in an excerpt.
	reading func() map[string][]int
	// decoded says that the file is UTF-16, UTF-32 or a notebook, which a suggestion's bytes would corrupt.
	decoded bool
}

func newText(lines []string) *text {
	t := &text{lines: lines, starts: make([]int, 1, len(lines)+1)}
	var squeezed strings.Builder
	for _, line := range lines {
		squeezed.WriteString(squeeze(line))
		squeezed.WriteByte('\n')
		t.starts = append(t.starts, squeezed.Len())
	}
	t.squeezed = squeezed.String()
	t.reading = sync.OnceValue(func() map[string][]int {
		return t.numbersBy(func(line string) string { return redact.Clip(line, maxExcerptLine) })
	})
	return t
}

func (t *text) numbersBy(key func(line string) string) map[string][]int {
	numbers := make(map[string][]int, len(t.lines))
	for i, line := range t.lines {
		k := key(line)
		numbers[k] = append(numbers[k], i+1)
	}
	return numbers
}

// holds reports whether the wanted lines, which are squeezed, are found from line n on.
func (t *text) holds(n int, wanted []string) bool {
	for i, want := range wanted {
		if n+i > len(t.lines) || !strings.Contains(t.squeezed[t.starts[n+i-1]:t.starts[n+i]], want) {
			return false
		}
	}
	return true
}

// search returns the first two lines from which the wanted ones are found.
func (t *text) search(wanted []string) (hits []int) {
	for n := 0; len(hits) < 2; {
		offset := strings.Index(t.squeezed[t.starts[n]:], wanted[0])
		if offset < 0 {
			break
		}
		if n, _ = slices.BinarySearch(t.starts, t.starts[n]+offset+1); t.holds(n, wanted) {
			hits = append(hits, n)
		}
	}
	return hits
}

// read loads each side of a file once, however many units have findings in it.
func (p *Placer) read(name, side string) (*text, error) {
	load, _ := p.texts.LoadOrStore([2]string{name, side},
		sync.OnceValues(func() (*text, error) { return p.load(name, side) }))
	t, err := load.(func() (*text, error))()
	if err != nil {
		p.texts.Delete([2]string{name, side}) // A unit that is run again may have more luck.
	}
	return t, err
}

func (p *Placer) load(name, side string) (*text, error) {
	tree, stored := p.change.Snapshot.Head, name
	if side == "old" {
		tree = p.change.Snapshot.Base
	}
	if i, ok := p.change.Index(name); ok && p.change.Files[i].Type == "submodule" {
		return newText(nil), nil
	} else if ok && side == "old" && p.change.Files[i].OldPath != "" {
		stored = p.change.Files[i].OldPath
	}
	content, err := tree.ReadFile(stored)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, snapshot.ErrTooLarge) {
		return nil, err
	}
	if notebook.Named(name) {
		if book := notebook.Parse(content); book != nil {
			return cellsText(book, content, p.change.Secrets), nil
		}
	}
	content, encoding := bom.Decode(content)
	var lines []string
	mask := p.change.Secrets.Lines()
	for line := range strings.Lines(strings.ToValidUTF8(string(content), "\uFFFD")) {
		lines = append(lines, mask(strings.TrimRight(line, "\r\n")))
	}
	t := newText(lines)
	t.decoded = encoding != ""
	return t, nil
}

// cellsText has a notebook's source on the lines of the file that hold it, and nothing on the others. A quote is found
// there as the cell reads, or as the JSON does.
func cellsText(book *notebook.Notebook, file []byte, secrets redact.Secrets) *text {
	stored := bytes.Split(file, []byte("\n"))
	source := make([][]string, len(stored))
	mask := secrets.Lines()
	for _, line := range book.Lines {
		source[line.Number-1] = append(source[line.Number-1], mask(strings.TrimRight(line.Text, "\r")))
	}
	lines, searched := make([]string, len(stored)), make([]string, len(stored))
	for i, parts := range source {
		if lines[i] = strings.Join(parts, " "); len(parts) > 0 {
			searched[i] = lines[i] + " " + secrets.Mask(string(stored[i][:min(len(stored[i]), maxStoredLine)]))
		}
	}
	t := newText(searched)
	t.lines, t.decoded = lines, true
	return t
}

// maxStoredLine keeps out the pictures of a notebook that is all on one line.
const maxStoredLine = 16 << 10

// textAs is a text under the path that it has, or had before a move.
type textAs struct {
	*text
	path string
}

type lineOf struct {
	textAs
	number int
}

// placeAt is [placeOf] for line n of a text. A line, which may be a whole minified file, is digested once.
func (p *Placer) placeAt(path string, t *text, n int) string {
	key := lineOf{textAs{t, path}, n}
	if p.places[key] == "" {
		p.places[key] = placeOf(path, t.lines[n-1])
	}
	return p.places[key]
}

// linesAt gives the numbers of a text's lines by their place.
func (p *Placer) linesAt(path string, t *text) map[string][]int {
	key := textAs{t, path}
	if p.byPlace[key] == nil {
		p.byPlace[key] = t.numbersBy(func(line string) string { return placeOf(path, line) })
	}
	return p.byPlace[key]
}
