// Package shard splits a change into parts that each fit one call. Every byte of every diff is in
// exactly one shard.
package shard

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/sdk"
)

// Piece is a range of bytes in the diff of one file.
type Piece struct {
	File int `json:"file"`
	From int `json:"from,omitempty"`
	To   int `json:"to"`
	// Old and New are the numbers that a context line would have at From. Slice counts them if both are 0.
	Old int `json:"old,omitempty"`
	New int `json:"new,omitempty"`
}

// Item is a file to place.
type Item struct {
	Index int
	File  sdk.File
	// Shared gives the size of each text, such as a guideline, that a shard needs once if any of
	// its files does.
	Shared map[string]int
}

const (
	// maxFiles keeps the list that a reviewer must write back short.
	maxFiles = 150
	// lineCost is what numbering adds to a line, and fileCost what a file's heading adds.
	lineCost, fileCost = 6, 60
	// headerCost is for the hunk header that Slice may add.
	headerCost = 48
	minRoom    = 512
)

// Size is the room that a file takes in a prompt.
func Size(f sdk.File) int {
	return len(f.Diff) + lineCost*strings.Count(f.Diff, "\n") + overhead(f)
}

func overhead(f sdk.File) int { return fileCost + 2*len(f.Path) + len(f.OldPath) }

// Split fills shards of at most capacity bytes. Related files stay together where they fit.
func Split(items []Item, capacity int) ([][]Piece, error) {
	items = slices.Clone(items)
	family := map[int]string{}
	for _, item := range items {
		family[item.Index] = familyOf(item.File.Path)
	}
	slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(family[a.Index], family[b.Index]) })

	var shards [][]Piece
	var open bin
	flush := func() {
		if len(open.pieces) > 0 {
			shards, open = append(shards, open.pieces), bin{}
		}
	}
	for i, item := range items {
		if i == 0 || family[item.Index] != family[items[i-1].Index] {
			size := 0
			for _, relative := range items[i:] {
				if family[relative.Index] != family[item.Index] {
					break
				}
				size += Size(relative.File)
			}
			if size <= capacity && open.size+open.extra(item)+size > capacity {
				flush()
			}
		}
		room := capacity - (&bin{}).extra(item) - overhead(item.File)
		if room < minRoom {
			return nil, fmt.Errorf("the guidelines and instructions for %s leave no room for its diff", item.File.Path)
		}
		for n, piece := range Cut(item.Index, item.File, room) {
			size := Size(Slice(item.File, piece))
			if n > 0 || len(open.pieces) == maxFiles || open.size+open.extra(item)+size > capacity {
				flush()
			}
			open.add(item, piece, size)
		}
	}
	flush()
	return shards, nil
}

type bin struct {
	pieces []Piece
	size   int
	shared map[string]bool
}

func (b *bin) extra(item Item) (size int) {
	for name, n := range item.Shared {
		if !b.shared[name] {
			size += n
		}
	}
	return size
}

func (b *bin) add(item Item, piece Piece, size int) {
	b.pieces, b.size = append(b.pieces, piece), b.size+size+b.extra(item)
	if b.shared == nil {
		b.shared = map[string]bool{}
	}
	for name := range item.Shared {
		b.shared[name] = true
	}
}

var (
	testFolder = regexp.MustCompile(`(^|/)(src|lib|main|include|tests?|spec|__tests__)/`)
	testName   = regexp.MustCompile(`^test_|(_test|_spec|Tests?)$`)
)

// familyOf gives a file, its header and its test one key, which sorts next to their folder's others.
func familyOf(name string) string {
	dir, base := path.Split(name)
	for testFolder.MatchString(dir) {
		dir = testFolder.ReplaceAllString(dir, "$1")
	}
	stem, _, _ := strings.Cut(base, ".")
	return dir + "\x00" + testName.ReplaceAllString(stem, "")
}

// Cut divides a file's diff into pieces of at most room bytes: between hunks if it can, else
// between lines, else within a line.
func Cut(index int, f sdk.File, room int) []Piece {
	var pieces []Piece
	for piece := (Piece{File: index}); ; piece = piece.At(f.Diff, piece.To) {
		piece.To = piece.From + cutPoint(f.Diff[piece.From:], room-headerCost)
		if pieces = append(pieces, piece); piece.To == len(f.Diff) {
			return pieces
		}
	}
}

// At returns an empty piece at an offset that is not before p's start. It reads only the diff between the two.
func (p Piece) At(diff string, offset int) Piece {
	if last := strings.LastIndexByte(diff[p.From:offset], '\n'); last >= 0 {
		rows := p.header() + diff[rowStart(diff, p.From):p.From+last+1] + " \n"
		for line := range (sdk.File{Diff: rows}).Lines() {
			p.Old, p.New = line.Old, line.New
		}
	}
	p.From, p.To = offset, offset
	return p
}

func (p Piece) header() string { return fmt.Sprintf("@@ -%d +%d @@\n", p.Old, p.New) }

func rowStart(diff string, offset int) int { return strings.LastIndexByte(diff[:offset], '\n') + 1 }

func cutPoint(diff string, room int) int {
	end := 0
	for row := range strings.Lines(diff) {
		if room -= len(row) + lineCost; room < 0 {
			room += len(row)
			break
		}
		end += len(row)
	}
	if end == len(diff) {
		return end
	}
	if hunk := strings.LastIndex(diff[:min(len(diff), end+3)], "\n@@ "); hunk > 0 {
		return hunk + 1
	}
	onlyHeader := strings.HasPrefix(diff, "@@ ") && strings.IndexByte(diff, '\n') == end-1
	if end > 0 && (!onlyHeader || room < utf8.UTFMax+1) {
		return end
	}
	end += room
	for back := 1; back < utf8.UTFMax && !utf8.RuneStart(diff[end]); back++ {
		end--
	}
	if start := spell.Boundary(diff, end); start > 1 && diff[start-2] != '\n' {
		return start // Unless that leaves the line only its margin, a mark stays whole.
	}
	return end
}

// Slice returns the file with only the piece's share of its diff, and the same line numbers.
func Slice(f sdk.File, p Piece) sdk.File {
	whole := f.Diff
	f.Diff = whole[p.From:p.To]
	row := rowStart(whole, p.From)
	if p.From == 0 || row == p.From && whole[p.From] == '@' {
		return f
	}
	if p.Old == 0 && p.New == 0 {
		p = Piece{}.At(whole, p.From)
	}
	if row < p.From {
		f.Diff = whole[row:row+1] + f.Diff
	}
	f.Diff = p.header() + f.Diff
	return f
}
