package mine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// List has a line for each case that the plan may give.
func (p *Plan) List() (lines []string) {
	for _, c := range p.candidates {
		f := c.fixes[0]
		where := f.place.path
		if f.place.line > 0 {
			where = fmt.Sprint(where, ":", f.place.line)
		}
		lines = append(lines, fmt.Sprintf("%s  %s  %4d lines  %-10s  fixed by %s  %s",
			c.cause.short(), c.Date, c.Lines, f.link, f.short(), where))
	}
	for _, c := range p.drawn {
		lines = append(lines, fmt.Sprintf("%.10s  %s  %4d lines  ordinary", c.Head, c.Date, c.Lines))
	}
	return lines
}

// Summary says what was found, what was left out and why, and what the calls cost.
func (p *Plan) Summary(r *Result) (lines []string) {
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if p.repository.shallow {
		say("This is a shallow clone, so older causes are missed; `git fetch --unshallow` brings them.")
	}
	say("Read %s. Fixes name %s, and the place was traced for %d.",
		count(p.commits, "commit"), count(p.causes, "cause"), len(p.candidates))
	if len(p.leftOut) > 0 {
		say("Left out (--log-level info names each commit):")
	}
	byCount := func(a, b string) int { return cmp.Or(p.leftOut[b]-p.leftOut[a], cmp.Compare(a, b)) }
	for _, why := range slices.SortedFunc(maps.Keys(p.leftOut), byCount) {
		say("%6d %s", p.leftOut[why], why)
	}
	if p.causes == 0 {
		say(`A fix names its cause with words such as "Fixes: COMMIT" or "regression in #123", or by reverting it.`)
	}
	cost := count(r.usage.Tokens(), "token")
	if r.usage.CostUSD > 0 {
		cost += fmt.Sprintf(", $%.4f", r.usage.CostUSD)
	}
	ordinary := count(len(p.drawn), "ordinary commit")
	if r.dryRun {
		if cost += ", and what the agent reads"; r.calls > 0 && r.usage.Tokens() == 0 {
			cost = "their cost is unknown until an agent is set up (see `empanel doctor`)"
		}
		say("A run would draw %s and make about %s: %s. No model was called.", ordinary, count(r.calls, "call"), cost)
		return lines
	}
	if r.calls > r.saved && r.usage.Tokens() == 0 {
		cost = "an unknown number of tokens"
	}
	say("Made %s with a defect and %s, in %s (%d saved): %s.",
		count(r.defects, "case"), ordinary, count(r.calls, "call"), r.saved, cost)
	if r.scripted {
		say("SCRIPTED: the defects were worded by a script, and not by a model.")
	}
	if r.Failed > 0 {
		say("INCOMPLETE: the calls for %s failed. Run the same command again; it pays only for those.",
			count(r.Failed, "cause"))
	}
	return lines
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
