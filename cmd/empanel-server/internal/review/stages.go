package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

// Start sizes the review and plans its first stage.
func (a *activities) Start(ctx context.Context, j job) (step, error) {
	defer heartbeat(ctx, nil)()
	p, release, err := a.open(ctx, j)
	if err != nil {
		return step{}, err
	}
	defer release()
	state, err := p.Start(ctx)
	if err == nil && ctx.Err() == nil {
		return p.plan(state), nil
	}
	// An agent that was cut off as it opened is still there, and would fail the unit that took it.
	p.finished.Store(true)
	return step{}, cmp.Or[error](ctx.Err(), final{err})
}

// Merge ends a stage and plans the next.
func (a *activities) Merge(ctx context.Context, j job, state pipeline.State,
	results []pipeline.UnitResult) (step, error) {
	defer heartbeat(ctx, nil)()
	p, release, err := a.open(ctx, j)
	if err != nil {
		return step{}, err
	}
	defer release()
	// The same state gives the same units, so they need not travel back.
	units := p.Plan(state)
	if len(units) != len(results) {
		return step{}, fmt.Errorf("this worker plans %d units where %d ran; "+
			"run one version of empanel-server on a queue", len(units), len(results))
	}
	return p.plan(p.Merge(state, results)), nil
}

// plan goes on to the next stage that has units, or to the result.
func (p *prepared) plan(state pipeline.State) step {
	for !state.Done() {
		if units := p.Plan(state); len(units) > 0 {
			return step{Digest: p.digest, State: state, Units: units, AtOnce: p.config.MaxConcurrent,
				Budget: settings.Cap(p.config.Budget)}
		}
		state = p.Merge(state, nil)
	}
	p.finished.Store(true)
	return step{State: pipeline.State{Result: *p.Finish(state)}}
}

// Unit runs one of a stage's n units. Its failure is a value, which Temporal does not retry.
func (a *activities) Unit(ctx context.Context, j job, unit pipeline.Unit, n int) (pipeline.UnitResult, error) {
	unitsRunning.Inc()
	defer unitsRunning.Dec()
	var lost sdk.Usage
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, &lost); err != nil {
			return pipeline.UnitResult{}, err
		}
	}
	spent := &meter{settled: lost}
	defer heartbeat(ctx, spent)()
	p, release, err := a.open(ctx, j)
	if err != nil {
		return pipeline.UnitResult{}, err
	}
	defer release()
	key := meterKey{p.config.Stages[unit.Stage].Name, unit.Label, unit.Shard}
	p.meters.Store(key, spent)
	defer p.meters.CompareAndDelete(key, spent)

	began := time.Now()
	var result pipeline.UnitResult
	if j.Budget == (settings.Cap{}) {
		unit.Share = less(unit.Share, lost)
		result = p.RunUnit(ctx, unit)
	} else {
		l := a.ledger(ctx, j.Budget, lost)
		result = p.RunUnitWith(ctx, unit, l)
		lost = l.lost
	}
	outcome := "completed"
	defer func() { unitSeconds.WithLabelValues(outcome).Observe(time.Since(began).Seconds()) }()
	if result.Failure != nil {
		if outcome = "failed"; ctx.Err() != nil {
			// That says nothing of the unit: another worker runs it, unless the review was cancelled.
			outcome = "interrupted"
			return pipeline.UnitResult{}, ctx.Err()
		}
	}
	if lost != (sdk.Usage{}) {
		result.Executions = slices.Insert(result.Executions, 0, pipeline.Execution{
			Stage: key.stage, Label: unit.Label, Purpose: "run", ModelCheck: "unreported", Prompted: true,
			StartedAt: began, StopReason: sdk.StopAborted, Error: "its worker was lost", Usage: lost,
		})
	}
	trim(&result, diagnosis/n)
	return result, nil
}

// less takes what lost workers spent from a share. It never gives zero, which would be no limit.
func less(share config.Budget, lost sdk.Usage) config.Budget {
	if share.MaxTokens > 0 {
		share.MaxTokens = max(1, share.MaxTokens-lost.Tokens())
	}
	if share.MaxUSD > 0 {
		share.MaxUSD = max(1e-9, share.MaxUSD-lost.CostUSD)
	}
	return share
}

// diagnosis is the bytes that a stage's units share for each kind of text from a failure.
const diagnosis = 80 << 10

// trim keeps of a model's rejected text, which may quote code, only what the failure report shows.
func trim(result *pipeline.UnitResult, room int) {
	if f := result.Failure; f != nil {
		f.PartialText, f.LastText = clip(f.PartialText, room), clip(f.LastText, room)
		f.Error = clip(f.Error, max(room, 300))
	}
	for i := range result.Executions {
		e := &result.Executions[i]
		e.PartialText, e.LastText, e.Error = "", "", clip(e.Error, max(room, 300))
	}
}

type meterKey struct {
	stage, label string
	shard        int
}

// meter follows what a unit has spent. Heartbeats carry that to the worker that takes the unit over.
type meter struct {
	mu               sync.Mutex
	settled, current sdk.Usage
}

func (m *meter) total() sdk.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.settled.Add(m.current)
}

func (p *prepared) event(e pipeline.Event) {
	found, ok := p.meters.Load(meterKey{e.Stage, e.Label, max(e.Shard, 1)})
	if !ok {
		return
	}
	m := found.(*meter)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch e.Event {
	case pipeline.CallProgress:
		m.current = e.Usage
	case pipeline.CallEnd:
		m.settled, m.current = m.settled.Add(e.Usage), sdk.Usage{}
		tokens.Add(float64(max(e.Usage.Tokens(), 0)))
		dollars.Add(max(e.Usage.CostUSD, 0))
	}
}

// beats is the heartbeats in one timeout. Each also asks whether the activity was cancelled.
const beats = 6

func heartbeat(ctx context.Context, spent *meter) (stop func()) {
	beat := func() {
		if spent == nil {
			activity.RecordHeartbeat(ctx)
		} else {
			activity.RecordHeartbeat(ctx, spent.total())
		}
	}
	ticks, stopped := time.Tick(activity.GetInfo(ctx).HeartbeatTimeout/beats), make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-ticks:
				beat()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		beating.Wait()
	}
}
