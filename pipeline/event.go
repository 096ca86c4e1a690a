package pipeline

import (
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/sdk"
)

// Event tells of progress. docs/reports.md lists the names and the fields of each.
type Event struct {
	Event string    `json:"event"`
	Time  time.Time `json:"time"`

	Stage   string `json:"stage,omitempty"`
	Label   string `json:"label,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Shard counts from 1, and is set when the label has more than one unit. Shards is their number.
	Shard  int `json:"shard,omitempty"`
	Shards int `json:"shards,omitempty"`

	Purpose string `json:"purpose,omitempty"`
	Model   string `json:"model,omitempty"`
	Action  string `json:"action,omitempty"`
	Cached  bool   `json:"cached,omitempty"`
	// Usage is a call's so far, or the total of whatever the event completes.
	Usage      sdk.Usage      `json:"usage,omitzero"`
	Findings   int            `json:"findings,omitempty"`
	StopReason sdk.StopReason `json:"stop_reason,omitempty"`
	Error      string         `json:"error,omitempty"`

	RunID  string `json:"run_id,omitempty"`
	Status Status `json:"status,omitempty"`
	// Plan is set on run-start: the result as it stands before any call.
	Plan *Result `json:"plan,omitempty"`
}

// The names of events.
const (
	RunStart, RunComplete                  = record.RunStart, record.RunComplete
	StageStart, StageComplete, StageFailed = record.StageStart, record.StageComplete, record.StageFailed
	ReviewerStart, ReviewerRetry           = record.ReviewerStart, record.ReviewerRetry
	ReviewerComplete, ReviewerFailed       = record.ReviewerComplete, record.ReviewerFailed
	UnitStart, UnitRetry                   = record.UnitStart, record.UnitRetry
	UnitComplete, UnitFailed               = record.UnitComplete, record.UnitFailed
	CallStart, CallProgress, CallEnd       = record.CallStart, record.CallProgress, record.CallEnd
	CallWait, ShardComplete                = record.CallWait, record.ShardComplete
)
