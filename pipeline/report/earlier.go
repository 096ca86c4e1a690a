package report

import (
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
)

// The wording for how a review stands to the earlier ones of its branch.

func isOpen(f pipeline.Finding) bool { return f.State == pipeline.Open }

// continues reports whether an earlier review left anything for this one. If not, "new" would say nothing.
func continues(r *pipeline.Result) bool {
	return len(r.Fixed) > 0 || slices.ContainsFunc(r.Findings, isOpen)
}

// withStates returns a result whose findings have a state only if that is worth telling.
func withStates(r *pipeline.Result) *pipeline.Result {
	if continues(r) {
		return r
	}
	first := *r
	first.Findings = slices.Clone(r.Findings)
	for i := range first.Findings {
		first.Findings[i].State = ""
	}
	return &first
}

// standing is a finding's state in words. One that was dropped has none.
func standing(f pipeline.Finding) string {
	if f.Reason != "" {
		return ""
	}
	return map[string]string{pipeline.New: "new", pipeline.Open: "still open"}[f.State]
}

// sinceEarlier is the verdict's count of each state, or "".
func sinceEarlier(r *pipeline.Result) string {
	switch {
	case !continues(r):
		return ""
	case len(r.Findings) == 0:
		return fmt.Sprintf("; %d fixed", len(r.Fixed))
	}
	fresh := len(slices.DeleteFunc(slices.Clone(r.Findings), isOpen))
	return fmt.Sprintf("; %d new, %d still open, %d fixed", fresh, len(r.Findings)-fresh, len(r.Fixed))
}

// stillOpen says why a recheck left the finding open, or is "".
func stillOpen(f pipeline.Finding) string {
	if !isOpen(f) || f.Recheck == "" {
		return ""
	}
	return "Still open: " + f.Recheck
}

// fixedWords is a fixed finding's title and the reason.
func fixedWords(f pipeline.Finding) string {
	if f.Recheck == "" {
		return f.Title
	}
	return f.Title + " (" + f.Recheck + ")"
}

// lastPlace is where a fixed finding was. That its line is gone is no news.
func lastPlace(f pipeline.Finding) string {
	f.Anchored = true
	return place(f)
}
