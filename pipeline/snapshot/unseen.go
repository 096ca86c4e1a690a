package snapshot

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/notebook"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
)

const (
	endsLF, endsCRLF, endsMixed = "LF", "CRLF", "mixed"
	utf8BOM                     = "\uFEFF"
)

// view is how one file's diff is to be shown, so that no difference fails to print.
type view struct {
	// usualEnd, if set, is the line end that goes without a mark. It is set only where a side has both kinds.
	usualEnd string
	// showBOM says that a mark at the start of the file is news, and not just its encoding.
	showBOM       bool
	before, after *notebook.Notebook
}

func viewOf(before, after content) (v view) {
	from, _ := before.lineEnds()
	to, usual := after.lineEnds()
	if from == endsMixed || to == endsMixed {
		v.usualEnd = usual
	}
	v.showBOM = before.startsWith(utf8BOM) != after.startsWith(utf8BOM) || after.startsWith(utf8BOM+"#!")
	v.before, v.after = before.cells, after.cells
	return v
}

func (c content) startsWith(prefix string) bool { return bytes.HasPrefix(c.text, []byte(prefix)) }

// lineEnds names the kind that the text has, which is "" if it has none, and the one that most lines have.
func (c content) lineEnds() (kind, usual string) {
	all, crlf := bytes.Count(c.text, []byte("\n")), bytes.Count(c.text, []byte("\r\n"))
	if usual = endsLF; 2*crlf > all {
		usual = endsCRLF
	}
	switch {
	case all == 0 || c.unreadable != "":
		return "", usual
	case crlf > 0 && crlf < all:
		return endsMixed, usual
	}
	return usual, usual
}

// converts reports whether every line end changed, from one kind to the other.
func converts(before, after content) bool {
	from, _ := before.lineEnds()
	to, _ := after.lineEnds()
	return after.cells == nil && (from == endsLF && to == endsCRLF || from == endsCRLF && to == endsLF)
}

// withEndsOf gives the base of a converted file the head's line ends, so that only other edits are in the diff.
// A #! line keeps its own, since there the end decides whether the script starts.
func (c content) withEndsOf(after content) content {
	if !converts(c, after) {
		return c
	}
	from, to, kept := "\n", "\r\n", 0
	if ends, _ := c.lineEnds(); ends == endsCRLF {
		from, to = to, from
	}
	if c.startsWith("#!") {
		kept = bytes.IndexByte(c.text, '\n') + 1
	}
	c.text = slices.Concat(c.text[:kept], bytes.ReplaceAll(c.text[kept:], []byte(from), []byte(to)))
	c.converted = true
	return c
}

// render makes valid UTF-8 of git's hunks, with what does not print spelt out if that is wanted.
func (v view) render(diff string, spelt bool) string {
	if v.after != nil && diff != "" {
		diff = notebook.Renumber(diff, v.before, v.after)
	}
	if !spelt {
		return strings.ToValidUTF8(diff, "\uFFFD")
	}
	var out strings.Builder
	out.Grow(len(diff))
	var atOldStart, atNewStart bool
	for diff != "" {
		var row string
		row, diff, _ = strings.Cut(diff, "\n")
		margin, line := row[0], row[1:]
		if margin == '@' || margin == '\\' {
			out.WriteString(strings.ToValidUTF8(row, "\uFFFD") + "\n")
			if margin == '@' {
				span := strings.SplitN(row, " ", 4)
				atOldStart, atNewStart = strings.HasPrefix(span[1]+",", "-1,"), strings.HasPrefix(span[2]+",", "+1,")
			}
			continue
		}
		out.WriteByte(margin)
		first := atOldStart && margin != '+' || atNewStart && margin != '-'
		atOldStart, atNewStart = atOldStart && margin == '+', atNewStart && margin == '-'
		if rest, ok := strings.CutPrefix(line, utf8BOM); ok && first && !v.showBOM {
			out.WriteString(utf8BOM)
			line = rest
		}
		out.WriteString(v.spelt(line, margin != ' ', !strings.HasPrefix(diff, "\\")))
		out.WriteByte('\n')
	}
	return out.String()
}

// spelt leaves the bytes and the end of an unchanged line alone, so that a file's encoding makes no noise.
func (v view) spelt(line string, changed, ended bool) string {
	if !changed {
		line = strings.ToValidUTF8(line, "\uFFFD")
	}
	body, crlf := strings.CutSuffix(line, "\r")
	switch {
	case !ended:
		return spell.Line(line)
	case crlf && changed && v.usualEnd == endsLF:
		return spell.Line(body) + spell.CRLF + "\r"
	case crlf:
		return spell.Line(body) + "\r"
	case changed && v.usualEnd == endsCRLF:
		return spell.Line(line) + spell.LF
	}
	return spell.Line(line)
}

// remark says what differs between the two sides of a file and is in no line of its diff.
func remark(c change, before, after content) string {
	if c.kind == "unchanged" {
		c.before, before = c.after, after
	}
	all := []string{
		modeRemark(c), encodingRemark(before, after), endsRemark(c, before, after), cellsRemark(before, after),
	}
	return strings.Join(slices.DeleteFunc(all, func(part string) bool { return part == "" }), ", ")
}

var modeNames = map[string]string{
	modeFile: "a file that is not executable", modeExecutable: "an executable file",
	modeSymlink: "a symlink", modeSubmodule: "a submodule",
}

func modeRemark(c change) string {
	from, to := c.before.mode, c.after.mode
	switch {
	case from == "" && to == modeExecutable:
		return "executable (mode " + to + ")"
	case from == "" || to == "" || from == to:
		return ""
	}
	return fmt.Sprintf("was %s (mode %s), is now %s (mode %s)", modeNames[from], from, modeNames[to], to)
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

func endsRemark(c change, before, after content) string {
	var parts []string
	from, _ := before.lineEnds()
	to, _ := after.lineEnds()
	if converts(before, after) {
		shown := "only other edits are shown"
		if before.startsWith("#!") {
			shown = "only the #! line and other edits are shown"
		}
		parts = append(parts, "line ends were "+from+", are now "+to+" on every line; "+shown)
	} else if from != to && from != "" && to != "" {
		parts = append(parts, "line ends were "+from+", are now "+to)
	} else if to == endsCRLF && after.startsWith("#!") && (!c.before.exists() || !before.startsWith("#!")) {
		parts = append(parts, "line ends are CRLF") // With them the system finds no interpreter.
	}
	if before.encoding() != "" && after.encoding() != "" {
		had, has := bytes.HasSuffix(before.text, []byte("\n")), bytes.HasSuffix(after.text, []byte("\n"))
		if had && !has {
			parts = append(parts, "the newline at the end of the file was removed")
		} else if has && !had {
			parts = append(parts, "a newline was added at the end of the file")
		}
	}
	return strings.Join(parts, ", ")
}

func cellsRemark(before, after content) string {
	if after.cells == nil {
		return ""
	}
	text := "a notebook, shown as its cells' source with the line numbers of its JSON; outputs are left out"
	if from, to := cmp.Or(before.cells, after.cells).Kernel, after.cells.Kernel; from != to {
		text += fmt.Sprintf("; the kernel was %q, is now %q", redact.Clip(from, 60), redact.Clip(to, 60))
	}
	return text
}
