package finding

import (
	"regexp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
)

const (
	// maxExcerptLine bounds a line of an excerpt, of which excerptLead comes before a quote far along it.
	maxExcerptLine, excerptLead = 300, 60
	// ellipsis stands for the rest of a line.
	ellipsis = "…"
	// telling is how much of a quote's start or end is enough to find its part of a line.
	telling = 24
)

var (
	diffMargin = lazy.Regexp(`(?m)^\s*(\d+\s*[-+:|]?\s|[-+])`)
	elision    = lazy.Regexp(`^\s*(…|\.\.\.)|(…|\.\.\.)\s*$`)
)

// forms gives the ways to read a quote, each as squeezed lines: as it is, without the diff's margin or
// backticks, its first line alone, and that without the dots that shorten it. Each is also read with what
// its marks stand for.
func forms(quote string) (all [][]string) {
	bare := diffMargin().ReplaceAllString(strings.Trim(quote, "`\n "), "")
	first, _, _ := strings.Cut(bare, "\n")
	var ways []string
	for _, form := range []string{quote, bare, first, elision().ReplaceAllString(first, "")} {
		ways = append(ways, form, spell.Plain(form))
	}
	for _, form := range slices.Compact(ways) {
		wanted := strings.Split(strings.TrimSpace(form), "\n")
		for i := range wanted {
			wanted[i] = squeeze(wanted[i])
		}
		if wanted[0] != "" {
			all = append(all, wanted)
		}
	}
	return all
}

// QuoteIn returns the bytes of the text that hold the first line of the finding's quote, or nil.
func (f Finding) QuoteIn(text string) []int {
	for _, wanted := range forms(f.Evidence) {
		pattern, err := regexp.Compile(strings.ReplaceAll(regexp.QuoteMeta(wanted[0]), " ", `[\t ]+`))
		if err != nil {
			continue
		}
		if at := pattern.FindStringIndex(text); at != nil {
			return at
		}
	}
	return nil
}

// TraceIn is [Finding.QuoteIn] for code that may have been edited, where the quote's start or end will do.
func (f Finding) TraceIn(text string) []int {
	first, _, _ := strings.Cut(strings.TrimSpace(f.Evidence), "\n")
	at := f.QuoteIn(text)
	for _, part := range []string{first[:min(len(first), telling)], first[max(0, len(first)-telling):]} {
		if at == nil && len(first) > telling {
			f.Evidence = strings.ToValidUTF8(part, "")
			at = f.QuoteIn(text)
		}
	}
	return at
}

// quote gives the finding its excerpt. Of a long line that is the start, or the part that the finding quotes.
func (f *Finding) quote(t *text) {
	lines := t.lines
	if f.Excerpt = nil; t.decoded {
		f.Suggestion = ""
	}
	if f.EndLine > len(lines) {
		f.EndLine, f.Suggestion = 0, ""
	}
	last := max(f.Line, min(f.EndLine, f.Line+10))
	for n := max(1, f.Line-2); n <= min(len(lines), last+2); n++ {
		line := lines[n-1]
		if len(line) > maxExcerptLine && n >= f.Line && n <= last {
			if at := f.QuoteIn(line); at != nil && at[1] > maxExcerptLine && at[0] > excerptLead {
				line = ellipsis + strings.ToValidUTF8(line[at[0]-excerptLead:], "")
			}
		}
		f.Excerpt = append(f.Excerpt, Line{n, redact.Clip(line, maxExcerptLine)})
	}
}

// isPart reports whether the excerpt's line is taken from the middle of a long one.
func (l Line) isPart() bool { return strings.HasPrefix(l.Text, ellipsis) }

// is reports whether the line of a file reads as the excerpt's.
func (l Line) is(line string) bool {
	switch {
	case len(line) <= maxExcerptLine:
		return l.Text == line
	case l.isPart():
		return strings.Contains(line, strings.Trim(l.Text, ellipsis))
	}
	return l.Text == redact.Clip(line, maxExcerptLine)
}

// Parts returns the lines of the excerpt that are taken from the middle of long ones.
func (f Finding) Parts() []Line {
	return slices.DeleteFunc(slices.Clone(f.Excerpt), func(l Line) bool { return !l.isPart() })
}
