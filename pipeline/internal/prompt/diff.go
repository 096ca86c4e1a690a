package prompt

import (
	"slices"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/sdk"
)

// numbered renders diffs with a number on each line, since models cannot count them.
func numbered(files []sdk.File, remarks map[string]string) string {
	var out strings.Builder
	size := 0
	for _, f := range files {
		size += len(f.Diff)*9/8 + 100
	}
	out.Grow(size)
	for _, f := range files {
		out.WriteString("### " + spell.Name(f.Path) + " (" + describe(f, remarks[f.Path]) + ")\n")
		next := 0
		for line := range f.Lines() {
			number, mark := line.New, "  "
			switch {
			case line.Old == 0:
				mark = "+ "
			case line.New == 0:
				number, mark = line.Old, "- "
			}
			if line.New > 0 {
				if next > 0 && line.New > next {
					out.WriteString("...\n")
				}
				next = line.New + 1
			}
			out.WriteString(strconv.Itoa(number))
			out.WriteString(mark)
			out.WriteString(line.Text)
			out.WriteByte('\n')
		}
		out.WriteByte('\n')
	}
	return out.String()
}

func describe(f sdk.File, remark string) string {
	text := f.Change
	if f.Change == "unchanged" {
		text = "to be reviewed whole"
	}
	if f.OldPath != "" {
		text += " from " + spell.Name(f.OldPath)
	}
	if f.Type != "file" {
		text += ", " + f.Type
	}
	if remark != "" {
		text += ", " + remark
	}
	if f.Diff == "" {
		text += ", no lines differ"
	}
	return text
}

// legend explains the marks, if the texts have any.
func legend(texts ...string) string {
	if slices.ContainsFunc(texts, spell.Marked) {
		return file("marks")
	}
	return ""
}
