package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// openRows is the most lines of a change that is shown with every file open. A browser lays out
	// nothing that is folded, which is what lets a very large change open.
	openRows = 600
	// nearRows stay in view on each side of a finding.
	nearRows = 15
	// longRow is the length from which a line scrolls in a box of its own.
	longRow = 1000
)

// card is a finding on the page. Rows is its excerpt, unless it sits in the diff.
type card struct {
	pipeline.Finding
	// Anchor is its address on the page, and Aliases those of the findings that were merged into it.
	Anchor  string
	Aliases []string
	Rows    []row
}

// row is a line of code, or with the kind "gap" the lines between two hunks.
type row struct {
	sdk.Line
	Kind    string
	Flagged bool
	// Findings holds the anchors of those that flag it in the diff.
	Findings string
	Cards    []card
}

func (r row) Long() bool { return len(r.Text) > longRow }

type block struct {
	Rows   []row
	Folded bool
}

// shownFile is a file's diff with its findings. Loose ones have no line in the diff.
type shownFile struct {
	pipeline.File
	Added, Removed, Findings int
	Open                     bool
	Loose                    []card
	Blocks                   []block
}

func cards(findings []pipeline.Finding) (all []card) {
	for _, f := range findings {
		c := card{Finding: f}
		for _, line := range f.Excerpt {
			r := row{Line: sdk.Line{New: line.Number, Text: Printable(line.Text)}}
			if f.Side == "old" {
				r.Old, r.New = r.New, 0
			}
			r.Flagged = c.covers(r)
			c.Rows = append(c.Rows, r)
		}
		all = append(all, c)
	}
	return all
}

// name gives each card an anchor made of its id, so that a link finds it again on a later review's page,
// whether it is then open, fixed, dropped or merged into another. Of two with one id, the first has it.
func name(lists ...[]card) {
	uses := map[string]int{}
	for _, list := range lists {
		for i, c := range list {
			uses[c.ID]++
			if list[i].Anchor = "finding-" + c.ID; uses[c.ID] > 1 {
				list[i].Anchor += fmt.Sprint("-", uses[c.ID])
			}
		}
	}
	for _, list := range lists {
		for i, c := range list {
			for _, id := range c.Merged {
				if uses[id]++; uses[id] == 1 {
					list[i].Aliases = append(list[i].Aliases, "finding-"+id)
				}
			}
		}
	}
}

// number is the row's on the finding's side, or 0.
func (c card) number(r row) int {
	if c.Side == "old" {
		return r.Old
	}
	return r.New
}

func (c card) covers(r row) bool {
	n := c.number(r)
	return c.Anchored && n > 0 && n >= c.Line && n <= max(c.Line, c.EndLine)
}

// showFiles puts the files with findings first, the worst leading, and then the rest of the diff.
func showFiles(files []pipeline.File, diffs map[string]string, all []card) (shown []shownFile) {
	byPath, rank := map[string][]card{}, map[string]int{}
	files = slices.Clone(files)
	for i, c := range all {
		if byPath[c.Path] = append(byPath[c.Path], c); rank[c.Path] < 0 {
			continue
		}
		rank[c.Path] = i - len(all)
		if !slices.ContainsFunc(files, func(f pipeline.File) bool { return f.Path == c.Path }) {
			files = append(files, pipeline.File{Path: c.Path, Change: "not in the change"})
		}
	}
	slices.SortStableFunc(files, func(a, b pipeline.File) int { return cmp.Compare(rank[a.Path], rank[b.Path]) })
	total := 0
	for _, f := range files {
		if rows := diffRows(diffs[f.Path]); len(rows) > 0 || len(byPath[f.Path]) > 0 {
			shown, total = append(shown, showFile(f, rows, byPath[f.Path])), total+len(rows)
			delete(byPath, f.Path)
		}
	}
	for i := range shown {
		shown[i].Open = shown[i].Findings > 0 || total <= openRows
	}
	return shown
}

func diffRows(diff string) (rows []row) {
	before, after := 0, 0
	for line := range (sdk.File{Diff: diff}).Lines() {
		if len(rows) > 0 && (line.Old > before+1 || line.New > after+1) {
			rows = append(rows, row{Kind: "gap"})
		}
		before, after = max(before, line.Old), max(after, line.New)
		line.Text = Printable(line.Text)
		r := row{Line: line}
		if line.Old == 0 {
			r.Kind = "add"
		} else if line.New == 0 {
			r.Kind = "del"
		}
		rows = append(rows, r)
	}
	return rows
}

// start is the number of the finding's first line, on its side alone.
func (c card) start() sdk.Line {
	if c.Side == "old" {
		return sdk.Line{Old: c.Line}
	}
	return sdk.Line{New: c.Line}
}

// firstRows gives the index of the row for each start of a card that is in the diff.
func firstRows(rows []row, cards []card) map[sdk.Line]int {
	wanted, found := map[sdk.Line]bool{}, map[sdk.Line]int{}
	for _, c := range cards {
		wanted[c.start()] = c.Line > 0
	}
	for i, r := range rows {
		for _, line := range []sdk.Line{{Old: r.Old}, {New: r.New}} {
			if wanted[line] {
				found[line] = i
			}
		}
	}
	return found
}

func showFile(f pipeline.File, rows []row, cards []card) shownFile {
	s := shownFile{File: f, Findings: len(cards)}
	near := make([]bool, len(rows))
	starts := firstRows(rows, cards)
	for _, c := range cards {
		first, ok := starts[c.start()]
		if !ok || !c.Anchored {
			s.Loose = append(s.Loose, c)
			continue
		}
		last := first
		for i := first; i < len(rows) && c.number(rows[i]) <= max(c.Line, c.EndLine); i++ {
			if c.covers(rows[i]) {
				rows[i].Flagged, rows[i].Findings, last = true, strings.TrimSpace(rows[i].Findings+" "+c.Anchor), i
			}
		}
		for i := max(0, first-nearRows); i < min(len(rows), last+1+nearRows); i++ {
			near[i] = true
		}
		// The diff has its lines, but not which part of a long one is meant.
		c.Rows = slices.DeleteFunc(slices.Clone(c.Rows), func(r row) bool { return !strings.HasPrefix(r.Text, "…") })
		rows[last].Cards = append(rows[last].Cards, c)
	}
	start := 0
	for i, r := range rows {
		switch r.Kind {
		case "add":
			s.Added++
		case "del":
			s.Removed++
		}
		if end := i + 1; end == len(rows) || near[end] != near[i] {
			far := len(cards) > 0 && !near[i] && end-start > nearRows
			s.Blocks, start = append(s.Blocks, block{rows[start:end], far}), end
		}
	}
	return s
}
