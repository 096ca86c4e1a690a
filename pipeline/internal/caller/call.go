package caller

import (
	"context"
	"errors"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
)

// Reader reads an answer, and keeps what it read. An error sends the answer back to the model: an
// [*answer.CoverageError] for the coverage retry, any other for the repair.
type Reader func(text string) error

// SavedCall is an answer that passed every check.
type SavedCall struct {
	Text      string           `json:"text"`
	Execution record.Execution `json:"execution"`
	// Note is for the result of every run that uses the answer.
	Note string `json:"note,omitempty"`
}

// Call gets an answer that read accepts, from the saved calls or from the agent. It succeeded if
// the last execution is OK.
func (c *Caller) Call(ctx context.Context, p prompt.Prompt, read Reader) []record.Execution {
	host := c.Host
	key := store.Digest(host.Snapshot.ID, c.Stage, prompt.System(false), p.Key(), c.Agent.Identity(c.DefaultModel))
	if unlock, err := host.Store.Lock(ctx, key); err == nil {
		defer unlock()
	} else if ctx.Err() == nil {
		c.note("Calls could not be locked, so two runs at once may both pay for one: " + store.Cause(err))
	}

	var saved SavedCall
	if !host.Fresh && host.Store.LoadCall(key, &saved) {
		e, cut := saved.Execution, newCutCheck(p.String(), c.Agent)
		cut.end(e.Usage)
		e.Executor, e.Cached, e.StartedAt, e.DurationMS, e.Usage = c.Agent.Executor, true, time.Now(), 0, sdk.Usage{}
		// The rules may be stricter than when it was saved.
		if c.checkModel(&e); e.OK && cut.failure == nil && read(saved.Text) == nil {
			for _, id := range []string{e.SystemID, e.PromptID, e.AnswerID} {
				host.Store.KeepText(id)
			}
			c.note(saved.Note)
			host.Emit(record.EventOf(record.CallEnd, e))
			return []record.Execution{e}
		}
	}
	executions, text := c.CallUnsaved(ctx, p, read)
	if last := executions[len(executions)-1]; last.OK {
		note := withdrawn(executions, text)
		c.note(note)
		if err := host.Store.SaveCall(key, SavedCall{text, last, note}); err != nil {
			c.note("An answer could not be saved, so a rerun will pay for it again: " + store.Cause(err))
		}
	}
	return executions
}

// withdrawn says so if the answer has fewer findings than one that was refused. Nothing of a
// refused answer may be used, but a model that forgets its own finding must not go unnoticed.
func withdrawn(executions []record.Execution, text string) string {
	for _, e := range executions {
		refused := e.StopReason == record.StopInvalidOutput || e.StopReason == record.StopCoverage
		if refused && answer.Titles(e.LastText) > answer.Titles(text) {
			return e.Label + " had to answer again, and then gave fewer findings. Only its last answer counts. " +
				"To read both, use `empanel show --calls` on the run that made the calls."
		}
	}
	return ""
}

// CallUnsaved always asks the agent. It allows one recovery with the same bytes, one repair and
// one coverage retry, in whichever order the failures come.
func (c *Caller) CallUnsaved(ctx context.Context, first prompt.Prompt, read Reader) ([]record.Execution, string) {
	var executions []record.Execution
	asked := map[string]bool{}
	for p, attempt := first, 1; ; {
		e, text := c.execute(ctx, p, attempt)
		again := false
		if !e.OK {
			again = c.recoverable(e)
		} else if problem := read(text); problem != nil {
			purpose, failure := rejection(problem, text, asked)
			c.fail(&e, failure)
			p, again = first.Again(purpose, text, problem), !asked[purpose]
			asked[purpose] = true
		}
		c.Host.Log.Debug("execution", "stage", e.Stage, "label", e.Label, "purpose", e.Purpose,
			"attempt", e.Attempt, "stop_reason", e.StopReason, "error", e.Error, "ms", e.DurationMS)
		c.Host.Emit(record.EventOf(record.CallEnd, e))
		if executions = append(executions, e); !again {
			return executions, text
		}
		if c.recoverable(e) {
			attempt++
			c.announceRecovery(e)
		}
	}
}

// rejection gives the failure of an answer that was refused, and the purpose of asking again.
func rejection(problem error, text string, asked map[string]bool) (purpose string, _ sdk.Failure) {
	purpose, reason, what, after := "repair", record.StopInvalidOutput, "invalid answer", " after repair"
	if _, ok := errors.AsType[*answer.CoverageError](problem); ok {
		purpose, reason, what, after = "coverage", record.StopCoverage, "coverage mismatch", " after retry"
	}
	if asked[purpose] {
		what += after
	}
	what += ": " + problem.Error()
	return purpose, sdk.Failure{Reason: reason, Message: what, PartialText: text, LastText: text}
}
