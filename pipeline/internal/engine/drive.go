package engine

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

// Drive is the local driver: it runs each stage's units as goroutines, within one budget.
func (e *Engine) Drive(ctx context.Context, state stage.State) *record.Result {
	emit, ledger := e.Host.Emit, budget.New(budget.Limit(e.Config.Budget))
	emit(record.Event{Event: record.RunStart, RunID: state.Result.RunID, Plan: withLists(state.Result)})
	for !state.Done() {
		name, end := e.Stages[state.Next].Name, record.StageComplete
		emit(record.Event{Event: record.StageStart, Stage: name})
		units := e.Plan(state)
		state = e.Merge(state, units, e.runAll(ctx, state, units, ledger))
		if state.Result.Status == record.Incomplete {
			end = record.StageFailed
		}
		emit(record.Event{Event: end, Stage: name})
	}
	r := e.Finish(state)
	emit(record.Event{
		Event: record.RunComplete, RunID: r.RunID, Status: r.Status, Findings: len(r.Findings), Usage: r.Usage,
	})
	return r
}

// runAll waits for every unit, whatever becomes of the others.
func (e *Engine) runAll(ctx context.Context, state stage.State, units []stage.Unit, l budget.Ledger) []stage.Result {
	results := make([]stage.Result, len(units))
	progress := tracker{emit: e.Host.Emit, stage: e.Stages[state.Next], totals: map[string]*total{}}
	warmNext := sync.OnceFunc(func() { e.warmAfter(ctx, state) })
	var running errgroup.Group
	running.SetLimit(e.Config.MaxConcurrent)
	for i, unit := range units {
		running.Go(func() error {
			progress.started(unit)
			results[i] = e.Run(ctx, unit, l, warmNext)
			progress.ended(unit, results[i])
			return nil
		})
	}
	_ = running.Wait()
	return results
}

// warmAfter starts the following stage's plugins and agents while this one waits for its model.
func (e *Engine) warmAfter(ctx context.Context, state stage.State) {
	if state.Next+1 == len(e.Stages) {
		return
	}
	counts := map[string]int{}
	for i, m := range e.Stages[state.Next+1].Members {
		if len(m.Pending(state)) == 0 || i >= e.Config.MaxConcurrent {
			continue
		}
		if m.Plugin != nil {
			e.Host.WarmPlugin(ctx, m.Plugin)
		}
		if m.Calls() {
			counts[m.Agent.ID()]++
			e.Host.Warm(m.Agent, counts[m.Agent.ID()])
		}
	}
}

// tracker emits one start and one end for each label, however many shards it has.
type tracker struct {
	emit   func(record.Event)
	stage  *stage.Stage
	mu     sync.Mutex
	totals map[string]*total
}

type total struct {
	ended int
	event record.Event
}

func (t *tracker) started(u stage.Unit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.totals[u.Label] != nil {
		return
	}
	names := t.stage.Lifecycle()
	event := record.Event{Event: names.Start, Stage: t.stage.Name, Label: u.Label, Attempt: 1, Shards: u.Shards}
	t.emit(event)
	event.Event, event.Cached = names.Complete, t.stage.Labelled(u.Label).Calls()
	t.totals[u.Label] = &total{event: event}
}

func (t *tracker) ended(u stage.Unit, result stage.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum := t.totals[u.Label]
	event := &sum.event
	event.Findings += len(result.Findings)
	for _, e := range result.Executions {
		event.Usage, event.Cached = event.Usage.Add(e.Usage), event.Cached && e.Cached
		if !e.Cached {
			event.Attempt = max(event.Attempt, e.Attempt)
		}
	}
	if failure := result.Failure; failure != nil {
		event.Event, event.StopReason, event.Error = t.stage.Lifecycle().Failed, failure.StopReason, failure.Error
	} else if u.Shards > 1 {
		t.emit(record.Event{
			Event: record.ShardComplete, Stage: t.stage.Name, Label: u.Label, Shard: u.Shard, Shards: u.Shards,
		})
	}
	if sum.ended++; sum.ended == u.Shards {
		t.emit(*event)
	}
}
