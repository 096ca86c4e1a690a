package pipeline

import (
	"encoding/json"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
)

// The values that a driver passes around. Each survives a trip through JSON whole, and shows a
// driver only what it needs: no finding can be read before aggregation has passed it.

// State is a run between two stages.
type State struct {
	// Result is the run so far.
	Result Result
	rest   stage.State
}

func stateOf(s stage.State) State { return State{twin.Of[Result](s.Result), s} }

func (s State) whole() stage.State {
	s.rest.Result = twin.Of[record.Result](s.Result)
	return s.rest
}

// Done reports whether there is no stage left to run.
func (s State) Done() bool { return s.Result.Status != Planned }

// MarshalJSON writes the unexported fields too.
func (s State) MarshalJSON() ([]byte, error) { return json.Marshal(s.whole()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *State) UnmarshalJSON(data []byte) error { return decode(data, s, stateOf) }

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
	rest  stage.Unit
}

func unitOf(u stage.Unit) Unit {
	return Unit{u.Stage, u.Label, u.Shard, u.Shards, config.Budget(u.Share), u}
}

func (u Unit) whole() stage.Unit {
	w := u.rest
	w.Stage, w.Label, w.Shard, w.Shards, w.Share = u.Stage, u.Label, u.Shard, u.Shards, budget.Limit(u.Share)
	return w
}

// MarshalJSON writes the unexported fields too.
func (u Unit) MarshalJSON() ([]byte, error) { return json.Marshal(u.whole()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (u *Unit) UnmarshalJSON(data []byte) error { return decode(data, u, unitOf) }

// UnitResult is what running a unit gives. A failed unit has nothing but its exported fields.
type UnitResult struct {
	Executions []Execution
	// Failure is nil if the unit succeeded.
	Failure *Execution
	Notes   []string
	rest    stage.Result
}

func resultOf(r stage.Result) UnitResult {
	return UnitResult{twin.Of[[]Execution](r.Executions), twin.Of[*Execution](r.Failure), r.Notes, r}
}

func (r UnitResult) whole() stage.Result {
	r.rest.Executions, r.rest.Notes = twin.Of[[]record.Execution](r.Executions), r.Notes
	r.rest.Failure = twin.Of[*record.Execution](r.Failure)
	return r.rest
}

// MarshalJSON writes the unexported fields too.
func (r UnitResult) MarshalJSON() ([]byte, error) { return json.Marshal(r.whole()) }

// UnmarshalJSON reads what MarshalJSON wrote.
func (r *UnitResult) UnmarshalJSON(data []byte) error { return decode(data, r, resultOf) }

func decode[Whole, Shown any](data []byte, into *Shown, show func(Whole) Shown) error {
	var whole Whole
	err := json.Unmarshal(data, &whole)
	*into = show(whole)
	return err
}
