package sdk

import (
	"fmt"
	"iter"
	"strings"
)

// File is one changed file, or a part of one that is too large for a single call.
type File struct {
	// Path is relative to the root, with forward slashes.
	Path string
	// OldPath is set for a renamed file.
	OldPath string
	// Change is added, modified, deleted, renamed, type_changed or unchanged.
	Change string
	// Type is file, symlink or submodule.
	Type string
	// Diff holds unified diff hunks, from the first "@@" on. A pure rename has none.
	Diff string
}

// Line is a line of a diff.
type Line struct {
	// Old and New are its numbers before and after the change. An added line has no Old, and a
	// removed one no New.
	Old, New int
	// Text has no line end.
	Text string
}

// Lines yields every added, removed and context line of the diff.
func (f File) Lines() iter.Seq[Line] {
	return func(yield func(Line) bool) {
		var before, after int
		for row := range strings.Lines(f.Diff) {
			line := Line{Text: strings.TrimSuffix(strings.TrimSuffix(row[1:], "\n"), "\r")}
			switch row[0] {
			case '@':
				var from, to string
				_, _ = fmt.Sscanf(row, "@@ %s %s", &from, &to)
				_, _ = fmt.Sscanf(from+" ", "-%d", &before)
				_, _ = fmt.Sscanf(to+" ", "+%d", &after)
				continue
			case '\\': // "No newline at end of file"
				continue
			}
			if row[0] != '+' {
				line.Old = before
				before++
			}
			if row[0] != '-' {
				line.New = after
				after++
			}
			if !yield(line) {
				return
			}
		}
	}
}

// Added yields the number and the text of each line that the change adds.
func (f File) Added() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for line := range f.Lines() {
			if line.Old == 0 && !yield(line.New, line.Text) {
				return
			}
		}
	}
}
