package pipeline

import (
	"encoding/json"
	"fmt"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/sdk"
)

// The values that a driver passes around. Each survives a trip through JSON whole, and shows a
// driver only what it needs: no finding can be read before aggregation has passed it.

// State is a run between two stages.
type State struct {
	// Result is the run so far.
	Result Result

	// next is the stage to run.
	next int
	// capacity is the bytes of diff and guidelines that fit one call of any member.
	capacity int
	// models holds what each agent resolved at the start.
	models map[string]sdk.Model
	// summaries has one entry for each shard of the last summary stage.
	summaries []shardSummary
	// candidates and dropped reach the result only through aggregation.
	candidates, dropped []Finding
	// carried holds an earlier run's findings in reused files. They join at aggregation.
	carried []Finding
}

type shardSummary struct {
	Files []int  `json:"files"`
	Text  string `json:"text"`
}

// Done reports whether there is no stage left to run.
func (s State) Done() bool { return s.Result.Status != Planned }

func (s *State) fields() fields {
	return fields{
		"result": &s.Result, "next": &s.next, "capacity": &s.capacity, "models": &s.models, "summaries": &s.summaries,
		"candidates": &s.candidates, "dropped": &s.dropped, "carried": &s.carried,
	}
}

// MarshalJSON writes the unexported fields too.
func (s State) MarshalJSON() ([]byte, error) { return json.Marshal(s.fields()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *State) UnmarshalJSON(data []byte) error { return s.fields().decode(data) }

// Unit is one reviewer instance on one shard, one summary, or one batch of validation. It is the
// grain of isolation and recovery. It holds no diff, and any [Review] with the same digest can run it.
type Unit struct {
	// Stage indexes the stages of the [Result].
	Stage int
	Label string
	// Shard counts from 1 up to Shards, the number of units with this label.
	Shard, Shards int
	// Share is the unit's part of what is left of the budget, for [Review.RunUnit].
	Share config.Budget

	pieces []shard.Piece
	// margin is the room in a prompt for naming the other changed files.
	margin  int
	summary string
	// findings are the candidates to judge, or what earlier stages found.
	findings []Finding
	// defaultModel is what the agent resolved at the start, when config names no model.
	defaultModel string
}

func (u *Unit) fields() fields {
	return fields{
		"stage": &u.Stage, "label": &u.Label, "shard": &u.Shard, "shards": &u.Shards, "share": &u.Share,
		"pieces": &u.pieces, "margin": &u.margin, "summary": &u.summary, "findings": &u.findings, "default_model": &u.defaultModel,
	}
}

// MarshalJSON writes the unexported fields too.
func (u Unit) MarshalJSON() ([]byte, error) { return json.Marshal(u.fields()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (u *Unit) UnmarshalJSON(data []byte) error { return u.fields().decode(data) }

// UnitResult is what running a unit gives. A failed unit has nothing but its exported fields.
type UnitResult struct {
	Executions []Execution
	// Failure is nil if the unit succeeded.
	Failure *Execution
	Notes   []string

	// done is set by a unit that ran to its end, so that a result that a driver lost is no success.
	done     bool
	summary  string
	findings []Finding
	verdicts []answer.Verdict
}

func (r *UnitResult) fields() fields {
	return fields{
		"executions": &r.Executions, "failure": &r.Failure, "notes": &r.Notes,
		"done": &r.done, "summary": &r.summary, "findings": &r.findings, "verdicts": &r.verdicts,
	}
}

// MarshalJSON writes the unexported fields too.
func (r UnitResult) MarshalJSON() ([]byte, error) { return json.Marshal(r.fields()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (r *UnitResult) UnmarshalJSON(data []byte) error { return r.fields().decode(data) }

// fields points at a value's fields by their JSON keys. Running workflows hold those keys, so none may change.
type fields map[string]any

func (f fields) decode(data []byte) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(data, &given); err != nil {
		return err
	}
	for key, field := range f {
		if raw, ok := given[key]; ok {
			if err := json.Unmarshal(raw, field); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	return nil
}
