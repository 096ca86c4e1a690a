package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// Gather adds a stage's findings to the candidates. Those with the same place and title become one.
func Gather(candidates, found []Finding) []Finding {
	type key struct {
		id, side string
		line     int
	}
	// The original id is in the key, because a twin on another line gets a new one.
	keyOf := func(f Finding) key { return key{store.Digest(f.Place, titleKey(f.Title)), f.Side, f.Line} }
	candidates = slices.Clone(candidates)
	at, taken := map[key]int{}, map[string]bool{}
	for i, c := range candidates {
		at[keyOf(c)], taken[c.ID] = i, true
	}
	slices.SortStableFunc(found, ByPlace)
	for _, f := range found {
		if i, ok := at[keyOf(f)]; ok {
			if c := &candidates[i]; !c.Validated {
				c.Confidence = max(c.Confidence, f.Confidence)
			}
			candidates[i].absorb(f)
			continue
		}
		for id, n := f.ID, 2; taken[f.ID]; n++ {
			f.ID = store.Digest(id, n)[:12]
		}
		at[keyOf(f)], taken[f.ID] = len(candidates), true
		candidates = append(candidates, f)
	}
	return candidates
}

// ByPlace orders findings by path and line.
func ByPlace(a, b Finding) int { return cmp.Or(cmp.Compare(a.Path, b.Path), a.Line-b.Line) }

// absorb credits a duplicate's reviewers and keeps what it adds.
func (f *Finding) absorb(duplicate Finding) {
	f.Reviewers = union(f.Reviewers, duplicate.Reviewers)
	f.RelatedFiles = union(f.RelatedFiles, duplicate.RelatedFiles)
	f.DependsOn = union(f.DependsOn, duplicate.DependsOn)
	f.NeedsDecision = cmp.Or(f.NeedsDecision, duplicate.NeedsDecision)
	if duplicate.Reproduced() && !f.Reproduced() {
		f.Proof, f.Advisory = duplicate.Proof, false
	}
	if duplicate.Severity.Rank() > f.Severity.Rank() {
		f.Severity = duplicate.Severity
	}
	if duplicate.Path != f.Path {
		f.RelatedFiles = union(f.RelatedFiles, []string{duplicate.Path})
	}
	f.AlsoAt = union(f.AlsoAt, duplicate.AlsoAt)
	if duplicate.Path != f.Path || duplicate.Line != f.Line {
		f.AlsoAt = union(f.AlsoAt, []string{fmt.Sprintf("%s:%d %s", duplicate.Path, duplicate.Line, duplicate.Title)})
	} else if f.Suggestion == "" && f.EndLine == duplicate.EndLine && f.Side == duplicate.Side {
		f.Suggestion = duplicate.Suggestion
	}
}

var alsoAt = lazy.Regexp(`(?s)^(.*?):(\d+) (.*)$`)

// Duplicates reads the entries of AlsoAt, each of which gives a path, a line and a title.
func (f Finding) Duplicates() (all []sdk.Finding) {
	for _, entry := range f.AlsoAt {
		other := sdk.Finding{Path: entry}
		if parts := alsoAt().FindStringSubmatch(entry); parts != nil {
			other.Path, other.Title = parts[1], parts[3]
			other.Line, _ = strconv.Atoi(parts[2])
		}
		all = append(all, other)
	}
	return all
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Judge applies verdicts, and merges each set of duplicates into its most confident member. A
// finding therefore cannot be lost by being called the duplicate of a weaker one. Those that were judged
// below the threshold get a Reason. One that repeats an earlier finding gets that one's id in Merged.
func Judge(candidates, earlier []Finding, verdicts []answer.Verdict, threshold int) []Finding {
	candidates = slices.Clone(candidates)
	index, leader := map[string]int{}, make([]int, len(candidates))
	for i, c := range candidates {
		index[c.ID], leader[i] = i, i
	}
	lead := func(i int) int {
		for leader[i] != i {
			i = leader[i]
		}
		return i
	}
	for _, v := range verdicts {
		c := &candidates[index[v.ID]]
		c.Confidence, c.Validated, c.Validation = v.Confidence, true, v.Reason
		c.grade(v.Severity)
		c.DependsOn, c.NeedsDecision = union(c.DependsOn, v.DependsOn), cmp.Or(v.NeedsDecision, c.NeedsDecision)
	}
	for _, v := range verdicts {
		named := func(e Finding) bool { return e.ID == v.DuplicateOf }
		if _, seen := index[v.DuplicateOf]; !seen && slices.ContainsFunc(earlier, named) {
			c := &candidates[index[v.ID]]
			c.Merged, index[v.DuplicateOf] = union(c.Merged, []string{v.DuplicateOf}), index[v.ID]
		}
		if original, ok := index[v.DuplicateOf]; ok {
			keep, merge := lead(original), lead(index[v.ID])
			if candidates[merge].Confidence > candidates[keep].Confidence {
				keep, merge = merge, keep
			}
			leader[merge] = keep
		}
	}
	var judged []Finding
	for i, c := range candidates {
		if keeper := &candidates[lead(i)]; lead(i) != i {
			if c.Confidence < threshold && !c.Reproduced() {
				c.Severity, c.Suggestion = "", "" // What did not pass earns its reviewer credit, and no say.
			}
			keeper.absorb(c)
			keeper.Merged = union(keeper.Merged, c.Merged, []string{c.ID})
		}
	}
	for _, v := range verdicts {
		Require(&candidates[index[v.ID]], threshold)
	}
	for i, c := range candidates {
		if lead(i) == i {
			judged = append(judged, c)
		}
	}
	return judged
}

// grade takes a validator's severity, if it gave one. What a team's filter has set stands above it.
func (f *Finding) grade(severity sdk.Severity) {
	graded := &f.Severity
	if f.RegradedBy != "" {
		graded = &f.OriginalSeverity
	}
	if severity != "" && severity != *graded {
		f.ReviewerSeverity, *graded = cmp.Or(f.ReviewerSeverity, *graded), severity
	}
}

// Sift parts the findings that pass from those with a Reason not to.
func Sift(findings []Finding) (kept, dropped []Finding) {
	for _, f := range findings {
		if f.Reason == "" {
			kept = append(kept, f)
		} else {
			dropped = append(dropped, f)
		}
	}
	return kept, dropped
}

// undecided is the lowest confidence at which a validator has not come down against a finding.
const undecided = 50

// Require gives the finding a Reason if its confidence is below the threshold, and it has none yet.
// One that was reproduced needs no model's confidence.
func Require(f *Finding, threshold int) {
	if f.Reason == "" && f.Confidence < threshold && !f.Reproduced() {
		if f.Reason = fmt.Sprintf("confidence %d is below %d", f.Confidence, threshold); f.Validation != "" {
			f.Reason += ": " + f.Validation
		}
		f.Unconfirmed = f.Validated && f.Confidence >= undecided
	}
}

// Rank puts the worst first, and leaves only dependencies on findings of the list.
func Rank(findings []Finding) []Finding {
	findings = append([]Finding{}, findings...)
	current := map[string]string{}
	for _, f := range findings {
		for _, id := range append([]string{f.ID}, f.Merged...) {
			current[id] = f.ID
		}
	}
	for i, f := range findings {
		findings[i].DependsOn = nil
		for _, id := range f.DependsOn {
			if id = current[id]; id != "" && id != f.ID {
				findings[i].DependsOn = union(findings[i].DependsOn, []string{id})
			}
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), b.support()-a.support(),
			b.Confidence-a.Confidence, ByPlace(a, b), cmp.Compare(a.ID, b.ID))
	})
	return findings
}

// support orders findings of one severity. Each reviewer who raised it counts for 5 points of
// confidence, and a reproduction for more than any number of them.
func (f Finding) support() int {
	points := f.Confidence + 5*len(f.Reviewers)
	if f.Reproduced() {
		points += 1 << 20
	}
	return points
}

// Unfiltered returns the finding as it was before any filter.
func Unfiltered(f Finding) Finding {
	if f.FilteredBy != "" {
		f.FilteredBy, f.Reason = "", ""
	}
	f.Severity, f.OriginalSeverity, f.RegradedBy = cmp.Or(f.OriginalSeverity, f.Severity), "", ""
	return f
}
