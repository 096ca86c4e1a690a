package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/model"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

var errBudget = sdk.Failure{Reason: StopBudget, Message: "the budget is used up"}

// execute makes one attempt in a process of its own. The text is empty unless the execution is OK.
func (u *unitRun) execute(ctx context.Context, p prompt.Prompt, attempt int) (e Execution, text string) {
	e = u.execution(p.Task.Purpose, attempt)
	sent := p.String()
	outcome := u.attempt(ctx, sent, &e)
	e.DurationMS = time.Since(e.StartedAt).Milliseconds()

	switch o := outcome.(type) {
	case sdk.Success:
		e.OK, e.StopReason, text = true, stopSuccess, u.mask(strings.ToValidUTF8(o.Text, "\uFFFD"))
		e.AnswerID = u.keep(text)
		if strings.TrimSpace(text) == "" {
			u.fail(&e, sdk.Failure{Reason: sdk.StopError, Message: "the agent gave no final text"})
		}
	case sdk.Failure:
		u.fail(&e, o)
	}
	if u.checkModel(&e); !e.OK {
		return e, ""
	}
	return e, text
}

// attempt runs the agent, and records in e what it learns besides the outcome.
func (u *unitRun) attempt(ctx context.Context, sent string, e *Execution) sdk.Outcome {
	a := u.agent
	leave, err := u.enter(ctx, a)
	if err != nil {
		return failureOf(ctx, err)
	}
	defer leave()
	if u.reset != nil {
		if err := u.reset(); err != nil {
			return failureOf(ctx, sdk.Failure{Reason: sdk.StopError, Message: err.Error(), Permanent: true})
		}
	}
	s := u.take(a)
	defer s.close()
	if failure := s.wait(ctx); failure != nil {
		return *failure
	}
	e.AgentVersion, e.ResolvedModel = s.AgentVersion, s.Model
	if s.Model != nil && model.Check(u.wanted(), *s.Model) != nil {
		return sdk.Failure{} // checkModel names the mismatch.
	}

	price := sdk.Price(a.Price)
	if s.Model != nil {
		price = cmp.Or(price, s.Model.Price)
	}
	// A configured price overrides the executor's own reckoning; the model's only fills a gap.
	priced := func(usage sdk.Usage) sdk.Usage {
		if usage.CostUSD > 0 {
			return budget.Priced(usage, sdk.Price(a.Price))
		}
		return budget.Priced(usage, price)
	}
	hold, err := u.ledger.Reserve(ctx, budget.Estimate(len(sent), price))
	if errors.Is(err, budget.ErrSpent) {
		return errBudget
	} else if err != nil {
		return failureOf(ctx, err)
	}
	defer func() { hold.Settle(e.Usage) }()

	ctx, overspent := context.WithCancelCause(ctx)
	defer overspent(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(a.Timeout), timedOut("no answer came", time.Duration(a.Timeout)))
	defer cancel()
	e.Prompted, e.SystemID, e.PromptID = true, u.keep(prompt.System(a.write)), u.keep(u.mask(sent))
	u.emit(u.event("call-start", *e))
	if u.waiting != nil {
		defer time.AfterFunc(warmDelay, u.waiting).Stop()
	}
	outcome := s.Prompt(ctx, sdk.Prompt{Text: sent, Attempt: e.Attempt, Report: func(progress sdk.Progress) {
		if e.Usage = cmp.Or(priced(progress.Usage), e.Usage); !hold.Use(e.Usage) {
			overspent(errBudget)
		}
		event := u.event("call-progress", *e)
		event.Action = clip(u.mask(progress.Action), 200)
		u.emit(event)
	}})

	var diagnostics sdk.Diagnostics
	switch o := outcome.(type) {
	case sdk.Success:
		diagnostics = o.Diagnostics
	case sdk.Failure:
		diagnostics, outcome = o.Diagnostics, failureOf(ctx, s.process.Explain(o))
	}
	e.ResolvedModel = cmp.Or(diagnostics.Model, e.ResolvedModel)
	e.ExecutorRetries, e.Usage = diagnostics.Retries, cmp.Or(priced(diagnostics.Usage), e.Usage)
	return outcome
}

// warmDelay is how long a call runs before the next stage's agents are started. It leaves the
// processor to the call while that sends its request.
const warmDelay = 500 * time.Millisecond

func (u *unitRun) wanted() model.Request {
	want := u.agent.wanted()
	want.Model = cmp.Or(want.Model, u.unit.defaultModel)
	return want
}

// checkModel runs after every execution. A wrong model outranks any other failure, since a
// recovery would only run it again.
func (u *unitRun) checkModel(e *Execution) {
	var problem error
	if e.ResolvedModel == nil || e.ResolvedModel.ID == "" {
		e.ModelCheck = "unreported"
		if e.OK && u.request.Config.RequireVerifiedModel {
			problem = fmt.Errorf("model mismatch: %s cannot tell which model answered, and require_verified_model is set", e.Title)
		}
	} else if e.ModelCheck, problem = "verified", model.Check(u.wanted(), *e.ResolvedModel); problem != nil {
		e.ModelCheck = "mismatch"
	}
	if problem != nil {
		u.fail(e, sdk.Failure{Reason: StopModelMismatch, Message: problem.Error(), PartialText: e.PartialText, LastText: e.LastText})
	}
}

// A server may quote the key that it refuses, and the host does not know an agent's own keys.
var (
	refusedKey = regexp.MustCompile(`(?i)^\W*40[13]\b|(invalid|incorrect|bad|wrong|expired)\W+(api\W?)?(key|token)|unauthori[sz]ed`)
	keyLike    = regexp.MustCompile(`[\w-]*\d[\w-]*`)
)

func (u *unitRun) fail(e *Execution, f sdk.Failure) {
	e.OK, e.StopReason, e.Permanent = false, f.Reason, f.Permanent
	if refusedKey.MatchString(f.Message) {
		f.Message = keyLike.ReplaceAllStringFunc(f.Message, func(word string) string {
			if len(word) < 12 || strings.Contains(e.RequestedModel, word) {
				return word
			}
			return secret.Mark
		})
	}
	e.Error = clip(u.mask(cmp.Or(f.Message, string(f.Reason))), 4<<10)
	e.PartialText, e.LastText = clip(u.mask(f.PartialText), 16<<10), clip(u.mask(f.LastText), 16<<10)
}

// keep saves a text for diagnosis. A review is worth more than that, so it goes on if this fails.
func (u *unitRun) keep(text string) string {
	id, err := u.store.SaveText(text)
	if err != nil {
		u.log.Debug("a text was not saved", "error", err)
		return ""
	}
	return id
}

func timedOut(what string, limit time.Duration) sdk.Failure {
	return sdk.Failure{Reason: sdk.StopTimeout, Message: fmt.Sprintf("%s within %s", what, limit)}
}

// failureOf gives the failure that err stands for. Once ctx has ended, its cause is the real reason.
func failureOf(ctx context.Context, err error) sdk.Failure {
	failure, ok := errors.AsType[sdk.Failure](err)
	if !ok {
		failure = sdk.Failure{Reason: sdk.StopError, Message: err.Error()}
	}
	if ctx.Err() != nil {
		cause, ok := errors.AsType[sdk.Failure](context.Cause(ctx))
		if !ok {
			cause = sdk.Failure{Reason: sdk.StopAborted, Message: "interrupted"}
		}
		failure.Reason, failure.Message = cause.Reason, cause.Message
	}
	return failure
}

func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
