package pipeline

import (
	"slices"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
	"github.com/empanel-dev/empanel/sdk"
)

// Status says how far a run got.
type Status string

// The statuses. Only Complete says anything about the change.
const (
	Complete   Status = record.Complete
	Incomplete Status = record.Incomplete
	// Empty is a change with no file to review.
	Empty Status = record.Empty
	// Planned is a dry run.
	Planned Status = record.Planned
)

// Result is a run's report. In JSON its lists are never null.
type Result struct {
	SchemaVersion int       `json:"schema_version"`
	RunID         string    `json:"run_id"`
	Pipeline      string    `json:"pipeline"`
	Status        Status    `json:"status" jsonschema:"Only complete says anything about the change."`
	Scripted      bool      `json:"scripted" jsonschema:"Some answers came from a script and not from a model."`
	StartedAt     time.Time `json:"started_at"`
	DurationMS    int64     `json:"duration_ms"`
	Change        Change    `json:"change"`
	Notes         []string  `json:"notes"`
	Packs         []Pack    `json:"packs,omitempty" jsonschema:"The shared config that was used."`
	Files         []File    `json:"files"`
	Summary       string    `json:"summary"`

	Findings []Finding `json:"findings" jsonschema:"Worst first. Empty unless the status is complete."`
	Dropped  []Finding `json:"dropped" jsonschema:"Findings that did not pass, each with its reason."`
	Fixed    []Finding `json:"fixed" jsonschema:"Open findings of earlier reviews that this one has closed."`
	// Rechecks answers Request.Recheck.
	Rechecks []Recheck `json:"rechecks,omitempty"`

	Reviewers  Tally       `json:"reviewers"`
	Stages     []Stage     `json:"stages"`
	Failures   []Execution `json:"failures" jsonschema:"The last execution of each failed unit."`
	Executions []Execution `json:"executions"`
	Usage      sdk.Usage   `json:"usage" jsonschema:"What this run spent. A saved call costs nothing."`
	Estimate   Estimate    `json:"estimate"`

	Fingerprint string `json:"fingerprint" jsonschema:"Of the panel, prompts and models, for incremental reviews."`
}

// Reaches reports whether a finding that is not advisory is at or above the severity.
func (r *Result) Reaches(severity sdk.Severity) bool {
	reaches := func(f Finding) bool { return !f.Advisory && f.Severity.Rank() >= severity.Rank() }
	return slices.ContainsFunc(r.Findings, reaches)
}

// Panel returns the members of the result's stages that are reviewers.
func (r *Result) Panel() (members []Member) {
	for _, s := range r.Stages {
		if stage.Named(s.Kind).Staff == stage.Reviewers {
			members = append(members, s.Members...)
		}
	}
	return members
}

// Finding is a reviewer's finding, placed in the snapshot and judged.
type Finding struct {
	ID string `json:"id" jsonschema:"Made from the path, the line's text and the title, so it survives line shifts."`
	sdk.Finding
	Reviewers []string `json:"reviewers"`
	Anchored  bool     `json:"anchored" jsonschema:"The line exists and holds the evidence."`
	Place     string   `json:"place" jsonschema:"Like the id, without the title."`
	Excerpt   []Line   `json:"excerpt,omitempty"`

	Validated     bool     `json:"validated" jsonschema:"The confidence is a validator's."`
	Validation    string   `json:"validation,omitempty" jsonschema:"The validator's reason."`
	Merged        []string `json:"merged,omitempty" jsonschema:"The ids of the duplicates that were merged into it."`
	AlsoAt        []string `json:"also_at,omitempty" jsonschema:"Place and title of each duplicate on another line."`
	DependsOn     []string `json:"depends_on,omitempty"`
	NeedsDecision string   `json:"needs_decision,omitempty"`
	Reason        string   `json:"reason,omitempty" jsonschema:"Why it was dropped."`
	Dismissed     bool     `json:"dismissed,omitempty" jsonschema:"It was dropped because the team dismissed it."`

	FilteredBy string `json:"filtered_by,omitempty" jsonschema:"The filter stage that dropped it."`
	RegradedBy string `json:"regraded_by,omitempty" jsonschema:"The last filter stage that changed its severity."`

	OriginalSeverity sdk.Severity `json:"original_severity,omitempty" jsonschema:"Its severity before any filter."`

	ReviewerSeverity sdk.Severity `json:"reviewer_severity,omitempty" jsonschema:"Set if a validator gave another."`
	Unconfirmed      bool         `json:"unconfirmed,omitempty" jsonschema:"Dropped, but not disproved."`

	Proof    *Proof `json:"proof,omitempty" jsonschema:"Set by a prove stage."`
	Advisory bool   `json:"advisory,omitempty" jsonschema:"It fails no gate, as only reproduced findings do."`

	State   string `json:"state,omitempty" jsonschema:"new, or open if an earlier review reported it."`
	Recheck string `json:"recheck,omitempty" jsonschema:"Why it is fixed, or why it is still open."`
}

// Same reports whether two findings, perhaps of different runs, are one. Models reword their
// titles, so those on one line of code count as one if they share most of their words.
func (f Finding) Same(other Finding) bool {
	return twin.Of[finding.Finding](f).Same(twin.Of[finding.Finding](other))
}

// Reproduced reports whether the host has seen the defect on the head, and not on the base.
func (f Finding) Reproduced() bool { return f.Proof != nil && f.Proof.State == Reproduced }

// Stage accounts for one stage.
type Stage struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Members []Member `json:"members"`
}

// docs/result.schema.json describes the fields of these.
type (
	Change    record.Change    // Change says what was reviewed.
	Pack      record.Pack      // Pack is a git repository of shared config, at the commit that was used.
	File      record.File      // File accounts for one changed file.
	Line      finding.Line     // Line is a line of code near a finding.
	Proof     finding.Proof    // Proof is a reproduction that a model wrote, and what the host saw when it ran it.
	Recheck   record.Recheck   // Recheck says whether an earlier finding is fixed.
	Tally     record.Tally     // Tally counts the reviewers that had files to review.
	Member    record.Member    // Member is a reviewer instance, or whoever works in a stage of another kind.
	Estimate  record.Estimate  // Estimate is a guess made before the run.
	Execution record.Execution // Execution is one attempt at an agent call, or a plugin's failure.
)

const (
	// The states of a [File].
	Reviewed, Reused, Skipped, Pending = record.Reviewed, record.Reused, record.Skipped, record.Pending
	// The states of a [Member], besides Pending.
	Completed, Failed, NotNeeded = record.Completed, record.Failed, record.NotNeeded
	// The states of a [Finding].
	New, Open = finding.New, finding.Open
	// The states of a [Proof].
	Reproduced, NotReproduced, NotTried = finding.Reproduced, finding.NotReproduced, finding.NotTried
	// The reasons for which the host fails an execution, besides those of package sdk.
	StopBudget, StopModelMismatch   = record.StopBudget, record.StopModelMismatch
	StopInvalidOutput, StopCoverage = record.StopInvalidOutput, record.StopCoverage
)
