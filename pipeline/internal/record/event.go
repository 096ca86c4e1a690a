package record

import (
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

// The names of events.
const (
	RunStart, RunComplete                  = "run-start", "run-complete"
	StageStart, StageComplete, StageFailed = "stage-start", "stage-complete", "stage-failed"
	CallStart, CallProgress, CallEnd       = "call-start", "call-progress", "call-end"
	CallWait, ShardComplete                = "call-wait", "shard-complete"

	ReviewerStart, ReviewerRetry     = "reviewer-start", "reviewer-recovery-retry"
	ReviewerComplete, ReviewerFailed = "reviewer-complete", "reviewer-failed"
	UnitStart, UnitRetry             = "unit-start", "unit-recovery-retry"
	UnitComplete, UnitFailed         = "unit-complete", "unit-failed"
)

// Lifecycle names the events of one member of a stage.
type Lifecycle struct{ Start, Retry, Complete, Failed string }

// Reviewers have events of their own.
var (
	OfReviewer = Lifecycle{ReviewerStart, ReviewerRetry, ReviewerComplete, ReviewerFailed}
	OfUnit     = Lifecycle{UnitStart, UnitRetry, UnitComplete, UnitFailed}
)

// Event tells of progress.
type Event struct {
	Event string    `json:"event"`
	Time  time.Time `json:"time"`

	Stage   string `json:"stage,omitempty"`
	Label   string `json:"label,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Shard   int    `json:"shard,omitempty"`
	Shards  int    `json:"shards,omitempty"`

	Purpose    string         `json:"purpose,omitempty"`
	Model      string         `json:"model,omitempty"`
	Action     string         `json:"action,omitempty"`
	Cached     bool           `json:"cached,omitempty"`
	Usage      sdk.Usage      `json:"usage,omitzero"`
	Findings   int            `json:"findings,omitempty"`
	StopReason sdk.StopReason `json:"stop_reason,omitempty"`
	Error      string         `json:"error,omitempty"`

	RunID  string  `json:"run_id,omitempty"`
	Status string  `json:"status,omitempty"`
	Plan   *Result `json:"plan,omitempty"`
}

// EventOf tells of an execution.
func EventOf(name string, e Execution) Event {
	event := Event{
		Event: name, Stage: e.Stage, Label: e.Label, Attempt: e.Attempt, Shard: e.Shard, Purpose: e.Purpose,
		Model: e.RequestedModel, Cached: e.Cached, Usage: e.Usage, StopReason: e.StopReason, Error: e.Error,
	}
	if e.ResolvedModel != nil {
		event.Model = e.ResolvedModel.String()
	}
	return event
}
