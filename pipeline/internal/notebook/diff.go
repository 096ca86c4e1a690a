package notebook

import (
	"fmt"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// Renumber turns a diff of two notebooks' texts into one with the line numbers of their files. A hunk ends wherever
// those do not run on. A side that has no lines in the diff may be nil.
func Renumber(diff string, before, after *Notebook) string {
	var out, rows strings.Builder
	var old, now span
	flush := func() {
		if rows.Len() > 0 {
			fmt.Fprintf(&out, "@@ -%s +%s @@\n%s", old, now, rows.String())
		}
		rows.Reset()
		old, now = span{last: old.last}, span{last: now.last}
	}
	for line := range (sdk.File{Diff: diff}).Lines() {
		var from, to Line
		row := ""
		if line.Old > 0 {
			from = before.Lines[line.Old-1]
			row = "-" + from.Text
		}
		if line.New > 0 {
			to = after.Lines[line.New-1]
			if row = " " + to.Text; line.Old == 0 {
				row = "+" + to.Text
			}
		}
		if old.breaksAt(from.Number) || now.breaksAt(to.Number) {
			flush()
		}
		old.add(from.Number)
		now.add(to.Number)
		rows.WriteString(row + "\n")
	}
	flush()
	return out.String()
}

// span is the lines of one side of a hunk. An empty one keeps the last line before it, as git writes it.
type span struct{ last, count int }

func (s span) breaksAt(number int) bool { return number > 0 && s.count > 0 && number != s.last+1 }

func (s *span) add(number int) {
	if number > 0 {
		s.last, s.count = number, s.count+1
	}
}

func (s span) String() string { return fmt.Sprintf("%d,%d", s.last-max(0, s.count-1), s.count) }
