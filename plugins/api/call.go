package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

const (
	// maxCallOutput bounds what all tools of a call return, since every turn sends it again.
	maxCallOutput = 512 << 10
	lastCall      = "No more tool calls are possible. Give your final answer now, in the form that the task asks for."
)

// call is one conversation with the model.
type call struct {
	target
	body   object
	tools  toolbox
	system string
	pause  func(context.Context, time.Duration) error

	agent.Transcript
	report func(sdk.Progress)
	served []string
}

func (c *call) run(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
	c.report = prompt.Report
	text, err := c.converse(ctx, prompt.Text)
	if len(c.served) > 0 {
		c.Model = &sdk.Model{Provider: c.provider.name, ID: c.served[0], Served: c.served[1:]}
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

func (c *call) converse(ctx context.Context, prompt string) (string, error) {
	messages := []object{{"role": "user", "content": prompt}}
	if c.system != "" {
		messages = slices.Insert(messages, 0, object{"role": "system", "content": c.system})
	}
	output, closing := 0, false
	for turn := 1; turn <= c.MaxTurns; turn++ {
		// One turn is kept spare, for a server that ignores tool_choice.
		if !closing && (turn >= max(c.MaxTurns-1, 2) || c.MaxTurns == 1 || output >= maxCallOutput) {
			closing, c.body["tool_choice"] = true, "none"
			if turn > 1 {
				messages = append(messages, object{"role": "user", "content": lastCall})
			}
		}
		c.body["messages"] = messages
		r, err := c.ask(ctx)
		if err != nil {
			return "", err
		}
		if len(r.calls) == 0 {
			return r.text.String(), nil
		}
		messages = append(messages, r.message(turn))
		for _, tool := range r.calls {
			result := lastCall
			if !closing && output < maxCallOutput {
				var action string
				action, result = c.tools.run(ctx, tool.Function.Name, tool.Function.Arguments)
				c.report(sdk.Progress{Action: action})
			}
			output += len(result)
			messages = append(messages, object{"role": "tool", "tool_call_id": tool.ID, "content": result})
		}
	}
	return "", sdk.Failure{Reason: sdk.StopLength,
		Message: fmt.Sprintf("the model still called tools after %d turns; raise options.max_turns", c.MaxTurns)}
}

// note keeps what a reply shows, whether or not it was finished.
func (c *call) note(r *reply) {
	c.Wrote(r.text.String())
	for _, name := range r.models {
		if !slices.Contains(c.served, name) {
			c.served = append(c.served, name)
		}
	}
	c.Usage = c.Usage.Add(r.usage)
	c.report(sdk.Progress{Usage: c.Usage})
}
