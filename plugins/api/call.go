package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

const (
	// maxCallOutput bounds what all tools of a call return, since every turn sends it again.
	maxCallOutput = 512 << 10
	lastCall      = "No more tool calls are possible. Give your final answer now, in the form that the task asks for."
	noRoom        = "(cut, because the context is full)"
	// maxClosing is how often the model is asked for its answer.
	maxClosing = 3
)

// call is one conversation with the model.
type call struct {
	target
	configured object
	tools      toolbox
	system     string
	pause      func(context.Context, time.Duration) error

	agent.Transcript
	prompt sdk.Prompt
	turns  []*reply
	gauge  gauge
	// serverWindow is what a local server told of its window after the first reply, or 0.
	serverWindow int
	// output counts the bytes that the tools have returned.
	output int
	// closing says that the model has been asked for its answer, and forbidden that the request allows no tool.
	closing, forbidden bool
	// askedForReasoning and dropped each say that a refused request was mended in that way.
	askedForReasoning, dropped bool
	served                     []string
	deployed                   bool
}

// newCall returns a call whose tools have no root yet.
func newCall(setup sdk.Setup) (*call, error) {
	t, err := resolve(setup.Options, setup.Model)
	if err != nil {
		return nil, err
	}
	configured, err := t.fields(setup.Thinking)
	return &call{
		target: t, configured: configured, tools: toolbox{write: setup.Write}, system: setup.System, pause: pause,
		gauge: gauge{window: cmp.Or(setup.ContextWindow, t.model.Window), limit: t.limit()}, deployed: t.isAzure(),
	}, err
}

func (c *call) describe(id string) *sdk.Model {
	return &sdk.Model{Provider: c.provider.name, ID: id, ContextWindow: c.gauge.window, MaxTokens: c.maxTokens(),
		Price: c.model.Price, Deployment: c.deployed}
}

func (c *call) run(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
	c.prompt = prompt
	text, err := c.converse(ctx)
	if len(c.served) > 0 {
		c.Model = c.describe(c.served[0])
		c.Model.Served = c.served[1:]
	} else if c.chosen {
		c.Model = &sdk.Model{Provider: c.provider.name} // Nil would let the session's model pass as served.
	}
	if err == nil {
		return sdk.Success{Diagnostics: c.Diagnostics, Text: text}
	}
	failure, ok := errors.AsType[sdk.Failure](err)
	if ctx.Err() != nil {
		failure = agent.Stopped(ctx)
	} else if !ok {
		failure = agent.Failed("%v", err)
	}
	failure.Diagnostics, failure.Message = c.Diagnostics, c.mask(failure.Message)
	failure.PartialText, failure.LastText = c.mask(c.FirstText), c.mask(c.LastText)
	return failure
}

// mask leaves alone a key as short as the stand-ins that local servers are given.
func (c *call) mask(text string) string {
	if len(c.key) < 8 {
		return secret.Mask(text)
	}
	return secret.Mask(text, c.key)
}

// converse is the tool loop.
func (c *call) converse(ctx context.Context) (string, error) {
	c.gauge.add(len(c.system) + len(c.prompt.Text))
	closings := 0
	for turn := 1; turn <= c.MaxTurns; turn++ {
		// One turn is kept spare, for a model that calls tools all the same.
		if turn >= max(c.MaxTurns-1, 2) || c.MaxTurns == 1 || turn > 1 && c.room() == 0 {
			c.close()
		}
		if c.closing {
			if closings++; closings > maxClosing {
				return "", sdk.Failure{Reason: sdk.StopLength, Message: "the model still called tools when there " +
					"was no room for their output; use a model with a larger context, or lower max_shard_tokens"}
			}
			// A change of tool_choice loses a provider's cache, so where one is paid for, words are tried first.
			cached := c.protocol != chat || c.provider.keyEnv != "" || c.marks() != unmarked
			c.forbidden = !cached || closings > 1 || turn == c.MaxTurns
		}
		r, err := c.ask(ctx)
		for err != nil && ctx.Err() == nil && c.mend(err) {
			r, err = c.ask(ctx)
		}
		if err == nil {
			err = c.fitted(ctx, r)
		}
		if err != nil {
			return "", err
		}
		if len(r.calls) == 0 && !r.paused {
			return r.text.String(), nil
		}
		c.turns = append(c.turns, r)
		c.measure(r)
		for _, tool := range r.calls {
			tool.result = c.use(ctx, tool)
			c.output += len(tool.result)
			c.gauge.add(len(tool.result))
		}
	}
	return "", sdk.Failure{Reason: sdk.StopLength,
		Message: fmt.Sprintf("the model still called tools after %d turns; raise options.max_turns", c.MaxTurns)}
}

// measure brings the gauge up to the end of a reply.
func (c *call) measure(r *reply) {
	written := r.text.Len()
	for _, tool := range r.calls {
		written += len(tool.arguments)
	}
	c.gauge.count(r.input(), r.usage.Output, written)
}

// room returns the bytes that tools may still return.
func (c *call) room() int {
	if c.output >= maxCallOutput {
		return 0
	}
	return c.gauge.room()
}

// use runs a tool, and returns as much of its result as there is room for.
func (c *call) use(ctx context.Context, tool *toolCall) string {
	room := c.room()
	if c.closing || room == 0 {
		return lastCall
	}
	action, result := c.tools.run(ctx, tool.name, tool.arguments)
	c.prompt.Report(sdk.Progress{Action: action})
	if len(result) <= room {
		return result
	}
	c.gauge.full = true
	return result[:strings.LastIndexByte(result[:room], '\n')+1] + noRoom
}

// close asks for the answer at the end of the last tool result. A message of its own would be refused by
// Mistral, and would make others drop the model's earlier reasoning, and so miss their cache.
func (c *call) close() {
	c.closing = true
	if calls := c.lastCalls(); len(calls) > 0 && !strings.HasSuffix(calls[len(calls)-1].result, lastCall) {
		calls[len(calls)-1].result += "\n\n" + lastCall
	}
}

func (c *call) lastCalls() []*toolCall {
	if len(c.turns) == 0 {
		return nil
	}
	return c.turns[len(c.turns)-1].calls
}

// mend changes a refused request so that the turns before it are not lost, and says whether it did.
func (c *call) mend(err error) bool {
	failure, _ := errors.AsType[sdk.Failure](err)
	switch {
	case !failure.Permanent || len(c.lastCalls()) == 0:
		return false
	case c.protocol == chat && strings.Contains(failure.Message, "reasoning_content") && !c.fillsReasoning():
		c.askedForReasoning = true
	case overflow.MatchString(failure.Message) && !c.dropped:
		// The window is smaller than was known. The model has not seen the newest results, so they can go.
		for _, tool := range c.lastCalls() {
			if len(tool.result) > minRoom {
				c.gauge.add(len(noRoom) - len(tool.result))
				tool.result, c.dropped = noRoom, true
			}
		}
		if !c.dropped {
			return false
		}
		c.close()
		c.forbidden = true
	default:
		return false
	}
	c.Retries++
	return true
}

// note keeps what a reply shows, whether or not it was finished.
func (c *call) note(r *reply, finished bool) {
	c.Wrote(r.text.String())
	for _, name := range r.models {
		if !slices.Contains(c.served, name) {
			c.served = append(c.served, name)
		}
	}
	r.usage.CostUSD = cmp.Or(r.usage.CostUSD, c.tieredCost(r))
	c.Usage = c.Usage.Add(r.usage)
	progress := sdk.Progress{Usage: c.Usage}
	if finished {
		progress.Input = r.input()
		for _, turn := range c.turns {
			for _, tool := range turn.calls {
				progress.ToolWords += len(strings.Fields(tool.result))
			}
		}
	}
	c.prompt.Report(progress)
}

// tieredCost prices a request where the host's one price would not do: config has raised the window to
// where long prompts cost more. Otherwise it returns 0.
func (c *call) tieredCost(r *reply) float64 {
	if c.model.Price == (sdk.Price{}) || c.model.Tiers == nil || c.gauge.window <= c.model.Window {
		return 0
	}
	p, u := c.model.PriceAt(r.input()), r.usage
	return (p.Input*float64(u.Input) + p.Output*float64(u.Output) + cmp.Or(p.CacheRead, p.Input)*float64(u.CacheRead) +
		cmp.Or(p.CacheWrite, p.Input)*float64(u.CacheWrite)) / 1e6
}
