package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// The wording for who reviewed, and at what cost.

// Spent puts usage in a few words, such as "12.3k tokens, $0.04".
func Spent(usage sdk.Usage) string {
	text := tokens(usage.Tokens())
	switch {
	case usage.CostUSD >= 0.1:
		text += fmt.Sprintf(", $%.2f", usage.CostUSD)
	case usage.CostUSD > 0:
		text += fmt.Sprintf(", $%.4f", usage.CostUSD)
	}
	return text
}

// SpentBy is [Spent] for what the calls used together. Where an executor did not report that, it says so.
func SpentBy(calls ...pipeline.Execution) string {
	var total sdk.Usage
	paid, unreported := false, false
	for _, e := range calls {
		if e.Prompted && !e.Cached {
			paid, unreported = true, unreported || e.OK && e.Usage.Tokens() == 0
		}
		total = total.Add(e.Usage)
	}
	switch {
	case paid && total == sdk.Usage{}:
		return "an unknown number of tokens"
	case unreported:
		return "at least " + Spent(total)
	}
	return Spent(total)
}

func tokens(n int) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.2fM tokens", float64(n)/1e6)
	case n >= 1e3:
		return fmt.Sprintf("%.1fk tokens", float64(n)/1e3)
	}
	return count(n, "token")
}

// modelOf names the model that ran, or says that this is not known.
func modelOf(e pipeline.Execution) string {
	if e.ModelCheck == "unreported" {
		return cmp.Or(e.RequestedModel, "the default model") + " (unreported by " + e.Title + ")"
	}
	return e.ResolvedModel.String()
}

// costs gives what each stage spent, and each reviewer of it.
func costs(r *pipeline.Result) (rows []string) {
	for _, s := range r.Stages {
		var total sdk.Usage
		var members []string
		for _, m := range s.Members {
			if total = total.Add(m.Usage); m.Usage.Tokens() > 0 && m.Label != s.Name {
				members = append(members, fmt.Sprintf("  %-20s %s", m.Label, Spent(m.Usage)))
			}
		}
		if total.Tokens() > 0 {
			rows = append(append(rows, fmt.Sprintf("%-22s %s", s.Name, Spent(total))), members...)
		}
	}
	return rows
}

// footer says who reviewed, with what, and at what cost.
func footer(r *pipeline.Result) []string {
	var models []string
	calls, saved, unpriced := 0, 0, false
	for _, e := range r.Executions {
		if !e.Prompted {
			continue
		}
		if name := modelOf(e); !slices.Contains(models, name) && (e.OK || e.ResolvedModel != nil) {
			models = append(models, name)
		}
		if calls++; e.Cached {
			saved++
		}
		unpriced = unpriced || e.Usage.Tokens() > 0 && e.Usage.CostUSD == 0
	}
	who := fmt.Sprintf("Pipeline %s, %d/%d reviewers completed", r.Pipeline, r.Reviewers.Completed, r.Reviewers.Total)
	if r.Status == pipeline.Incomplete { // "5/5 completed" would read as a result, though a later stage failed.
		who = "Pipeline " + r.Pipeline + " did not finish"
	}
	if len(models) > 0 {
		who += ", on " + strings.Join(models, ", ")
	}
	cost := "No model was called"
	if calls > 0 {
		cost = count(calls, "call")
		if saved > 0 {
			cost += fmt.Sprintf(" (%d saved from an earlier run)", saved)
		}
		cost += ", " + SpentBy(r.Executions...)
	}
	if unpriced && r.Usage.CostUSD > 0 {
		cost += " for the models whose price is known"
	} else if unpriced {
		cost += ", price unknown"
	}
	// Rounded down, so that 100% means all.
	if input := r.Usage.Tokens() - r.Usage.Output; input > 0 && r.Usage.CacheRead+r.Usage.CacheWrite > 0 {
		cost += fmt.Sprintf("; %d%% of input read from a cache", 100*r.Usage.CacheRead/input)
	} else if input > 0 {
		cost += "; no use of a cache was reported"
	}
	took := (time.Duration(r.DurationMS) * time.Millisecond).Round(100 * time.Millisecond)
	lines := []string{who, fmt.Sprintf("%s; %s; run %s", cost, took, r.RunID)}
	for _, p := range r.Packs {
		lines = append(lines, fmt.Sprintf("Shared config %s %s, at commit %.12s", p.Address, p.Ref, p.Commit))
	}
	for _, m := range r.Panel() {
		if m.State == pipeline.NotNeeded && m.LeftOut == "" { // The notes name the others.
			lines = append(lines, m.Label+" was not needed: it has no file to review")
		}
	}
	return lines
}
