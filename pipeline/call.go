package pipeline

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// gate reads an answer, and keeps what it read. An error sends the answer back to the model: an
// [*answer.CoverageError] for the coverage retry, any other for the repair.
type gate func(text string) error

// savedCall is an answer that passed every gate.
type savedCall struct {
	Text      string    `json:"text"`
	Execution Execution `json:"execution"`
	// Note is for the result of every run that uses the answer.
	Note string `json:"note,omitempty"`
}

// call gets an answer that passes the gate, from the saved calls or from the agent. It succeeded
// if the last execution is OK.
func (u *unitRun) call(ctx context.Context, p prompt.Prompt, accept gate) []Execution {
	a := u.agent
	key := store.Digest(u.request.Snapshot.ID, u.stage.Name, prompt.System(false), p.String(), a.identity(u.unit.defaultModel))
	if unlock, err := u.store.Lock(ctx, key); err == nil {
		defer unlock()
	} else if ctx.Err() == nil {
		u.warn("Calls could not be locked, so two runs at once may both pay for one: " + cause(err))
	}

	var saved savedCall
	if !u.request.Fresh && u.store.LoadCall(key, &saved) {
		e := saved.Execution
		e.Executor, e.Cached, e.StartedAt, e.DurationMS, e.Usage = a.Executor, true, time.Now(), 0, sdk.Usage{}
		// The rules may be stricter than when it was saved.
		if u.checkModel(&e); e.OK && accept(saved.Text) == nil {
			for _, id := range []string{e.SystemID, e.PromptID, e.AnswerID} {
				u.store.KeepText(id)
			}
			u.warn(saved.Note)
			u.emit(u.event("call-end", e))
			return []Execution{e}
		}
	}
	executions, text := u.insist(ctx, p, accept)
	if last := executions[len(executions)-1]; last.OK {
		note := withdrawn(executions, text)
		u.warn(note)
		if err := u.store.SaveCall(key, savedCall{text, last, note}); err != nil {
			u.warn("An answer could not be saved, so a rerun will pay for it again: " + cause(err))
		}
	}
	return executions
}

// withdrawn says so if the answer has fewer findings than one that a gate refused. Nothing of a
// refused answer may be used, but a model that forgets its own finding must not go unnoticed.
func withdrawn(executions []Execution, text string) string {
	for _, e := range executions {
		refused := e.StopReason == StopInvalidOutput || e.StopReason == StopCoverage
		if refused && answer.Titles(e.LastText) > answer.Titles(text) {
			return e.Label + " had to answer again, and then gave fewer findings. Only its last answer counts; `empanel show --calls` on the run that paid for them leads to both."
		}
	}
	return ""
}

// insist is the policy on a call: one recovery with the same bytes, one repair and one coverage
// retry, in whichever order the failures come.
func (u *unitRun) insist(ctx context.Context, first prompt.Prompt, accept gate) (executions []Execution, text string) {
	asked := map[string]bool{}
	for p, attempt := first, 1; ; {
		e, text := u.execute(ctx, p, attempt)
		again := false
		if !e.OK {
			again = u.recoverable(e)
		} else if problem := accept(text); problem != nil {
			purpose := purposeFor(problem)
			u.fail(&e, rejection(problem, text, asked[purpose]))
			p, again = first.Again(purpose, text, problem), !asked[purpose]
			asked[purpose] = true
		}
		u.log.Debug("execution", "stage", e.Stage, "label", e.Label, "purpose", e.Purpose, "attempt", e.Attempt, "stop_reason", e.StopReason, "error", e.Error, "ms", e.DurationMS)
		u.emit(u.event("call-end", e))
		if executions = append(executions, e); !again {
			return executions, text
		}
		if u.recoverable(e) {
			attempt++
			u.announceRecovery(e)
		}
	}
}

func (u *unitRun) recoverable(e Execution) bool {
	return (e.StopReason == sdk.StopError || e.StopReason == sdk.StopTerminated) && !e.Permanent && e.Attempt < u.request.Config.Retry.MaxAttempts
}

func (u *unitRun) announceRecovery(failed Execution) {
	failed.Attempt++
	u.emit(u.event(u.stage.eventPrefix()+"recovery-retry", failed))
}

func purposeFor(problem error) string {
	if _, ok := errors.AsType[*answer.CoverageError](problem); ok {
		return "coverage"
	}
	return "repair"
}

func rejection(problem error, text string, final bool) sdk.Failure {
	failure := sdk.Failure{Reason: StopInvalidOutput, PartialText: text, LastText: text}
	what, after := "invalid answer", " after repair"
	if purposeFor(problem) == "coverage" {
		failure.Reason, what, after = StopCoverage, "coverage mismatch", " after retry"
	}
	if final {
		what += after
	}
	failure.Message = what + ": " + problem.Error()
	return failure
}

// cause is the innermost message of err, which is the same for every file that a full disk refuses.
func cause(err error) string {
	text := err.Error()
	return strings.TrimSpace(text[strings.LastIndex(text, ": ")+1:])
}
