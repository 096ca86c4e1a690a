package eval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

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
		p.row(c.Name, len(c.Expected))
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
}

func (r *Report) scores(p page) {
	partial := r.Compared < len(r.Cases)
	if partial {
		p.say("INCOMPLETE: only the cases that every pipeline completed are scored: %d of %d.",
			r.Compared, len(r.Cases))
	}
	p.say("A finding matches one defect within %d lines of it.", r.Tolerance)
	if j := r.Judge; j != nil {
		p.say("The judge, %s, must agree. Its cost is apart: %s.", j.Model, j.Spent.cost())
	}
	p.row()
	p.across(r, "", func(c Pipeline) any { return c.Name })
	p.across(r, "model", func(c Pipeline) any { return cmp.Or(strings.Join(c.Models, ", "), "-") })
	p.across(r, "cases completed", func(c Pipeline) any { return of(c.Completed, len(r.Cases)) })
	if r.Compared > 0 {
		p.across(r, "precision", func(c Pipeline) any { return percent(c.Precision) })
		p.across(r, "recall", func(c Pipeline) any { return percent(c.Recall) })
		p.across(r, "F1", func(c Pipeline) any { return percent(c.F1) })
		p.across(r, "defects found", func(c Pipeline) any { return of(c.Found, c.Expected) })
		p.across(r, "false alarms", func(c Pipeline) any { return of(c.Reported-c.Found, c.Reported) })
		p.across(r, "  in clean cases", func(c Pipeline) any { return c.OnClean })
		p.across(r, "removed by validation", func(c Pipeline) any { return c.Removed })
		p.across(r, "  defects lost by that", func(c Pipeline) any { return c.Lost })
		p.across(r, "tokens", func(c Pipeline) any { return c.Spent.floor(fmt.Sprint(c.Spent.Usage.Tokens())) })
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
		r.reviewers(p)
	}
	r.cases(p)
}

func (r *Report) reviewers(p page) {
	for _, c := range r.Pipelines {
		p.row()
		p.say("Reviewers of %s", c.Name)
		p.row("", "prec.", "recall", "F1", "only", "removed", "lost", "cost", "time")
		for _, m := range c.Reviewers {
			p.row(m.Label, percent(m.Precision), percent(m.Recall), percent(m.F1),
				m.Only, m.Removed, m.Lost, m.Spent.cost(), m.Spent.time())
		}
	}
	p.row()
	p.say("only: defects that no other reviewer found. removed: its findings that")
	p.say("validation removed. lost: defects among those.")
}

func (r *Report) cases(p page) {
	p.row()
	p.across(r, "defects found", func(c Pipeline) any { return c.Name })
	for _, c := range r.Cases {
		cells := []any{c.Name}
		for _, run := range c.Runs {
			cells = append(cells, run.cell(len(c.Expected)))
		}
		p.row(cells...)
	}
}

func (run CaseRun) cell(expected int) string {
	if run.Problem != "" {
		return "INCOMPLETE"
	}
	alarms := len(slices.DeleteFunc(slices.Clone(run.Findings), func(f Finding) bool { return f.Matches != nil }))
	text := of(len(run.Findings)-alarms, expected)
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

func of(part, whole int) string { return fmt.Sprintf("%d of %d", part, whole) }

func percent(ratio *float64) string {
	if ratio == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100**ratio)
}

func dollars(amount float64) string {
	if amount > 0 && amount < 0.1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

// floor marks a figure that leaves out saved calls.
func (s Spent) floor(figure string) string {
	switch s.SavedCalls {
	case 0:
		return figure
	case s.Calls:
		return "saved"
	}
	return ">" + figure
}

func (s Spent) cost() string {
	switch {
	case s.UnpricedCalls == 0:
		return s.floor(dollars(s.Usage.CostUSD))
	case s.Usage.CostUSD == 0:
		return "unknown"
	}
	return ">" + dollars(s.Usage.CostUSD)
}

func (s Spent) time() string {
	d, unit := time.Duration(s.DurationMS)*time.Millisecond, 100*time.Millisecond
	if d > time.Minute {
		unit = time.Second
	} else if d < time.Second {
		unit = time.Millisecond
	}
	return s.floor(d.Round(unit).String())
}
