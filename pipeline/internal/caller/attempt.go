package caller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/model"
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

// attempt starts the agent when it is the call's turn, and records in e what it learns besides the outcome.
func (c *Caller) attempt(ctx context.Context, p prompt.Prompt, e *record.Execution) sdk.Outcome {
	a, host := c.Agent, c.Host
	x := &exchange{Caller: c, e: e, throttle: host.throttle(a), release: func(bool) {}, waits: *e}
	defer x.throttle.leave()
	if err := x.throttle.enter(ctx, false, x.sayWhy); err != nil {
		return failureOf(ctx, err)
	}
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
	if agent.Model != nil && a.CheckModel(*agent.Model, c.DefaultModel) != nil {
		return sdk.Failure{} // checkModel names the mismatch.
	}
	sent := p.String()
	x.price = a.PriceOf(*cmp.Or(agent.Model, &sdk.Model{}))
	if err := x.reserve(ctx, budget.Estimate(len(sent), x.price)); errors.Is(err, budget.ErrSpent) {
		return errBudget
	} else if err != nil {
		return failureOf(ctx, err)
	}
	defer func() { x.hold.Settle(e.Usage) }()
	if agent.MarksCache && p.Shared >= minShared {
		x.release = host.prefix(a, sent[:p.Shared]).await(ctx, x.sayWhy)
		defer x.release(false)
	}
	if ctx.Err() != nil {
		return failureOf(ctx, ctx.Err())
	}
	return x.run(ctx, s, sent, p.Shared)
}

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
	} else if problem = c.sameDeployment(e); problem != nil {
		e.ModelCheck = "mismatch"
	}
	if problem != nil {
		c.fail(e, sdk.Failure{
			Reason: record.StopModelMismatch, Message: problem.Error(),
			PartialText: e.PartialText, LastText: e.LastText,
		})
	}
}

// sameDeployment holds a deployment, whose name may not say what it runs, to one model for the whole run.
func (c *Caller) sameDeployment(e *record.Execution) error {
	served := model.Deployed(cmp.Or(c.Agent.Model, c.DefaultModel), *e.ResolvedModel)
	if served == "" || e.Cached {
		return nil
	}
	first, _ := c.Host.deployments.LoadOrStore([2]string{c.Agent.Executor, c.Agent.Model}, served)
	if first != served {
		return fmt.Errorf("model mismatch: %s answered as %s, and then as %s", c.Agent.Model, first, served)
	}
	return nil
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
