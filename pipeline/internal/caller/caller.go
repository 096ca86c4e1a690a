// Package caller makes one agent call under the host's policy: saved calls, recovery, repair, the
// model check, deadlines and the budget. No plugin and no kind of stage can switch that off.
package caller

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// Host is what all the calls of a run share. Close it after the last.
type Host struct {
	// Snapshot is what agents' tools see, unless an agent has a root of its own.
	Snapshot *snapshot.Snapshot
	Store    store.Store
	Log      hclog.Logger
	Secrets  redact.Secrets
	Events   func(record.Event)

	// Fresh ignores saved calls.
	Fresh           bool
	MaxAttempts     int
	RequireVerified bool

	emitting sync.Mutex
	pool
}

// Emit passes an event on, one at a time.
func (h *Host) Emit(event record.Event) {
	if h.Events == nil {
		return
	}
	h.emitting.Lock()
	defer h.emitting.Unlock()
	event.Time = time.Now()
	h.Events(event)
}

// Caller makes the calls of one label. They may run concurrently.
type Caller struct {
	Host   *Host
	Agent  Agent
	Ledger budget.Ledger
	// Stage, Label and Shard go into each execution.
	Stage, Label string
	Shard        int
	Lifecycle    record.Lifecycle
	// DefaultModel is what the agent resolved at the start, when config names no model.
	DefaultModel string
	// Waiting, if set, is called when a call has been under way for a moment.
	Waiting func()
	// Reset, if set, is called before each attempt.
	Reset func() error

	mu sync.Mutex
	Account
}

// Account is what became of a caller's calls.
type Account struct {
	Executions []record.Execution `json:"executions"`
	// Failure is nil if all went well.
	Failure *record.Execution `json:"failure"`
	Notes   []string          `json:"notes"`
}

// Record adds a call's executions to the account. The first call that fails is its failure.
func (c *Caller) Record(executions ...record.Execution) {
	c.Executions = append(c.Executions, executions...)
	if last := executions[len(executions)-1]; !last.OK {
		c.Failure = cmp.Or(c.Failure, &last)
	}
}

// Wait tells those who watch what the host does between two calls.
func (c *Caller) Wait(action string) {
	c.Host.Emit(record.Event{Event: record.CallWait, Stage: c.Stage, Label: c.Label, Shard: c.Shard, Action: action})
}

func (c *Caller) note(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if text != "" && !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

func (c *Caller) execution(purpose string, attempt int) record.Execution {
	return record.Execution{
		Stage: c.Stage, Label: c.Label, Shard: c.Shard, Purpose: purpose, Attempt: attempt,
		StartedAt: time.Now(), ModelCheck: "unreported",
	}
}
