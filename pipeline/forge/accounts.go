package forge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
)

// accounts are what a request's reviews have cost and raised, by UTC day.
type accounts struct {
	// Run is the last one that was added.
	Run    string   `json:"run,omitempty"`
	Spent  []spent  `json:"spent,omitempty"`
	Raised []raised `json:"raised,omitempty"`
}

// spent has no By for the reviews as a whole.
type spent struct {
	Day     string  `json:"day"`
	By      string  `json:"by,omitempty"`
	Reviews int     `json:"reviews"`
	Tokens  int     `json:"tokens"`
	USD     float64 `json:"usd,omitempty"`
}

type raised struct {
	Day string   `json:"day"`
	ID  string   `json:"id"`
	By  []string `json:"by"`
}

// maxRows bounds each list. The oldest rows go first.
const maxRows = 300

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// reviewerOf makes one name of "bug-review #1" and "bug-review #2".
func reviewerOf(label string) string {
	name, _, _ := strings.Cut(label, " #")
	return name
}

// add counts a run once, however often it is given.
func (a *accounts) add(r *pipeline.Result) {
	if a.Run == r.RunID {
		return
	}
	a.Run = r.RunID
	today, rows := day(r.StartedAt), map[string]spent{"": {Tokens: r.Usage.Tokens(), USD: r.Usage.CostUSD}}
	for _, stage := range r.Stages {
		for _, m := range stage.Members {
			if name := reviewerOf(m.Label); m.State == pipeline.Completed || m.State == pipeline.Failed {
				rows[name] = spent{Tokens: rows[name].Tokens + m.Usage.Tokens(), USD: rows[name].USD + m.Usage.CostUSD}
			}
		}
	}
	for _, by := range slices.Sorted(maps.Keys(rows)) {
		i := slices.IndexFunc(a.Spent, func(s spent) bool { return s.Day == today && s.By == by })
		if i < 0 {
			i, a.Spent = len(a.Spent), append(a.Spent, spent{Day: today, By: by})
		}
		row := &a.Spent[i]
		row.Reviews, row.Tokens, row.USD = row.Reviews+1, row.Tokens+rows[by].Tokens, row.USD+rows[by].USD
	}
	for _, f := range slices.Backward(r.Findings) {
		known := func(old raised) bool { return old.ID == f.ID || slices.Contains(f.Merged, old.ID) }
		if !slices.ContainsFunc(a.Raised, known) {
			var by []string
			for _, label := range f.Reviewers {
				by = append(by, reviewerOf(label))
			}
			a.Raised = append(a.Raised, raised{today, f.ID, slices.Compact(slices.Sorted(slices.Values(by)))})
		}
	}
	a.Spent, a.Raised = last(a.Spent, maxRows), last(a.Raised, maxRows)
}

// Tally is what a reviewer, or a stage of another kind, has cost and found.
type Tally struct {
	Reviews int     `json:"reviews"`
	Tokens  int     `json:"tokens"`
	CostUSD float64 `json:"cost_usd"`
	// Each finding is in one of these. Merged is one that was still open when its request was merged, with no
	// override. Open is one in a request that is open, or was closed without a merge.
	Fixed      int `json:"fixed"`
	Dismissed  int `json:"dismissed"`
	Overridden int `json:"overridden"`
	Merged     int `json:"merged"`
	Open       int `json:"open"`
}

// AddTo adds the request's reviews, and the findings that they first raised, from the first to the last UTC day.
// The key is the reviewer's name, and "" for the whole. The client must come from [Client.For].
func (c *Client) AddTo(ctx context.Context, tallies map[string]*Tally, first, last time.Time) error {
	s, err := c.summary(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the reviews of %s: %w", c.ref, err)
	}
	of := func(by string) *Tally {
		tallies[by] = cmp.Or(tallies[by], &Tally{})
		return tallies[by]
	}
	within := func(when string) bool { return day(first) <= when && when <= day(last) }
	for _, row := range s.Accounts.Spent {
		if within(row.Day) {
			t := of(row.By)
			t.Reviews, t.Tokens, t.CostUSD = t.Reviews+row.Reviews, t.Tokens+row.Tokens, t.CostUSD+row.USD
		}
	}
	for _, f := range s.Accounts.Raised {
		for _, by := range append([]string{""}, f.By...) {
			if within(f.Day) {
				*s.fate(f.ID, c.reviewed, of(by))++
			}
		}
	}
	return nil
}

// fate returns the count in which a finding belongs.
func (r *record) fate(id string, request Request, t *Tally) *int {
	named := finding.Finding{ID: id}
	holds := func(f finding.Finding) bool { return f.Holds(named) }
	i := slices.IndexFunc(r.Past.Findings, func(e memory.Entry) bool { return holds(e.Finding) })
	_, overridden := r.override(request.Head, request.Target)
	switch {
	case slices.ContainsFunc(r.Past.Dismissed, holds), r.Past.Last != nil &&
		slices.ContainsFunc(r.Past.Last.Dropped, func(f finding.Finding) bool { return f.Dismissed && holds(f) }):
		return &t.Dismissed
	case i >= 0 && r.Past.Findings[i].Closed, i < 0 && r.Lost == 0: // Only fixed ones are forgotten otherwise.
		return &t.Fixed
	case overridden:
		return &t.Overridden
	case request.Merged:
		return &t.Merged
	}
	return &t.Open
}
