package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
	"github.com/empanel-dev/empanel/sdk"
)

// Question is a call about a change that is no review.
type Question struct {
	// Label names the call in its executions and events.
	Label string
	// Brief is the task. Text that the asker did not write belongs in the request's Context.
	Brief string
	// About, if set, is the finding that the question concerns. Of a change that does not fit one
	// call, the agent is then shown the diff around that finding.
	About *sdk.Finding
	// Check, if set, may refuse an answer. The agent is told why, and gets one more try.
	Check func(text string) error
}

// Answer is what came of a [Question].
type Answer struct {
	// Text is "" if the call failed.
	Text string
	// Executions are there after a failure too, since they were paid for.
	Executions []Execution
	// Estimate is all that a dry run gives.
	Estimate sdk.Usage
	// Scripted says that the answer comes from a script and not from a model.
	Scripted bool
}

// leastAround is the capacity, in bytes, below which too little of a diff can be shown.
const leastAround = 1024

// Ask puts one question to the config's agent, under the policy of any other call. The agent has
// tools for the snapshot, and is shown the request's Context and the diff, which must fit one call
// unless the question is about a finding.
// To an executor it is a task of the kind "summary". Ask saves its call but no run.
func Ask(ctx context.Context, request Request, q Question) (a Answer, err error) {
	if q.Label == "" || q.Brief == "" {
		return a, errors.New("a question needs a Label and a Brief")
	}
	c, err := request.caller(ctx, config.Stage{Name: q.Label})
	if err != nil {
		return a, err
	}
	defer c.Host.Close()
	a.Scripted = c.Agent.Program.Capabilities.Scripted
	shown, err := request.readChange(ctx)
	if err != nil {
		return a, err
	}
	clear(shown.Rules) // They are what a review holds a change to.
	size := func(p prompt.Prompt) int { return len(prompt.System(false)) + len(p.String()) }
	capacity, price := request.probe(ctx, c, size(prompt.Summary(q.Label, shown.Material(nil, 0), q.Brief)))
	pieces, err := whole(shown, capacity)
	if err != nil && q.About != nil && capacity >= leastAround {
		// Half is left for the tools, by which the agent reads the rest.
		pieces = stage.NewNear(shown, capacity/2).Pieces(finding.Finding{Finding: *q.About, Anchored: true})
	} else if err != nil {
		return a, err
	}
	p := prompt.Summary(q.Label, shown.Material(pieces, change.Margin(capacity)), q.Brief)
	if request.DryRun {
		a.Estimate = budget.Estimate(size(p), price)
		return a, nil
	}
	var text string
	c.Record(c.Call(ctx, p, func(given string) (err error) {
		if text, err = answer.Text(given); err != nil || q.Check == nil {
			return err
		}
		return q.Check(text)
	})...)
	if a.Executions = twin.Of[[]Execution](c.Executions); c.Failure != nil {
		return a, failure(c)
	}
	a.Text = text
	return a, nil
}

// whole returns all of the change's diff as one shard.
func whole(c *change.Change, capacity int) ([]shard.Piece, error) {
	var files []int
	for i, file := range c.Files {
		if file.Skip == "" {
			files = append(files, i)
		}
	}
	shards, err := c.Split(files, capacity)
	if err != nil || len(shards) > 1 || capacity <= 0 {
		return nil, errors.New("the change does not fit one call; " +
			"raise max_shard_tokens, or use a model with a larger context")
	}
	if len(shards) == 0 {
		return nil, nil
	}
	return shards[0], nil
}

// caller completes the request and finds the agent for calls outside a run. Close its Host.
func (r *Request) caller(ctx context.Context, s config.Stage) (*caller.Caller, error) {
	if r.Snapshot == nil {
		return nil, errIncomplete
	}
	if err := r.completeForCalls(); err != nil {
		return nil, err
	}
	found := r.finder()
	agent, err := found.Agent(ctx, s.Over(r.Config.Agent), "executor")
	if found.Close(); err != nil {
		return nil, err
	}
	return &caller.Caller{
		Host: r.host(found), Agent: agent, Ledger: budget.New(budget.Limit(r.Config.Budget)),
		Stage: s.Name, Label: s.Name, Lifecycle: record.OfUnit,
	}, nil
}

// probe learns the caller's model. It returns the room for a diff beside fixed bytes of prompt, and the price.
func (r Request) probe(ctx context.Context, c *caller.Caller, fixed int) (capacity int, price sdk.Price) {
	var resolved sdk.Model
	if !r.DryRun {
		resolved = c.Host.Probe(ctx, c.Agent)[c.Agent.ID()]
	}
	c.DefaultModel = resolved.String()
	room, _ := stage.Room(c.Agent, resolved, fixed)
	return min(r.Config.MaxShardTokens*stage.BytesPerToken, room), c.Agent.PriceOf(resolved)
}

func failure(c *caller.Caller) error {
	return fmt.Errorf("%s failed (%s): %s", c.Label, c.Failure.StopReason, c.Failure.Error)
}
