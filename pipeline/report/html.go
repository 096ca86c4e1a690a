package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

var (
	//go:embed html/page.html
	pageTemplate string
	//go:embed html/page.css
	pageStyle string
	//go:embed html/page.js
	pageScript string
)

// webPage is what the template reads. Only Style and Script escape its escaping.
type webPage struct {
	*pipeline.Result
	Style  template.CSS
	Script template.JS
	Policy string

	// Opening is the first paragraph of the summary.
	Opening, Rest string
	// The cards are the findings, in the result's order.
	Cards, FixedCards, UnconfirmedCards, DroppedCards []card
	Severities, Finders                               []choice
	Shown                                             []shownFile
	DiffLost, Unfinished                              bool
	Timeline                                          []bar
}

// choice is a filter's checkbox, with the number of findings that passed.
type choice struct {
	Name  string
	Count int
}

func writeHTML(w io.Writer, r *pipeline.Result, options Options) error {
	// Parsed here and not at start, which every plugin process would pay for.
	t, err := template.New("page").Funcs(template.FuncMap{
		"line": func(text any) string { return Line(fmt.Sprint(text)) }, "text": Printable, "spans": spans,
		"labels": labels, "verdict": verdict, "footer": footer, "failures": Failures, "nextSteps": nextSteps,
		"estimate": estimate, "filesIn": filesIn, "place": place, "credit": credit, "count": count, "spent": Spent,
		"elapsed": elapsed, "state": stateWords, "scripted": func() string { return scriptedNotice }, "share": share,
		"proofOf": proofOf, "standing": standing, "stillOpen": stillOpen, "fateOf": fateOf,
		"otherPlaces": otherPlaces, "causes": causes, "lastPlace": lastPlace, "explanation": explanation,
		"spentBy": func(calls []pipeline.Execution) string { return SpentBy(calls...) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	// Printable turns CRLF into LF, as a browser does before it checks the hashes.
	style, script := Printable(pageStyle), Printable(pageScript)
	unconfirmed, rejected := setAside(r)
	p := webPage{
		Result: r, Style: template.CSS(style), Script: template.JS(script), Timeline: timeline(r),
		Policy: fmt.Sprintf("default-src 'none'; style-src '%s'; script-src '%s'; base-uri 'none'; form-action 'none'",
			hashSource(style), hashSource(script)),
		Unfinished: r.Status == pipeline.Incomplete, DiffLost: options.Diffs == nil && r.Status == pipeline.Complete,
	}
	p.Opening, p.Rest, _ = strings.Cut(strings.TrimSpace(r.Summary), "\n\n")
	p.Cards, p.FixedCards = cards(r.Findings), cards(r.Fixed)
	p.UnconfirmedCards, p.DroppedCards = cards(unconfirmed), cards(rejected)
	name(p.Cards, p.FixedCards, p.UnconfirmedCards, p.DroppedCards)
	if !p.Unfinished { // A diff with no finding in it would read as a clean one.
		p.Shown = showFiles(r.Files, options.Diffs, p.Cards)
	}
	p.Severities = choices(r, func(f pipeline.Finding) []string { return []string{string(f.Severity)} })
	slices.SortStableFunc(p.Severities,
		func(a, b choice) int { return sdk.Severity(b.Name).Rank() - sdk.Severity(a.Name).Rank() })
	p.Finders = choices(r, func(f pipeline.Finding) []string { return f.Reviewers })
	out := bufio.NewWriter(w)
	if err := t.Execute(out, p); err != nil {
		return err
	}
	return out.Flush()
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

func choices(r *pipeline.Result, namesOf func(pipeline.Finding) []string) (all []choice) {
	for i, f := range slices.Concat(r.Findings, r.Fixed, r.Dropped) {
		for _, name := range namesOf(f) {
			at := slices.IndexFunc(all, func(c choice) bool { return c.Name == name })
			if at < 0 {
				at, all = len(all), append(all, choice{Name: name})
			}
			if i < len(r.Findings) {
				all[at].Count++
			}
		}
	}
	slices.SortFunc(all, func(a, b choice) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// labels puts one on each line, for the filters.
func labels(names []string) string {
	var lines []string
	for _, name := range names {
		lines = append(lines, Line(name))
	}
	return strings.Join(lines, "\n")
}

// span is plain text and the code that follows it. Code is all the Markdown that the page reads.
type span struct{ Text, Code, Block string }

var quotedCode = regexp.MustCompile("(?s)\n*```[^\n`]*\n(.*?)\n *```\n*|`([^`\n]+)`")

func spans(text string) (all []span) {
	text = strings.TrimSpace(Printable(text))
	for {
		m := quotedCode.FindStringSubmatchIndex(text)
		switch {
		case m == nil:
			return append(all, span{Text: text})
		case m[2] >= 0:
			all = append(all, span{Text: text[:m[0]], Block: text[m[2]:m[3]]})
		default:
			all = append(all, span{Text: text[:m[0]], Code: text[m[4]:m[5]]})
		}
		text = text[m[1]:]
	}
}

func elapsed(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// stateWords names the state of a file or a member.
func stateWords(state string) string {
	return cmp.Or(map[string]string{pipeline.Pending: "not done", pipeline.NotNeeded: "not needed"}[state], Line(state))
}

// share is a percentage of the run's cost, or of its tokens if no price is known.
func share(part, whole sdk.Usage) string {
	if whole.CostUSD > 0 {
		return percent(part.CostUSD / whole.CostUSD)
	}
	return percent(float64(part.Tokens()) / float64(max(1, whole.Tokens())))
}

func percent(fraction float64) string { return fmt.Sprintf("%.1f%%", 100*min(1, max(0, fraction))) }

// bar is an execution on the timeline. N is its number in `empanel show --calls`.
type bar struct {
	pipeline.Execution
	N           int
	Left, Width string
}

func timeline(r *pipeline.Result) (bars []bar) {
	whole := float64(max(1, r.DurationMS))
	for i, e := range r.Executions {
		const least = 0.005 // so that an instant can be seen
		left := float64(e.StartedAt.Sub(r.StartedAt).Milliseconds()) / whole
		width := max(least, float64(e.DurationMS)/whole)
		if e.Cached {
			width = 0
		}
		bars = append(bars, bar{e, i + 1, percent(min(left, 1-least)), percent(width)})
	}
	return bars
}
