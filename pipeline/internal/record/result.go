// Package record defines what a run leaves behind: its result, its executions and its events.
// Package pipeline exports these types, or a twin of each, so a field can be added and never changed.
package record

import (
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/sdk"
)

// The statuses of a [Result].
const Complete, Incomplete, Empty, Planned = "complete", "incomplete", "empty", "planned"

// SchemaVersion is that of a [Result] in JSON.
const SchemaVersion = 1

// Result is a run's report.
type Result struct {
	SchemaVersion int       `json:"schema_version"`
	RunID         string    `json:"run_id"`
	Pipeline      string    `json:"pipeline"`
	Status        string    `json:"status"`
	Scripted      bool      `json:"scripted"`
	StartedAt     time.Time `json:"started_at"`
	DurationMS    int64     `json:"duration_ms"`
	Change        Change    `json:"change"`
	Notes         []string  `json:"notes"`
	Packs         []Pack    `json:"packs,omitempty"`
	Files         []File    `json:"files"`
	Summary       string    `json:"summary"`

	Findings []finding.Finding `json:"findings"`
	Dropped  []finding.Finding `json:"dropped"`
	Fixed    []finding.Finding `json:"fixed"`
	Rechecks []Recheck         `json:"rechecks,omitempty"`

	Reviewers   Tally       `json:"reviewers"`
	Stages      []Stage     `json:"stages"`
	Failures    []Execution `json:"failures"`
	Executions  []Execution `json:"executions"`
	Usage       sdk.Usage   `json:"usage"`
	Estimate    Estimate    `json:"estimate"`
	Fingerprint string      `json:"fingerprint"`
}

// Change says what was reviewed.
type Change struct {
	Snapshot    string `json:"snapshot"`
	Description string `json:"description"`
	Dir         string `json:"dir,omitempty"`
	BaseCommit  string `json:"base_commit,omitempty"`
	HeadCommit  string `json:"head_commit,omitempty"`
	DiffID      string `json:"diff_id,omitempty" jsonschema:"Names the masked diffs, a text in the state folder."`
}

// Pack is a git repository of shared config.
type Pack struct {
	Address string `json:"address"`
	Ref     string `json:"ref" jsonschema:"As the config names it."`
	Commit  string `json:"commit"`
}

// The states of a [File].
const (
	Reviewed = "reviewed"
	Reused   = "reused"
	Skipped  = "skipped"
	Pending  = "pending"
)

// File accounts for one changed file.
type File struct {
	Path        string `json:"path"`
	OldPath     string `json:"old_path"`
	Change      string `json:"change"`
	State       string `json:"state"`
	Reason      string `json:"reason" jsonschema:"Why it was skipped."`
	Fingerprint string `json:"fingerprint,omitempty" jsonschema:"Of its change and rules, for incremental reviews."`
}

// Recheck says whether an earlier finding is fixed.
type Recheck struct {
	ID     string `json:"id"`
	Fixed  bool   `json:"fixed"`
	Reason string `json:"reason"`
}

// Tally counts the reviewers that had files to review.
type Tally struct {
	Completed int `json:"completed"`
	Total     int `json:"total"`
}

// Stage accounts for one stage.
type Stage struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Members []Member `json:"members"`
}

// The states of a [Member], besides [Pending].
const (
	Completed = "completed"
	Failed    = "failed"
	NotNeeded = "not_needed"
)

// Member is a reviewer instance, or the agent of a stage of another kind.
type Member struct {
	Label    string    `json:"label"`
	State    string    `json:"state"`
	Executor string    `json:"executor,omitempty"`
	Model    string    `json:"model,omitempty"`
	Thinking string    `json:"thinking,omitempty"`
	Files    int       `json:"files"`
	Usage    sdk.Usage `json:"usage"`
	LeftOut  string    `json:"left_out,omitempty" jsonschema:"The condition of its when that does not hold."`
}

// Estimate is a guess made before the run. It leaves out tool use, thinking and validation.
type Estimate struct {
	Calls   int     `json:"calls"`
	Tokens  int     `json:"tokens"`
	CostUSD float64 `json:"cost_usd"`
}

// The reasons for which the host fails an execution, besides those of package sdk.
const (
	StopSuccess       sdk.StopReason = "stop"
	StopBudget        sdk.StopReason = "budget"
	StopModelMismatch sdk.StopReason = "model_mismatch"
	StopInvalidOutput sdk.StopReason = "invalid_output"
	StopCoverage      sdk.StopReason = "coverage"
)

// Execution is one attempt at an agent call, or a failed step of a reviewer plugin.
type Execution struct {
	Stage   string `json:"stage"`
	Label   string `json:"label"`
	Shard   int    `json:"shard,omitempty" jsonschema:"Counts from 1. Absent when there is only one."`
	Purpose string `json:"purpose" jsonschema:"run, repair or coverage."`
	Attempt int    `json:"attempt"`

	Executor       string     `json:"executor" jsonschema:"As named in config. Empty for a plugin's own failure."`
	Title          string     `json:"title" jsonschema:"The plugin's display name."`
	AgentVersion   string     `json:"agent_version,omitempty"`
	RequestedModel string     `json:"requested_model"`
	Thinking       string     `json:"thinking"`
	ResolvedModel  *sdk.Model `json:"resolved_model"`
	ModelCheck     string     `json:"model_check" jsonschema:"verified, mismatch or unreported."`

	OK              bool           `json:"ok"`
	StopReason      sdk.StopReason `json:"stop_reason"`
	Error           string         `json:"error"`
	Permanent       bool           `json:"permanent,omitempty"`
	ExecutorRetries int            `json:"executor_retries"`
	PartialText     string         `json:"partial_text" jsonschema:"For diagnosis only."`
	LastText        string         `json:"last_text" jsonschema:"For diagnosis only."`

	Prompted   bool      `json:"prompted" jsonschema:"False if it failed before the agent was given the prompt."`
	Cached     bool      `json:"cached"`
	StartedAt  time.Time `json:"started_at"`
	DurationMS int64     `json:"duration_ms"`
	Usage      sdk.Usage `json:"usage"`
	SystemID   string    `json:"system_id,omitempty" jsonschema:"Like the next two, names a text in the state folder."`
	PromptID   string    `json:"prompt_id,omitempty"`
	AnswerID   string    `json:"answer_id,omitempty"`
}
