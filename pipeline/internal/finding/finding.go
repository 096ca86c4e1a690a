// Package finding places findings in the snapshot, says when two are the same, and merges them.
package finding

import (
	"slices"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// Finding is a reviewer's finding, placed in the snapshot and judged.
type Finding struct {
	ID string `json:"id"`
	sdk.Finding
	Reviewers []string `json:"reviewers"`
	Anchored  bool     `json:"anchored"`
	Place     string   `json:"place"`
	Excerpt   []Line   `json:"excerpt,omitempty"`

	Validated     bool     `json:"validated"`
	Validation    string   `json:"validation,omitempty"`
	Merged        []string `json:"merged,omitempty"`
	AlsoAt        []string `json:"also_at,omitempty"`
	DependsOn     []string `json:"depends_on,omitempty"`
	NeedsDecision string   `json:"needs_decision,omitempty"`
	Reason        string   `json:"reason,omitempty"`
	Dismissed     bool     `json:"dismissed,omitempty"`

	FilteredBy       string       `json:"filtered_by,omitempty"`
	RegradedBy       string       `json:"regraded_by,omitempty"`
	OriginalSeverity sdk.Severity `json:"original_severity,omitempty"`

	ReviewerSeverity sdk.Severity `json:"reviewer_severity,omitempty"`
	Unconfirmed      bool         `json:"unconfirmed,omitempty"`

	Proof    *Proof `json:"proof,omitempty"`
	Advisory bool   `json:"advisory,omitempty"`

	State   string `json:"state,omitempty"`
	Recheck string `json:"recheck,omitempty"`
}

// The states of a [Finding] that is reported.
const New, Open = "new", "open"

// Line is a line of code near a finding.
type Line struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

// Same reports whether two findings, perhaps of different runs, are one. Models reword their
// titles, so those on one line of code count as one if they share most of their words.
func (f Finding) Same(other Finding) bool {
	if f.ID == other.ID || slices.Contains(f.Merged, other.ID) || slices.Contains(other.Merged, f.ID) {
		return true
	}
	// Equal titles with different ids are twins on two lines that read alike.
	ours, theirs := titleKey(f.Title), titleKey(other.Title)
	if f.Place != other.Place || ours == theirs {
		return false
	}
	a, b := union(strings.Fields(ours)), union(strings.Fields(theirs))
	return 2*(len(a)+len(b)-len(union(a, b))) > max(len(a), len(b))
}

func placeOf(path, code string) string { return store.Digest(path, squeeze(code))[:12] }

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// titleKey is the same for titles that differ only in case, spacing, quotes or a full stop.
func titleKey(title string) string {
	return strings.TrimRight(squeeze(strings.Map(func(r rune) rune {
		if strings.ContainsRune("`'\"", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, title)), ".")
}
