package pipeline

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/pipeline/config"
)

// drive is the local driver: it runs each stage's units as goroutines.
func (r *Review) drive(ctx context.Context, state State) *Result {
	plan := state.Result
	plan.fillLists()
	r.emit(Event{Event: "run-start", RunID: plan.RunID, Plan: &plan})
	for !state.Done() {
		s := r.stages[state.next]
		r.emit(Event{Event: "stage-start", Stage: s.Name})
		units := r.Plan(state)
		state = r.merge(state, units, r.runAll(ctx, state, units))
		if state.Result.Status == Incomplete {
			r.emit(Event{Event: "stage-failed", Stage: s.Name})
		} else {
			r.emit(Event{Event: "stage-complete", Stage: s.Name})
		}
	}
	result := r.Finish(state)
	r.emit(Event{Event: "run-complete", RunID: result.RunID, Status: result.Status, Findings: len(result.Findings), Usage: result.Usage})
	return result
}

// runAll waits for every unit, whatever becomes of the others.
func (r *Review) runAll(ctx context.Context, state State, units []Unit) []UnitResult {
	results := make([]UnitResult, len(units))
	progress := tracker{Review: r, stage: r.stages[state.next], totals: map[string]*total{}}
	warmNext := sync.OnceFunc(func() { r.warmAfter(ctx, state) })
	var running errgroup.Group
	running.SetLimit(r.request.Config.MaxConcurrent)
	for i, unit := range units {
		running.Go(func() error {
			progress.started(unit)
			results[i] = r.runUnit(ctx, unit, r.ledger, warmNext)
			progress.ended(unit, results[i])
			return nil
		})
	}
	_ = running.Wait()
	return results
}

// warmAfter starts the following stage's reviewers and agents while this one waits for its model.
func (r *Review) warmAfter(ctx context.Context, state State) {
	if state.next+1 == len(r.stages) {
		return
	}
	counts := map[string]int{}
	for i, m := range r.stages[state.next+1].members {
		if len(r.pending(state, m)) == 0 || i >= r.request.Config.MaxConcurrent {
			continue
		}
		if m.reviewer != nil {
			r.agents.warmReviewer(ctx, m)
		}
		if m.agent.executor != nil {
			counts[m.agent.id()]++
			r.warm(m.agent, counts[m.agent.id()])
		}
	}
}

func (s stage) eventPrefix() string {
	if s.Kind == config.Review {
		return "reviewer-"
	}
	return "unit-"
}

// tracker emits one start and one end for each label, however many shards it has.
type tracker struct {
	*Review
	stage  stage
	mu     sync.Mutex
	totals map[string]*total
}

type total struct {
	ended int
	event Event
}

func (t *tracker) started(unit Unit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.totals[unit.Label] != nil {
		return
	}
	event := Event{Event: t.stage.eventPrefix() + "start", Stage: t.stage.Name, Label: unit.Label, Attempt: 1, Shards: unit.Shards}
	t.emit(event)
	event.Event, event.Cached = t.stage.eventPrefix()+"complete", t.stage.member(unit.Label).agent.executor != nil
	t.totals[unit.Label] = &total{event: event}
}

func (t *tracker) ended(unit Unit, result UnitResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sum := t.totals[unit.Label]
	event := &sum.event
	event.Findings += len(result.findings)
	for _, e := range result.Executions {
		event.Usage, event.Cached = event.Usage.Add(e.Usage), event.Cached && e.Cached
		if !e.Cached {
			event.Attempt = max(event.Attempt, e.Attempt)
		}
	}
	if failure := result.Failure; failure != nil {
		event.Event, event.StopReason, event.Error = t.stage.eventPrefix()+"failed", failure.StopReason, failure.Error
	} else if unit.Shards > 1 {
		t.emit(Event{Event: "shard-complete", Stage: t.stage.Name, Label: unit.Label, Shard: unit.Shard, Shards: unit.Shards})
	}
	if sum.ended++; sum.ended == unit.Shards {
		t.emit(*event)
	}
}
