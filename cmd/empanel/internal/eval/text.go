package eval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// page gathers lines. Neighbours with several cells form a table.
type page struct{ *tabwriter.Writer }

func (p page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = report.Line(fmt.Sprint(cell))
	}
	fmt.Fprintln(p, strings.Join(texts, "\t"))
}

func (p page) say(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// across writes a row with a cell for each pipeline.
func (p page) across(r *Report, title string, cell func(Pipeline) any) {
	cells := []any{title}
	for _, column := range r.Pipelines {
		cells = append(cells, cell(column))
	}
	p.row(cells...)
}

// Text returns the report as tables.
func (r *Report) Text() string {
	var out strings.Builder
	p := page{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	if r.Scripted {
		p.say("SCRIPTED: answers come from a script. These figures say nothing of any model.")
	}
	if r.dry {
		r.plan(p)
	} else {
		r.scores(p)
	}
	r.incomplete(p)
	_ = p.Flush() // A strings.Builder takes all.
	return out.String()
}

func (r *Report) plan(p page) {
	p.say("Dry run: no model was called.")
	p.row()
	p.row("case", "defects")
	for _, c := range r.Cases {
		if c.Kind == ordinary {
			p.row(c.Name, "none known")
		} else {
			p.row(c.Name, len(c.Expected))
		}
	}
	p.row()
	p.across(r, "estimate", func(c Pipeline) any { return c.Name })
	p.across(r, "calls", func(c Pipeline) any { return c.Estimate.Calls })
	p.across(r, "tokens", func(c Pipeline) any { return c.Estimate.Tokens })
	p.across(r, "cost", func(c Pipeline) any {
		if c.Estimate.CostUSD == 0 && c.Estimate.Calls > 0 {
			return "unknown"
		}
		return dollars(c.Estimate.CostUSD)
	})
	p.row()
	p.say("The estimate leaves out tool use, thinking, validation and a judge.")
	p.say("Its cost counts only the models that have a price in config.")
	if r.Judge != nil {
		r.method(p)
	}
}

func (r *Report) scores(p page) {
	partial := r.Compared < len(r.Cases)
	if partial {
		p.say("INCOMPLETE: only the cases that every pipeline completed are scored: %d of %d.",
			r.Compared, len(r.Cases))
	}
	r.method(p)
	p.row()
	p.across(r, "", func(c Pipeline) any { return c.Name })
	p.across(r, "model", func(c Pipeline) any { return cmp.Or(strings.Join(c.Models, ", "), "-") })
	p.across(r, "cases completed", func(c Pipeline) any { return of(c.Completed, len(r.Cases)) })
	if r.Compared > 0 {
		r.figures(p)
		p.across(r, "removed by validation", func(c Pipeline) any { return c.Removed })
		p.across(r, "  defects lost by that", func(c Pipeline) any { return c.Lost })
		p.across(r, "calls", func(c Pipeline) any { return c.Spent.Calls })
		p.across(r, "tokens", func(c Pipeline) any { return c.Spent.tokens() })
		p.across(r, "cost", func(c Pipeline) any { return c.Spent.cost() })
		p.across(r, "time", func(c Pipeline) any { return c.Spent.time() })
	}
	if partial {
		p.across(r, "found in unscored cases", func(c Pipeline) any { return c.FoundElsewhere })
		p.across(r, "cost with those cases", func(c Pipeline) any { return c.Total.cost() })
	}
	if slices.ContainsFunc(r.Pipelines, func(c Pipeline) bool { return c.Total.SavedCalls > 0 }) {
		p.across(r, "saved calls", func(c Pipeline) any { return of(c.Total.SavedCalls, c.Total.Calls) })
		p.row()
		p.say("Cost and time leave out saved calls. To measure them, pass --fresh.")
	}
	if r.Compared > 0 {
		r.comparisons(p)
		r.reviewers(p)
	}
	r.cases(p)
}

func (r *Report) reviewers(p page) {
	for _, c := range r.Pipelines {
		p.row()
		p.say("Reviewers of %s", c.Name)
		row := func(cells ...any) {
			if !r.has(labelled) {
				cells = slices.Concat(cells[:1], cells[2:3], cells[4:]) // Without precision and F1.
			}
			p.row(cells...)
		}
		row("", "prec.", "recall", "F1", "only", "removed", "lost", "cost", "time", "kept", "alone")
		for _, m := range c.Reviewers {
			row(m.Label, percent(m.Precision), percent(m.Recall), percent(m.F1),
				m.Only, m.Removed, m.Lost, m.Spent.cost(), m.Spent.time(), m.Reported, m.Alone)
		}
	}
	p.row()
	p.say("only: defects that no other reviewer found. removed: its findings that")
	p.say("validation removed. lost: defects among those. kept: its findings in the")
	p.say("result. alone: those of them that no other reviewer raised.")
}

func (r *Report) cases(p page) {
	p.row()
	p.across(r, "defects found", func(c Pipeline) any { return c.Name })
	for _, c := range r.Cases {
		cells := []any{c.Name}
		for _, run := range c.Runs {
			cells = append(cells, run.cell(c))
		}
		p.row(cells...)
	}
}

func (run CaseRun) cell(c CaseReport) string {
	findings := plural(len(run.Findings), "finding")
	switch i := run.finding(0); {
	case run.Problem != "":
		return "INCOMPLETE"
	case c.Kind == ordinary:
		return fmt.Sprintf("ordinary: %s, %d high or worse", findings, run.high())
	case c.Kind == escaped && i >= 0:
		return fmt.Sprintf("rank %s, %s", of(i+1, len(run.Findings)), run.Findings[i].Severity)
	case c.Kind == escaped && run.Lost > 0:
		return "lost in validation, " + findings
	case c.Kind == escaped:
		return "missed, " + findings
	}
	alarms := len(slices.DeleteFunc(slices.Clone(run.Findings), func(f Finding) bool { return f.Matches != nil }))
	text := of(len(run.Findings)-alarms, len(c.Expected))
	if alarms > 0 {
		text += fmt.Sprintf(", %d false", alarms)
	}
	return text
}

func (r *Report) incomplete(p page) {
	if r.Status != pipeline.Incomplete {
		return
	}
	p.row()
	p.say("INCOMPLETE. The same command, without --fresh, pays only for what is left:")
	for _, c := range r.Cases {
		for i, run := range c.Runs {
			if run.Problem != "" {
				p.say("  %s, %s: %.300s", c.Name, r.Pipelines[i].Name, run.Problem)
			}
		}
	}
}
