package stage

import (
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
)

// maxElsewhere bounds the other files that are shown for a finding that has no place.
const maxElsewhere = 3

// Near picks the pieces of diff that show a finding's code. It cuts each file once.
type Near struct {
	change *change.Change
	room   int
	cuts   map[int][]shard.Piece
}

// NewNear takes the size of a piece. All the pieces for one finding are twice that at most.
func NewNear(c *change.Change, room int) *Near { return &Near{c, room, map[int][]shard.Piece{}} }

// Pieces returns the piece that has the finding's line, and one that has its quote if that piece does not.
// For a finding with no place it adds the files that it may be about.
func (n *Near) Pieces(f finding.Finding) (pieces []shard.Piece) {
	if i, shown := n.index(f.Path); shown {
		own, diff := n.ofLine(i, f), n.change.Files[i].Diff
		if pieces = append(pieces, own); f.QuoteIn(diff[own.From:own.To]) != nil {
			return pieces
		}
		if f.Anchored { // Its line is too long for one piece, or is not in the diff.
			rest, _, _ := strings.Cut(diff[max(own.From, own.To-1):], "\n")
			return append(pieces, n.window(i, own.From, f.QuoteIn(diff[own.From:own.To+max(0, len(rest)-1)]))...)
		}
		for _, from := range []int{own.From, 0} {
			if at := f.TraceIn(diff[from:]); at != nil && (from+at[0] < own.From || from+at[1] > own.To) {
				return append(pieces, n.window(i, from, at)...)
			}
		}
	}
	// An earlier finding has lost its place because its line was edited, so its own file is the one to show.
	if f.Anchored || f.State == finding.Open && len(pieces) > 0 {
		return pieces
	}
	return append(pieces, n.elsewhere(f)...)
}

// elsewhere looks for the quote in the finding's related files, or if it has none, in all that changed.
func (n *Near) elsewhere(f finding.Finding) (pieces []shard.Piece) {
	for _, path := range f.RelatedFiles {
		if i, shown := n.index(path); shown && path != f.Path && len(pieces) < maxElsewhere {
			at := f.QuoteIn(n.change.Files[i].Diff)
			if at == nil {
				at = []int{n.ofLine(i, f).From, n.ofLine(i, f).From}
			}
			pieces = append(pieces, n.window(i, 0, at)...)
		}
	}
	quote, _, _ := strings.Cut(strings.TrimSpace(f.Evidence), "\n")
	if len(pieces) > 0 || quote == "" {
		return pieces
	}
	for i, file := range n.change.Files {
		if file.Skip != "" || file.Path == f.Path || len(pieces) == maxElsewhere {
			continue
		}
		if at := strings.Index(file.Diff, quote); at >= 0 {
			pieces = append(pieces, n.window(i, 0, []int{at, at + len(quote)})...)
		}
	}
	return pieces
}

func (n *Near) index(path string) (i int, shown bool) {
	i, changed := n.change.Index(path)
	return i, changed && n.change.Files[i].Skip == ""
}

func (n *Near) cut(file int) []shard.Piece {
	if n.cuts[file] == nil {
		n.cuts[file] = shard.Cut(file, n.change.Files[file].File, n.room)
	}
	return n.cuts[file]
}

// ofLine returns the piece of diff in which the finding's line starts, or the first one after it.
func (n *Near) ofLine(file int, f finding.Finding) shard.Piece {
	reaches := func(before, after int) bool {
		return f.Side == "old" && before >= f.Line || f.Side == "" && after >= f.Line
	}
	all := n.cut(file)
	first := sort.Search(len(all)-1, func(i int) bool { return reaches(all[i+1].Old, all[i+1].New) })
	for _, piece := range all[first:] {
		for line := range n.change.Slice(piece).Lines() {
			if reaches(line.Old, line.New) {
				return piece
			}
		}
	}
	return all[len(all)-1]
}

// window returns a small piece round the bytes at, which count from an offset, or none if at is nil.
// Where lines are short it has whole ones.
func (n *Near) window(file, offset int, at []int) []shard.Piece {
	if at == nil {
		return nil
	}
	diff, size, start := n.change.Files[file].Diff, n.room/maxElsewhere, offset+at[0]
	from := max(0, start-size/4)
	if row := strings.IndexByte(diff[from:start], '\n'); from > 0 && row >= 0 {
		from += row + 1
	}
	to, end := min(len(diff), from+size), offset+at[1]
	if row := strings.LastIndexByte(diff[from:to], '\n'); to < len(diff) && row >= 0 && from+row >= end {
		to = from + row + 1
	}
	for from < start && !utf8.RuneStart(diff[from]) {
		from++
	}
	for to > from && to < len(diff) && !utf8.RuneStart(diff[to]) {
		to--
	}
	all := n.cut(file)
	after, _ := slices.BinarySearchFunc(all, from+1, func(p shard.Piece, from int) int { return p.From - from })
	piece := all[after-1].At(diff, from)
	piece.To = to
	return []shard.Piece{piece}
}
