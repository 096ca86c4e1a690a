package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
)

// RunUnit runs a unit under the host's policy. A failure is part of the result, never an error.
// Units on different machines cannot share a ledger, so each is held to its own share of the budget.
func (r *Review) RunUnit(ctx context.Context, unit Unit) UnitResult {
	return r.runUnit(ctx, unit, budget.New(unit.Share.MaxTokens, unit.Share.MaxUSD), nil)
}

// unitRun is a unit while it runs.
type unitRun struct {
	*Review
	*member
	unit   Unit
	stage  stage
	ledger *budget.Ledger
	// waiting, if set, is called when a call has been under way for a moment.
	waiting func()
	// reset, if set, is called before each attempt.
	reset func() error

	mu     sync.Mutex
	result UnitResult
}

func (r *Review) runUnit(ctx context.Context, unit Unit, ledger *budget.Ledger, waiting func()) UnitResult {
	s := r.stages[unit.Stage]
	u := &unitRun{Review: r, member: s.member(unit.Label), unit: unit, stage: s, ledger: ledger, waiting: waiting}
	switch s.Kind {
	case config.Summary:
		u.summarise(ctx)
	case config.Review:
		u.review(ctx)
	case config.Validate:
		u.validate(ctx)
	case recheck:
		u.recheck(ctx)
	}
	if u.result.Failure != nil {
		return UnitResult{Executions: u.result.Executions, Failure: u.result.Failure, Notes: u.result.Notes}
	}
	u.result.done = true
	return u.result
}

func (u *unitRun) summarise(ctx context.Context) {
	u.record(u.call(ctx, prompt.Summary(u.label, u.material(u.unit, u.unit.pieces), u.stage.Prompt), func(text string) (err error) {
		u.result.summary, err = answer.Text(text)
		return err
	}))
}

func (u *unitRun) validate(ctx context.Context) {
	candidates, ids := candidatesOf(u.unit.findings)
	p := prompt.Validate(u.label, u.material(u.unit, u.unit.pieces), u.stage.Prompt, *u.stage.Threshold, candidates)
	u.record(u.call(ctx, p, func(text string) (err error) {
		u.result.verdicts, err = answer.Validation(text, ids)
		return err
	}))
}

func (u *unitRun) recheck(ctx context.Context) {
	candidates, ids := candidatesOf(u.unit.findings)
	u.record(u.call(ctx, prompt.Recheck(u.label, u.material(u.unit, u.unit.pieces), candidates), func(text string) (err error) {
		u.result.verdicts, err = answer.Recheck(text, ids)
		return err
	}))
}

func candidatesOf(findings []Finding) (candidates []prompt.Candidate, ids []string) {
	for _, f := range findings {
		candidates, ids = append(candidates, prompt.Candidate{ID: f.ID, Finding: f.Finding}), append(ids, f.ID)
	}
	return candidates, ids
}

// record adds a call's executions to the result. The first call that fails, fails the unit.
func (u *unitRun) record(executions []Execution) {
	u.result.Executions = append(u.result.Executions, executions...)
	if last := executions[len(executions)-1]; !last.OK {
		u.result.Failure = cmp.Or(u.result.Failure, &last)
	}
}

func (u *unitRun) warn(note string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if note != "" && !slices.Contains(u.result.Notes, note) {
		u.result.Notes = append(u.result.Notes, note)
	}
}

func (u *unitRun) execution(purpose string, attempt int) Execution {
	e := Execution{
		Stage: u.stage.Name, Label: u.label, Purpose: purpose, Attempt: attempt, StartedAt: time.Now(),
		Executor: u.agent.Executor, RequestedModel: u.agent.Model, Thinking: u.agent.Thinking, ModelCheck: "unreported",
	}
	if u.unit.Shards > 1 {
		e.Shard = u.unit.Shard
	}
	if u.agent.executor != nil {
		e.Title = u.agent.executor.Title
	}
	return e
}

func (u *unitRun) event(name string, e Execution) Event {
	event := Event{
		Event: name, Stage: e.Stage, Label: e.Label, Attempt: e.Attempt, Shard: e.Shard, Purpose: e.Purpose,
		Model: e.RequestedModel, Cached: e.Cached, Usage: e.Usage, StopReason: e.StopReason, Error: e.Error,
	}
	if e.ResolvedModel != nil {
		event.Model = e.ResolvedModel.String()
	}
	return event
}
