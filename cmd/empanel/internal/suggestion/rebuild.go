package suggestion

import (
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// Rebuild lays a run's saved diff over the base's text, to give the file as it was reviewed. It
// returns "" if that is not the file that the finding quotes.
func Rebuild(base, diff string, f pipeline.Finding) string {
	was, next := split(base), 0
	var lines []string
	for line := range (sdk.File{Diff: diff}).Lines() {
		if line.Old > len(was) {
			return ""
		} else if line.Old > next {
			lines, next = append(lines, was[next:line.Old-1]...), line.Old
		}
		if line.New > 0 {
			lines = append(lines, line.Text)
		}
	}
	text := strings.Join(append(lines, was[next:]...), "\n") + "\n"
	lines = split(text)
	for _, quoted := range f.Excerpt {
		part, matches := strings.Trim(strings.TrimPrefix(quoted.Text, bom), "…"), strings.HasPrefix
		if strings.HasPrefix(quoted.Text, "…") { // It is from the middle of a long line.
			matches = strings.Contains
		}
		if quoted.Number > len(lines) || !hides(part) && !matches(lines[quoted.Number-1], part) {
			return ""
		}
	}
	return text
}

// Hidden reports whether the reviewed text lacks the finding's lines, or a part of them that was not saved.
func Hidden(f pipeline.Finding, reviewed string) bool {
	lines, last := split(reviewed), max(f.Line, f.EndLine)
	return f.Line < 1 || last > len(lines) || slices.ContainsFunc(lines[f.Line-1:last], hides)
}

func hides(line string) bool {
	return strings.Contains(line, secret.Mark) || strings.Contains(line, "\uFFFD")
}
