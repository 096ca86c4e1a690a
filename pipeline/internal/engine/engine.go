// Package engine takes a run from stage to stage. It does what is the same for every kind: sizing,
// the budget, the accounts of files and members, reuse of earlier runs, and events.
package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// Engine runs one pipeline on one change. Its methods may be called concurrently.
type Engine struct {
	*stage.Pipeline
	Config *config.Config
	Host   *caller.Host
	// Notes come first among the result's.
	Notes               []string
	Incremental, DryRun bool
	// Memory, if set, is brought up to date by a complete run.
	Memory memory.File
	// Last, if set, is an earlier run whose files are taken over even if the run is not incremental.
	Last *record.Result
}

// Digest is equal for two engines only if one can run the other's units. Its first 16 characters
// are all that the first release had, so that workflows which began under it can tell their own.
func (e *Engine) Digest() string {
	outline, content := []any{e.Config, e.Change.Context}, []any{e.Change.Snapshot.ID, e.Change.Rules}
	for i := range e.Change.Files {
		content = append(content, e.Change.FoundDigests(i)...)
	}
	for _, f := range e.Dismissed {
		content = append(content, f)
	}
	for _, m := range e.Members() {
		outline = append(outline, m.Label, m.Agent.Executor)
	}
	for _, f := range e.Change.Files {
		outline, content = append(outline, f.Path, f.Skip, len(f.Diff)), append(content, f.OldPath, []byte(f.Diff))
	}
	return store.Digest(outline...)[:16] + store.Digest(content...)[:16]
}

// Plan returns the units of the next stage, which may be none. The same state gives the same units.
func (e *Engine) Plan(state stage.State) (units []stage.Unit) {
	if state.Done() {
		return nil
	}
	s := e.Stages[state.Next]
	for _, m := range s.Members {
		if m.LeftOut != "" {
			continue
		}
		own := s.Kind.Plan(s, m, state)
		for i, unit := range own {
			unit.Stage, unit.Label, unit.Shard, unit.Shards = state.Next, m.Label, i+1, len(own)
			if unit.Margin = change.Margin(state.Capacity); m.Agent.Model == "" {
				unit.DefaultModel = state.Models[m.Agent.ID()].String()
			}
			if m.Calls() {
				unit.Context, unit.Capacity = state.Context, state.Capacity
			}
			units = append(units, unit)
		}
	}
	// Units that share a prompt prefix run side by side, while the provider has it cached.
	slices.SortStableFunc(units, func(a, b stage.Unit) int { return cmp.Compare(a.Shard, b.Shard) })
	e.share(state, units)
	return units
}

// share divides what is left of the budget among the units, by the size of their prompts.
func (e *Engine) share(state stage.State, units []stage.Unit) {
	limit, spent, total := e.Config.Budget, state.Result.Usage, 0
	if limit == (config.Budget{}) {
		return
	}
	for _, unit := range units {
		total += e.promptSize(unit)
	}
	for i, unit := range units {
		part := float64(e.promptSize(unit)) / float64(max(total, 1))
		// Never zero, which would be no limit.
		if limit.MaxTokens > 0 {
			units[i].Share.MaxTokens = max(1, int(part*float64(limit.MaxTokens-spent.Tokens())))
		}
		if limit.MaxUSD > 0 {
			units[i].Share.MaxUSD = max(1e-9, part*(limit.MaxUSD-spent.CostUSD))
		}
	}
}

// promptSize is about the size of the unit's first prompt, or 0 if it makes no call.
func (e *Engine) promptSize(unit stage.Unit) int {
	s := e.Stages[unit.Stage]
	m := s.Labelled(unit.Label)
	if !m.Calls() {
		return 0
	}
	size := s.FixedSize(m, unit.Context) + len(s.Related(unit, unit.Pieces))
	for _, piece := range unit.Pieces {
		size += shard.Size(e.Change.Slice(piece))
	}
	return size
}

// Run runs a unit under the host's policy. A failure is part of the result, and all that is left of it.
func (e *Engine) Run(ctx context.Context, unit stage.Unit, ledger budget.Ledger, waiting func()) stage.Result {
	s := e.Stages[unit.Stage]
	m := s.Labelled(unit.Label)
	c := &caller.Caller{
		Host: e.Host, Agent: m.Agent, Ledger: ledger, Stage: s.Name, Label: m.Label,
		Lifecycle: s.Lifecycle(), DefaultModel: unit.DefaultModel, Waiting: waiting,
	}
	if unit.Shards > 1 {
		c.Shard = unit.Shard
	}
	output := s.Kind.Run(ctx, &stage.Work{Stage: s, Member: m, Unit: unit, Caller: c})
	if c.Failure != nil {
		return stage.Result{Account: c.Account}
	}
	return stage.Result{Account: c.Account, Done: true, Output: output}
}
