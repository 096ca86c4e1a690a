package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	width = 80
	// maxListed bounds a list that is there for the record. The JSON has all of it.
	maxListed = 20

	bold, faint, red, green, yellow, cyan = "1", "2", "1;31", "32", "1;33", "36"
)

var severityStyles = map[sdk.Severity]string{sdk.Critical: red, sdk.High: red, sdk.Medium: yellow, sdk.Low: cyan}

type page struct {
	strings.Builder
	color bool
}

func (p *page) paint(style, text string) string {
	if !p.color || style == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// line writes one line, whatever the text holds.
func (p *page) line(style, indent, text string) {
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		indent += `\` // In a CI log it would be a workflow command.
	}
	p.WriteString(indent + p.paint(style, Line(text)) + "\n")
}

// prose writes wrapped text. It is always indented, so that it cannot pass for the report's own lines.
func (p *page) prose(style, indent, text string) {
	for paragraph := range strings.Lines(Printable(text)) {
		row := ""
		for _, word := range strings.SplitAfter(strings.TrimRight(paragraph, "\n"), " ") {
			if row != "" && utf8.RuneCountInString(indent+row+strings.TrimRight(word, " ")) > width {
				p.line(style, indent, strings.TrimRight(row, " "))
				row = ""
			}
			row += word
		}
		p.line(style, indent, row)
	}
}

func writeText(w io.Writer, r *pipeline.Result, options Options) error {
	p := &page{color: options.Color}
	if r.Scripted {
		p.line(yellow, "", scriptedNotice)
	}
	for _, note := range r.Notes {
		p.line("", "", note)
	}
	p.line(bold, "", "Change: "+r.Change.Description)
	p.WriteString("\n")
	switch r.Status {
	case pipeline.Planned:
		p.plan(r)
	case pipeline.Incomplete:
		p.WriteString(Failures(r) + "\n")
	case pipeline.Complete:
		p.findings(r, options.Unfold)
	case pipeline.Empty:
	}
	var skipped []string
	for _, f := range filesIn(r, pipeline.Skipped) {
		skipped = append(skipped, f.Path+": "+f.Reason)
	}
	p.list(skippedTitle(r)+":", skipped)

	p.list("Spent:", costs(r))

	if ran(r) {
		for _, line := range footer(r) {
			p.line(faint, "", line)
		}
		p.WriteString("\n")
	}
	p.ending(r, options.Unfold)
	_, err := io.WriteString(w, p.String())
	return err
}

// Dropped writes the findings that did not pass, whole and each with its reason.
func Dropped(w io.Writer, r *pipeline.Result, color bool) error {
	p := &page{color: color}
	if r.Scripted {
		p.line(yellow, "", scriptedNotice)
	}
	for _, f := range r.Dropped {
		p.finding(f)
	}
	p.line(bold, "", count(len(r.Dropped), "finding")+" dropped. "+verdict(r))
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) list(title string, items []string) {
	if len(items) == 0 {
		return
	}
	p.line(bold, "", title)
	for _, item := range items[:min(len(items), maxListed)] {
		p.line("", "  ", item)
	}
	if len(items) > maxListed {
		p.line(faint, "  ", fmt.Sprintf("and %d more; --format json lists them all", len(items)-maxListed))
	}
	p.WriteString("\n")
}

func (p *page) findings(r *pipeline.Result, unfold bool) {
	if r.Summary != "" {
		p.prose("", "  ", r.Summary)
		p.WriteString("\n")
	}
	var open, dropped []string
	for _, f := range r.Findings {
		if !minor(f) || unfold {
			p.finding(f)
		}
	}
	unconfirmed, rejected := setAside(r)
	for _, f := range unconfirmed {
		open = append(open, fmt.Sprintf("%s %s (%s, confidence %d)", place(f), f.Title, f.Severity, f.Confidence))
	}
	for _, f := range rejected {
		// A model's reason can fill the screen.
		dropped = append(dropped, place(f)+" "+sentence(f.Title)+" "+redact.Clip(fateOf(f).String(), 160))
	}
	p.list(unconfirmedTitle+" (empanel show --dropped says more):", open)
	p.list("Dropped (empanel show --dropped says more):", dropped)
}

func (p *page) finding(f pipeline.Finding) {
	p.WriteString(p.paint(severityStyles[f.Severity], mark(f)) + "  " + p.paint(bold, Line(place(f))) + "\n")
	p.prose(bold, "  ", f.Title)
	p.WriteString("\n")
	code := func(style, margin, text string) {
		p.line(style, "  ", strings.TrimRight(margin+strings.ReplaceAll(text, "\t", "    "), " "))
	}
	for _, line := range f.Excerpt {
		if line.Number >= f.Line && line.Number <= cmp.Or(f.EndLine, f.Line) {
			code("", fmt.Sprintf("> %4d | ", line.Number), line.Text)
		} else {
			code(faint, fmt.Sprintf("  %4d | ", line.Number), line.Text)
		}
	}
	for line := range strings.Lines(unplacedQuote(f)) {
		code("", "quoted | ", strings.TrimRight(line, "\r\n"))
	}
	if len(f.Excerpt) > 0 || unplacedQuote(f) != "" {
		p.WriteString("\n")
	}
	p.prose("", "  ", explanation(f))
	p.prose("", "  ", alsoAt(f, ""))
	p.prose("", "  ", stillOpen(f))
	p.proof(f)
	if f.Suggestion != "" {
		p.line("", "  ", "Suggestion:")
		for line := range strings.Lines(f.Suggestion) {
			code(green, "       + ", strings.TrimRight(line, "\r\n"))
		}
	}
	if f.NeedsDecision != "" {
		p.prose(yellow, "  ", "Your decision: "+f.NeedsDecision)
	}
	if f.Reason != "" {
		p.prose(yellow, "  ", fateOf(f).String())
	}
	for _, line := range strings.SplitN(credit(f, ""), "; ", 2) {
		p.prose(faint, "  ", line)
	}
	p.WriteString("\n")
}

func (p *page) plan(r *pipeline.Result) {
	p.line(bold, "", "Stages of pipeline "+r.Pipeline+":")
	for _, stage := range r.Stages {
		p.line("", "  ", stage.Name)
		for _, m := range stage.Members {
			p.line("", "    ", fmt.Sprintf("%-20s %s", m.Label, assignment(m)))
		}
	}
	p.WriteString("\n")
	if pending := filesIn(r, pipeline.Pending); len(pending) > 0 {
		p.line(bold, "", "Files:")
		for _, f := range pending {
			p.line("", "  ", fmt.Sprintf("%-10s %s", f.Change, f.Path))
		}
		p.WriteString("\n")
	}
	p.line("", "", estimate(r))
	p.WriteString("\n")
}

// assignment says how many files a member would be given, and what would run it.
func assignment(m pipeline.Member) string {
	switch {
	case m.LeftOut != "":
		return "left out: " + m.LeftOut
	case m.State == pipeline.NotNeeded:
		return "not needed"
	case m.Executor == "":
		return count(m.Files, "file") + ", no model"
	}
	text := fmt.Sprintf("%s, %s, %s", count(m.Files, "file"), m.Executor, cmp.Or(m.Model, "default model"))
	if m.Thinking != "" {
		text += ", thinking " + m.Thinking
	}
	return text
}

func estimate(r *pipeline.Result) string {
	return fmt.Sprintf("Estimate: %s, about %s, before validation, thinking and tool use.",
		count(r.Estimate.Calls, "call"), Spent(sdk.Usage{Input: r.Estimate.Tokens, CostUSD: r.Estimate.CostUSD}))
}
