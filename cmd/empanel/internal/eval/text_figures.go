package eval

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// chance is the p at or above which a difference is put down to chance.
const chance = 0.05

func (r *Report) has(k kind) bool {
	return slices.ContainsFunc(r.Cases, func(c CaseReport) bool { return c.Kind == k })
}

// method says how findings were matched, and by whom.
func (r *Report) method(p page) {
	if r.has(labelled) {
		p.say("A finding matches one defect within %d lines of it.", r.Tolerance)
	}
	if r.has(escaped) {
		p.say("A defect in words is matched anywhere in the change. Other findings there may be true.")
	}
	if r.has(labelled) && (r.has(escaped) || r.has(ordinary)) {
		p.say("Precision, F1 and false alarms count only the cases that list all their defects.")
	}
	j := r.Judge
	if j == nil {
		return
	}
	name, what := cmp.Or(j.Model, j.Executor, "the default agent"), "must agree"
	if j.AgentOf != "" {
		p.say("No --judge was given, so the agent of %s is the judge, for every column.", j.AgentOf)
		what = "matches the defects in words"
	}
	if !r.dry {
		p.say("The judge, %s, %s. Its cost is apart: %s, in %s.",
			name, what, j.Spent.cost(), plural(j.Spent.Calls, "call"))
	}
}

// figures writes the rows on what was found.
func (r *Report) figures(p page) {
	if r.has(labelled) {
		p.across(r, "precision", func(c Pipeline) any { return percent(c.Precision) })
		p.across(r, "recall", func(c Pipeline) any { return percent(c.Recall) })
		p.across(r, "F1", func(c Pipeline) any { return percent(c.F1) })
	}
	p.across(r, "defects found", func(c Pipeline) any { return of(c.Found, c.Expected) })
	if first := r.Pipelines[0]; first.Expected > 0 {
		p.across(r, "  95% interval", func(c Pipeline) any { return c.Known.Found.interval() })
		p.across(r, "  of those, first", func(c Pipeline) any { return c.Known.First.text() })
		p.across(r, "  of those, high or worse", func(c Pipeline) any { return c.Known.High.text() })
		for _, needs := range slices.Sorted(maps.Keys(first.Known.ByNeeds)) {
			p.across(r, "  needs "+needs, func(c Pipeline) any { return c.Known.ByNeeds[needs].text() })
		}
	}
	if r.has(labelled) {
		p.across(r, "false alarms", func(c Pipeline) any {
			return of(c.labelled.reported-c.labelled.found, c.labelled.reported)
		})
		p.across(r, "  in clean cases", func(c Pipeline) any { return c.OnClean })
	}
	p.across(r, "findings per case", func(c Pipeline) any { return mean(c.FindingsPerCase) })
	if r.has(ordinary) {
		each := func(value *float64, n, commits int) string {
			return fmt.Sprintf("%s (%d in %d)", mean(value), n, commits)
		}
		p.across(r, "  per ordinary commit", func(c Pipeline) any {
			return each(c.Ordinary.PerCommit, c.Ordinary.Findings, c.Ordinary.Commits)
		})
		p.across(r, "    high or worse", func(c Pipeline) any {
			return each(c.Ordinary.HighPerCommit, c.Ordinary.High, c.Ordinary.Commits)
		})
	}
}

func (r *Report) comparisons(p page) {
	for _, c := range r.Pipelines {
		if v := c.Versus; v != nil && c.Expected > 0 {
			p.row()
			p.say("%s found %s that %s missed, and missed %d that it found.",
				c.Name, plural(v.OnlyThis, "defect"), v.Baseline, v.OnlyBaseline)
			p.say("%s", v.verdict(c.Name))
		}
	}
}

func (v Versus) verdict(name string) string {
	test := "exact sign test, " + strings.Replace(fmt.Sprintf("p = %.3f", v.P), "= 0.000", "< 0.001", 1)
	switch {
	case v.OnlyThis+v.OnlyBaseline == 0:
		return "These cases show no difference between the two in what they find."
	case v.P >= chance:
		return fmt.Sprintf("Chance alone could well give that result (%s).", test)
	case v.OnlyThis < v.OnlyBaseline:
		name = v.Baseline
	}
	return fmt.Sprintf("The lead of %s is more than chance would explain (%s).", name, test)
}
