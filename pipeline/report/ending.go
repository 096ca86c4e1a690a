package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
)

// ending is what stays on the screen: a line for each finding, worst last, the verdict, and what to run next.
func (p *page) ending(r *pipeline.Result, unfold bool) {
	const fixed = "FIXED"
	markWidth := len(fixed)
	for _, f := range r.Findings {
		markWidth = max(markWidth, len(mark(f)))
	}
	row := func(style, mark string, f pipeline.Finding, text string) {
		fmt.Fprintf(p, "  %s  %s  %s\n", p.paint(faint, Line(f.ID)),
			p.paint(style, fmt.Sprintf("%-*s", markWidth, Line(mark))), Line(text))
	}
	for _, f := range r.Fixed {
		f.Recheck = redact.Clip(f.Recheck, 100) // A model's reason can fill the screen.
		row(green, fixed, f, lastPlace(f)+" "+fixedWords(f))
	}
	for _, f := range slices.Backward(r.Findings) {
		text := place(f) + " " + f.Title
		if was := regrading(f, ""); was != "" && minor(f) && !unfold { // This line is all that it gets.
			text += " (" + strings.TrimPrefix(was, "; ") + ")"
		}
		row(severityStyles[f.Severity], mark(f), f, text)
	}
	if len(r.Fixed)+len(r.Findings) > 0 {
		p.WriteString("\n")
	}
	style := bold
	if r.Status == pipeline.Incomplete {
		style = red
	} else if r.Status == pipeline.Complete && len(r.Findings) == 0 {
		style = green
	}
	p.line(style, "", verdict(r))
	lead := "Next: "
	for _, next := range nextCommands(r, unfold) {
		fmt.Fprintf(p, "%sempanel %-26s%s\n", lead, Line(next.command), p.paint(faint, "# "+next.does))
		lead = "      "
	}
}

type nextCommand struct{ command, does string }

// nextCommands offers each command for the worst finding that it can act on.
func nextCommands(r *pipeline.Result, unfold bool) (next []nextCommand) {
	if len(r.Findings) == 0 || r.Change.Dir == "" {
		return nil
	}
	proved := func(f pipeline.Finding) bool { return f.Reproduced() && len(f.Proof.Files) > 0 }
	if i := slices.IndexFunc(r.Findings, proved); i >= 0 {
		next = append(next, nextCommand{"proof " + r.Findings[i].ID, "keep its failing test"})
	}
	if i := slices.IndexFunc(r.Findings, func(f pipeline.Finding) bool { return f.Suggestion != "" }); i >= 0 {
		next = append(next, nextCommand{"apply " + r.Findings[i].ID, "take its suggestion"})
	}
	worst := r.Findings[0].ID
	if slices.ContainsFunc(r.Panel(), func(m pipeline.Member) bool { return m.Executor != "" }) {
		next = append(next, nextCommand{"ask " + worst + ` "Why?"`, "ask about it"})
		// With no flag, fix works on the change that a review with no flag takes.
		if strings.HasPrefix(r.Change.Description, "work since") {
			next = append(next, nextCommand{"fix", "have the findings fixed"})
		}
	} else {
		next = append(next, nextCommand{"dismiss " + worst, "if it is a false alarm"})
	}
	if !unfold && slices.ContainsFunc(r.Findings, minor) {
		next = append(next, nextCommand{"show --unfold", "read the low findings whole"})
	}
	return next
}
