package caller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/sdk"
)

var errBudget = sdk.Failure{Reason: record.StopBudget, Message: "the budget is used up"}

// execute makes one attempt in a process of its own. The text is empty unless the execution is OK.
func (c *Caller) execute(ctx context.Context, p prompt.Prompt, attempt int) (e record.Execution, text string) {
	a := c.Agent
	e = c.execution(p.Task.Purpose, attempt)
	e.Executor, e.Title, e.RequestedModel, e.Thinking = a.Executor, a.Program.Title, a.Model, a.Thinking
	outcome := c.attempt(ctx, p, &e)
	e.DurationMS = time.Since(e.StartedAt).Milliseconds()

	switch o := outcome.(type) {
	case sdk.Success:
		text = c.Host.Secrets.Mask(strings.ToValidUTF8(o.Text, "\uFFFD"))
		e.OK, e.StopReason, e.AnswerID = true, record.StopSuccess, c.keep(text)
		if strings.TrimSpace(text) == "" {
			c.fail(&e, sdk.Failure{Reason: sdk.StopError, Message: "the agent gave no final text"})
		}
	case sdk.Failure:
		c.fail(&e, o)
	}
	if c.checkModel(&e); !e.OK {
		return e, ""
	}
	return e, text
}

// attempt runs the agent, and records in e what it learns besides the outcome.
func (c *Caller) attempt(ctx context.Context, p prompt.Prompt, e *record.Execution) sdk.Outcome {
	a, host, sent := c.Agent, c.Host, p.String()
	leave, err := host.enter(ctx, a)
	if err != nil {
		return failureOf(ctx, err)
	}
	defer leave()
	if c.Reset != nil {
		if err := c.Reset(); err != nil {
			return failureOf(ctx, sdk.Failure{Reason: sdk.StopError, Message: err.Error(), Permanent: true})
		}
	}
	s := host.take(a)
	defer s.Close()
	agent, err := s.Wait(ctx)
	if failure, failed := errors.AsType[sdk.Failure](err); failed {
		return failure
	}
	e.AgentVersion, e.ResolvedModel = agent.AgentVersion, agent.Model
	price := a.Price
	if agent.Model != nil {
		if a.CheckModel(*agent.Model, c.DefaultModel) != nil {
			return sdk.Failure{} // checkModel names the mismatch.
		}
		price = cmp.Or(price, agent.Model.Price)
	}
	// A configured price overrides the executor's own reckoning; the model's only fills a gap.
	priced := func(usage sdk.Usage) sdk.Usage {
		if usage.CostUSD > 0 {
			return budget.Priced(usage, a.Price)
		}
		return budget.Priced(usage, price)
	}
	hold, err := c.Ledger.Reserve(ctx, budget.Estimate(len(sent), price))
	if errors.Is(err, budget.ErrSpent) {
		return errBudget
	} else if err != nil {
		return failureOf(ctx, err)
	}
	defer func() { hold.Settle(e.Usage) }()

	ctx, overspent := context.WithCancelCause(ctx)
	defer overspent(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, a.Timeout, timedOut("no answer came", a.Timeout))
	defer cancel()
	e.Prompted, e.SystemID, e.PromptID = true, c.keep(prompt.System(a.Write)), c.keep(host.Secrets.Mask(sent))
	host.Emit(record.EventOf(record.CallStart, *e))
	if c.Waiting != nil {
		defer time.AfterFunc(warmDelay, c.Waiting).Stop()
	}
	report := func(progress sdk.Progress) {
		if e.Usage = cmp.Or(priced(progress.Usage), e.Usage); !hold.Use(e.Usage) {
			overspent(errBudget)
		}
		event := record.EventOf(record.CallProgress, *e)
		event.Action = host.Secrets.Clip(progress.Action, 200)
		host.Emit(event)
	}
	outcome := agent.Prompt(ctx, sdk.Prompt{Text: sent, Shared: p.Shared, Attempt: e.Attempt, Report: report})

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

// checkModel runs after every execution. A wrong model outranks any other failure, since a
// recovery would only run it again.
func (c *Caller) checkModel(e *record.Execution) {
	var problem error
	if e.ResolvedModel == nil || e.ResolvedModel.ID == "" {
		e.ModelCheck = "unreported"
		if e.OK && c.Host.RequireVerified {
			const why = "model mismatch: %s cannot tell which model answered, and require_verified_model is set"
			problem = fmt.Errorf(why, e.Title)
		}
	} else if e.ModelCheck, problem = "verified", c.Agent.CheckModel(*e.ResolvedModel, c.DefaultModel); problem != nil {
		e.ModelCheck = "mismatch"
	}
	if problem != nil {
		c.fail(e, sdk.Failure{
			Reason: record.StopModelMismatch, Message: problem.Error(),
			PartialText: e.PartialText, LastText: e.LastText,
		})
	}
}

// keep saves a text for diagnosis. A review is worth more than that, so it goes on if this fails.
func (c *Caller) keep(text string) string {
	id, err := c.Host.Store.SaveText(text)
	if err != nil {
		c.Host.Log.Debug("a text was not saved", "error", err)
		return ""
	}
	return id
}
