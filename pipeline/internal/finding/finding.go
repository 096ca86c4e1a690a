// Package finding places findings in the snapshot, says when two are the same, and merges them.
package finding

import "github.com/empanel-dev/empanel/sdk"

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
