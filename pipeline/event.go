package pipeline

import (
	"time"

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

func (r *Review) emit(event Event) {
	if r.request.Events == nil {
		return
	}
	r.emitMu.Lock()
	defer r.emitMu.Unlock()
	event.Time = time.Now()
	r.request.Events(event)
}
