package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/sdk"
)

// The wording that all formats share.

const scriptedNotice = "SCRIPTED: answers in this run came from a script, not from a model."

// Line makes text safe for one line of a terminal. Line breaks become spaces, and other control
// characters, those that reorder text included, are spelt out.
func Line(text string) string {
	return strings.NewReplacer("\n", " ", "\t", " ").Replace(Printable(text))
}

// Printable is [Line] for text of several lines: it keeps line breaks and tabs.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func sentence(text string) string { return strings.TrimSuffix(text, ".") + "." }

func filesIn(r *pipeline.Result, states ...string) []pipeline.File {
	other := func(f pipeline.File) bool { return !slices.Contains(states, f.State) }
	return slices.DeleteFunc(slices.Clone(r.Files), other)
}

// ran reports whether a review was begun, however it ended.
func ran(r *pipeline.Result) bool {
	return r.Status == pipeline.Complete || r.Status == pipeline.Incomplete
}

// skippedTitle heads the skipped files. In an incomplete run it must not imply that the others were reviewed.
func skippedTitle(r *pipeline.Result) string {
	if r.Status == pipeline.Incomplete {
		return "Skipped even if the review finishes"
	}
	return "Skipped, not reviewed"
}

func severity(f pipeline.Finding) string { return strings.ToUpper(string(f.Severity)) }

// minor says that a finding gets one line, where others get their whole text.
func minor(f pipeline.Finding) bool { return f.Severity == sdk.Low }

// verdict is the one sentence that says how the run ended.
func verdict(r *pipeline.Result) string {
	switch r.Status {
	case pipeline.Complete:
		found := "no findings"
		if len(r.Findings) > 0 {
			found = fmt.Sprintf("%s (%s)", count(len(r.Findings), "finding"), severities(r.Findings))
		}
		return fmt.Sprintf("Review complete: %s%s. %s reviewed.",
			found, sinceEarlier(r), count(len(filesIn(r, pipeline.Reviewed, pipeline.Reused)), "file"))
	case pipeline.Empty:
		if len(r.Files) == 0 {
			return "Nothing was reviewed: there is no change."
		}
		return "Nothing was reviewed: every changed file was skipped."
	case pipeline.Planned:
		return "Dry run: " + count(len(filesIn(r, pipeline.Pending)), "file") +
			" would be reviewed. No model was called."
	default:
		return "INCOMPLETE: the review did not finish, so there is no verdict on this change."
	}
}

func severities(findings []pipeline.Finding) string {
	counts, reproduced := map[sdk.Severity]int{}, 0
	for _, f := range findings {
		if counts[f.Severity]++; f.Reproduced() {
			reproduced++
		}
	}
	var parts []string
	for _, level := range []sdk.Severity{sdk.Critical, sdk.High, sdk.Medium, sdk.Low} {
		if counts[level] > 0 {
			parts = append(parts, fmt.Sprint(counts[level], " ", level))
		}
	}
	text := strings.Join(parts, ", ")
	if reproduced > 0 {
		text += fmt.Sprintf("; %d reproduced", reproduced)
	}
	return text
}

func place(f pipeline.Finding) string {
	switch {
	case f.Line == 0:
		return f.Path
	case !f.Anchored:
		return fmt.Sprintf("%s:%d (line not confirmed)", f.Path, f.Line)
	case f.Side == "old":
		return fmt.Sprintf("%s:%d (before the change)", f.Path, f.Line)
	case f.EndLine > 0:
		return fmt.Sprintf("%s:%d-%d", f.Path, f.Line, f.EndLine)
	}
	return fmt.Sprintf("%s:%d", f.Path, f.Line)
}

// explanation is the body without a first line that only repeats the title, as a linter's does.
func explanation(f pipeline.Finding) string {
	if first, rest, _ := strings.Cut(f.Body, "\n"); strings.TrimSpace(first) == f.Title {
		return strings.TrimLeft(rest, "\r\n")
	}
	return f.Body
}

// unplacedQuote is the code that the reviewer quoted, for a finding that has no line to show.
func unplacedQuote(f pipeline.Finding) string {
	if f.Anchored {
		return ""
	}
	return f.Evidence
}

// otherPlace is a line at which a finding was also raised, with the title that it had there.
type otherPlace struct{ Place, Title string }

// otherPlaces has each line once, however many reviewers worded it, and never the finding's own.
func otherPlaces(f pipeline.Finding) (others []otherPlace) {
	all := finding.Finding{AlsoAt: f.AlsoAt}.Duplicates()
	byPlace := func(a, b sdk.Finding) int { return cmp.Or(cmp.Compare(a.Path, b.Path), a.Line-b.Line) }
	slices.SortStableFunc(all, byPlace)
	for _, d := range slices.CompactFunc(all, func(a, b sdk.Finding) bool { return byPlace(a, b) == 0 }) {
		if byPlace(d, f.Finding) != 0 {
			others = append(others, otherPlace{place(pipeline.Finding{Finding: d, Anchored: true}), d.Title})
		}
	}
	return others
}

// alsoAt is one sentence with the other places, each between quotes, or "".
func alsoAt(f pipeline.Finding, quote string) string {
	var places []string
	for _, other := range otherPlaces(f) {
		places = append(places, quote+other.Place+quote)
	}
	if len(places) == 0 {
		return ""
	}
	return "Also at " + strings.Join(places, ", ") + "."
}

// credit puts each reviewer between quotes. What became of a dropped finding is for [fateOf] to say.
func credit(f pipeline.Finding, quote string) string {
	checked := "; not validated"
	switch {
	case f.Reason != "":
		checked = ""
	case f.Validated && f.Reproduced() && f.Confidence < stage.DefaultThreshold:
		checked = fmt.Sprintf("; stands on its proof, though the validator gave it %d", f.Confidence)
	case f.Validated:
		checked = fmt.Sprintf("; validated, confidence %d", f.Confidence)
	}
	return fmt.Sprintf("Found by %s%s%s; id %s",
		quote+strings.Join(f.Reviewers, quote+", "+quote)+quote, checked, regrading(f, quote), f.ID)
}

// regrading says what the severity was, if a validator or a filter has changed it.
func regrading(f pipeline.Finding, quote string) (text string) {
	if f.ReviewerSeverity != "" {
		text = "; raised as " + string(f.ReviewerSeverity)
	}
	if f.RegradedBy != "" {
		text += fmt.Sprintf("; %s before the filter %s", f.OriginalSeverity, quote+f.RegradedBy+quote)
	}
	return text
}
