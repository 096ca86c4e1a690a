package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/engine"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	"github.com/empanel-dev/empanel/pipeline/internal/panel"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
)

// Review is a request whose config has been checked against its plugins. Its methods may be
// called concurrently.
type Review struct{ engine *engine.Engine }

// Prepare reads the change, and finds and checks every plugin. The caller must call Close.
func Prepare(ctx context.Context, r Request) (*Review, error) {
	if r.Snapshot == nil {
		return nil, errIncomplete
	}
	if err := r.complete(); err != nil {
		return nil, err
	}
	if len(r.Config.Stages) == 0 {
		return nil, errors.New("the config has no reviewer and no stage; add them, or get one from config.Load")
	}
	var reading sync.WaitGroup
	var read *change.Change
	var readErr error
	reading.Go(func() { read, readErr = r.readChange(ctx) })
	if !r.DryRun && len(r.Snapshot.Changed) > 0 {
		// Made while the plugins start. If it fails, each unit tries again and reports that.
		reading.Go(func() { _, _ = r.Snapshot.AgentRoot(ctx) })
	}
	found := r.finder()
	defer found.Close()
	p, err := found.Pipeline(ctx)
	reading.Wait()
	dismissed, notes, dismissedErr := finding.Dismissals(r.Snapshot, r.Gate)
	if err := cmp.Or(readErr, dismissedErr, err); err != nil {
		return nil, err
	}
	p.Change, p.Dismissed, p.Gate, p.StateDir, read.Secrets = read, dismissed, r.Gate, r.StateDir, found.Secrets()
	leftOut, err := panel.Assign(p, r.Config)
	if err != nil {
		return nil, err
	}
	p.Recheck = twin.Of[[]finding.Finding](r.Recheck)
	p.Known = slices.Concat(p.Recheck, twin.Of[[]finding.Finding](r.Known))
	insists := slices.ContainsFunc(p.Recheck, finding.Finding.Reproduced)
	var file memory.File
	if r.Memory != "" {
		file = memory.Of(r.StateDir, r.Snapshot.Dir, r.Memory, p.Scripted())
	}
	var past *memory.Past
	var last *record.Result
	if len(r.Past) > 0 {
		if err := memory.Unpack(r.Past, &past); err != nil {
			return nil, fmt.Errorf("the request's Past cannot be read: %w", err)
		} else if past != nil && !r.Fresh {
			last = past.Last
		}
	}
	recalled, err := engine.Recall(p, file, past, r.Fresh)
	if err != nil {
		return nil, err
	}
	if err := found.AddRecheck(ctx, p, insists); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.Members(), func(m *stage.Member) bool { return m.Calls() && len(m.Files) > 0 }) {
		if err := read.ReadRelated(ctx, *r.Config.RelatedCode); err != nil {
			return nil, err
		}
	}
	return &Review{&engine.Engine{
		Pipeline: p, Config: r.Config, Host: r.host(found), Incremental: r.Incremental && !r.Fresh, DryRun: r.DryRun,
		Notes:  slices.Concat(r.Notes, r.Config.Notes, found.Notes(), read.Notes, notes, leftOut, recalled),
		Memory: file, Last: last,
	}}, nil
}

// Digest is equal for two reviews only if they have the same config, executors and diff, so that
// one can run the other's units. A digest from an earlier release is a prefix of today's.
func (r *Review) Digest() string { return r.engine.Digest() }

// Start asks each agent for its model, sizes the shards and accounts for every file. It spends no tokens.
func (r *Review) Start(ctx context.Context) (State, error) {
	state, err := r.engine.Start(ctx)
	return stateOf(state), err
}

// Plan returns the units of the next stage, which may be none. The same state gives the same units.
func (r *Review) Plan(state State) (units []Unit) {
	for _, unit := range r.engine.Plan(state.whole()) {
		units = append(units, unitOf(unit))
	}
	return units
}

// RunUnit runs a unit under the host's policy. A failure is part of the result, never an error.
// The unit is held to its own share of the budget. [Review.RunUnitWith] lets units share all of it.
func (r *Review) RunUnit(ctx context.Context, unit Unit) UnitResult {
	return resultOf(r.engine.Run(ctx, unit.whole(), budget.New(budget.Limit(unit.Share)), nil))
}

// Merge takes the results of the units that Plan gives for the state, in the same order, and returns
// the state after the stage. One unit that failed, or has no result, ends the run as incomplete.
func (r *Review) Merge(state State, results []UnitResult) State {
	var whole []stage.Result
	for _, result := range results {
		whole = append(whole, result.whole())
	}
	before := state.whole()
	return stateOf(r.engine.Merge(before, r.engine.Plan(before), whole))
}

// Finish turns the state into the result, and saves it unless the run is a dry one. A state with
// stages left is incomplete.
func (r *Review) Finish(state State) *Result { return twin.Of[*Result](r.engine.Finish(state.whole())) }

// Close ends the agents that were started ahead and never used, and removes the trees that proofs ran in.
func (r *Review) Close() {
	r.engine.Host.Close()
	r.engine.Close()
}
