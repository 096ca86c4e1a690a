package acp

import (
	"context"
	"errors"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// run is one agent process, and what it has said.
type run struct {
	*agent.Process
	agent.Transcript
	setup  sdk.Setup
	gemini bool
	// report is nil until the prompt is sent.
	report func(sdk.Progress)

	lastID  int
	session struct {
		SessionID     string
		ConfigOptions []setting
	}
	tools  map[string]*tool
	window int
	action string

	// answer is the text since the last tool call or retry.
	answer strings.Builder
	// uncounted says that no count of tokens has come since the last text.
	uncounted bool
	// begun says that the answer to the present request has been reported as begun.
	begun bool
}

// update is news of the session.
type update struct {
	SessionUpdate string
	tool
	Content struct{ Text string }
	Meta    struct{ Retry bool } `json:"_meta"`
	Size    int
	Cost    struct {
		Amount   float64
		Currency string
	}
	ConfigOptions []setting
}

// ending is the answer to a prompt.
type ending struct {
	StopReason string
	Usage      struct{ InputTokens, OutputTokens, ThoughtTokens, CachedReadTokens, CachedWriteTokens, TotalTokens int }
	Meta       struct {
		Quota struct {
			Models []struct{ Model string } `json:"model_usage"`
		}
	} `json:"_meta"`
}

func (r *run) prompt(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
	defer context.AfterFunc(ctx, r.Kill)()
	r.report = prompt.Report
	// The protocol has no system prompt.
	parts := []object{{"type": "text", "text": r.setup.System + agent.Whereabouts + "\n" + prompt.Text}}
	var end ending
	err := r.call("session/prompt", object{"sessionId": r.session.SessionID, "prompt": parts}, &end)
	r.addEnding(end)

	f, failed := errors.AsType[sdk.Failure](err)
	switch {
	case ctx.Err() != nil:
		f = agent.Stopped(ctx)
	case failed:
	case end.StopReason == "max_tokens":
		f = agent.TooLong
	case end.StopReason != "end_turn":
		f = agent.Failed("%s stopped with reason %q", r.Title, end.StopReason)
	case strings.TrimSpace(r.answer.String()) == "":
		f = agent.NoText
	case r.gemini && r.uncounted:
		// It says end_turn after a stream with no finish reason too, but then counts no tokens.
		f = agent.Failed("the model's stream ended with no finish reason")
	default:
		return sdk.Success{Diagnostics: r.Diagnostics, Text: r.answer.String()}
	}
	r.endText()
	return r.Diagnose(f)
}

// add takes in an update. Its error ends the call.
func (r *run) add(u update) error {
	if r.report == nil {
		return nil // A greeting is no part of the answer.
	}
	switch u.SessionUpdate {
	case "agent_message_chunk":
		r.answer.WriteString(u.Content.Text)
		r.uncounted = true
		r.answering()
		r.show("writing")
	case "agent_thought_chunk":
		if u.Meta.Retry || r.gemini && strings.Contains(u.Content.Text, "[Retry ") {
			r.endText()
			r.begun = false
			r.show(r.Retry())
		} else {
			r.answering()
			r.show("thinking")
		}
	case "tool_call", "tool_call_update":
		if r.tools[u.ToolCallID] == nil || u.SessionUpdate == "tool_call" {
			r.endText()
			r.answering()
			r.show(strings.TrimSpace(u.Kind + " " + strings.TrimPrefix(u.Title, "repo/")))
		}
		t := r.track(u.tool)
		r.begun = r.begun && t.Status != "completed" && t.Status != "failed" // The result goes out in a new request.
		if t.edits() && t.Status == "completed" && !r.setup.Write {
			return agent.Permanent(r.Title + " edited a file during a review; deny edits in the agent's own config")
		}
	case "usage_update": // Its count holds the output too, so it is not reported as the input.
		r.window, r.uncounted = u.Size, false
		if u.Cost.Currency == "USD" {
			r.Usage.CostUSD = u.Cost.Amount
			r.report(sdk.Progress{Usage: r.Usage})
		}
	case "config_option_update":
		r.session.ConfigOptions = u.ConfigOptions
		r.noteModel()
	}
	return nil
}

func (r *run) addEnding(end ending) {
	u := end.Usage
	if u.TotalTokens == u.InputTokens+u.OutputTokens { // Agents differ in whether the input includes the cache.
		u.InputTokens = max(0, u.InputTokens-u.CachedReadTokens-u.CachedWriteTokens)
	}
	r.Usage = r.Usage.Add(sdk.Usage{Input: u.InputTokens, Output: u.OutputTokens + u.ThoughtTokens,
		CacheRead: u.CachedReadTokens, CacheWrite: u.CachedWriteTokens})
	for _, m := range end.Meta.Quota.Models {
		r.used(m.Model)
	}
	if r.Model != nil {
		r.Model.ContextWindow = r.window
	}
}

func (r *run) answering() {
	if !r.begun {
		r.begun = true
		r.report(sdk.Progress{Begun: true})
	}
}

func (r *run) show(action string) {
	if action != r.action {
		r.action = action
		r.report(sdk.Progress{Action: action})
	}
}

func (r *run) endText() {
	r.Wrote(r.answer.String())
	r.answer.Reset()
}
