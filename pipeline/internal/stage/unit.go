package stage

import (
	"context"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/sdk"
)

// Drivers pass these values around as JSON. Running workflows hold their keys, so none may change.

// State is a run between two stages.
type State struct {
	Result record.Result `json:"result"`
	// Next is the stage to run.
	Next int `json:"next"`
	// Capacity is the bytes of diff and guidelines that fit one call of any member.
	Capacity int `json:"capacity"`
	// Models holds what each agent resolved at the start.
	Models map[string]sdk.Model `json:"models"`
	// Context is what the context stages have given.
	Context []prompt.Block `json:"context,omitempty"`
	// Summaries has one entry for each shard of the last summary stage.
	Summaries []shardSummary `json:"summaries"`
	// Candidates and Dropped reach the result only when the last stage is through.
	Candidates []finding.Finding `json:"candidates"`
	Dropped    []finding.Finding `json:"dropped"`
	// Carried holds an earlier run's findings in reused files. They join at aggregation.
	Carried []finding.Finding `json:"carried"`
	// Open holds the findings that earlier reviews left open, and Fixed those that a recheck has closed since.
	Open  []finding.Finding `json:"open,omitempty"`
	Fixed []finding.Finding `json:"fixed,omitempty"`
	// Salvage is set when a stage fails, and holds the reviewers' finished work for a later incremental review.
	Salvage *record.Result `json:"salvage,omitempty"`
}

// Done reports whether there is no stage left to run.
func (s State) Done() bool { return s.Result.Status != record.Planned }

// drop moves the candidates that have a Reason to Dropped.
func (s *State) drop() {
	kept, dropped := finding.Sift(s.Candidates)
	s.Candidates, s.Dropped = kept, slices.Concat(s.Dropped, dropped)
}

// Unit is one member's work on one shard or batch.
type Unit struct {
	Stage  int          `json:"stage"`
	Label  string       `json:"label"`
	Shard  int          `json:"shard"`
	Shards int          `json:"shards"`
	Share  budget.Limit `json:"share"`
	// Margin is the room in a prompt for naming the other changed files.
	Margin int `json:"margin"`
	// Capacity is the state's. Found rules and related code get part of what the unit leaves of it.
	Capacity int `json:"capacity,omitempty"`
	// DefaultModel is what the agent resolved at the start, when config names no model.
	DefaultModel string `json:"default_model"`
	// Context is the state's, for a member that makes calls.
	Context []prompt.Block `json:"context,omitempty"`

	// A kind's Plan sets the rest.
	Pieces  []shard.Piece `json:"pieces"`
	Summary string        `json:"summary"`
	// Findings are the candidates to judge, or what earlier stages found.
	Findings []finding.Finding `json:"findings"`
}

func (u Unit) shows(file int) bool {
	return slices.ContainsFunc(u.Pieces, func(p shard.Piece) bool { return p.File == file })
}

// Output is what a unit gives when it succeeds.
type Output struct {
	Summary  string            `json:"summary"`
	Findings []finding.Finding `json:"findings"`
	Verdicts []answer.Verdict  `json:"verdicts"`
	Context  string            `json:"context,omitempty"`
	Rulings  []sdk.Verdict     `json:"rulings,omitempty"`
	// Proofs are by the finding's id.
	Proofs map[string]finding.Proof `json:"proofs,omitempty"`
}

// Result is what running a unit gives.
type Result struct {
	caller.Account
	// Done is set by a unit that ran to its end, so that a result that a driver lost is no success.
	Done bool `json:"done"`
	Output
}

// Work is a unit while it runs.
type Work struct {
	*Stage
	*Member
	Unit   Unit
	Caller *caller.Caller
}

// material is what a call on some of the unit's pieces is shown.
func (w *Work) material(pieces []shard.Piece) prompt.Material {
	m := w.Pipeline.Change.Material(pieces, w.Unit.Margin)
	m.Guidelines = append(m.Guidelines, w.Pipeline.Change.Found(pieces, w.Unit.Capacity)...)
	m.Context, m.Summary = slices.Concat(m.Context, w.Unit.Context), w.Unit.Summary
	m.Related = w.Related(w.Unit, pieces)
	return m
}

// Related returns the related code for a call on some of the unit's pieces.
func (s *Stage) Related(u Unit, pieces []shard.Piece) string {
	var candidates []sdk.Finding
	taken := 0
	// The reviewers of a shard share a prefix, so the earlier findings that some see must not shape it.
	if s.Kind.Staff != Reviewers {
		for _, f := range u.Findings {
			candidates, taken = append(candidates, f.Finding), taken+candidateSize(f)
		}
	}
	return s.Pipeline.Change.Related(pieces, candidates, u.Capacity, taken)
}

// ask makes a call and puts it on record. The value counts only if the call succeeded.
func ask[T any](ctx context.Context, c *caller.Caller, p prompt.Prompt, parse func(string) (T, error)) (value T) {
	c.Record(c.Call(ctx, p, func(text string) (err error) {
		value, err = parse(text)
		return err
	})...)
	return value
}
