package pi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// event is a line of Pi's output, in either mode.
type event struct {
	Type string

	// A response to an rpc command.
	ID, Error string
	Success   bool
	Data      json.RawMessage

	Message               message
	AssistantMessageEvent struct{ Type, Delta string }
	RetryAttempts         int
	Model                 model
	ToolName              string
	Args                  struct{ Path, Pattern string }

	// The start of one of Pi's retries.
	DelayMs      int
	ErrorMessage string

	// An extension's dialog.
	Title, Placeholder string

	// The start and the end of a compaction.
	Reason string
	Result struct{ Usage usage }
}

type message struct {
	Role                                               string
	Content                                            []struct{ Type, Text string }
	API, Provider, Model, ResponseModel, ThinkingLevel string
	StopReason, ErrorMessage                           string
	RetryAttempts                                      int
	Usage                                              usage
}

type usage struct {
	Input, Output, CacheRead, CacheWrite int
	Cost                                 struct{ Total float64 }
}

func (m *message) text() string {
	var text strings.Builder
	for _, part := range m.Content {
		if part.Type == "text" {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

// cut is for Pi 0.73, which names no thinking level and says "stop" after a stream that had no
// finish reason. The count of tokens comes last in such a stream, so it is then missing too.
func (m *message) cut() bool {
	return m.API == "openai-completions" && m.ThinkingLevel == "" && m.Usage == usage{}
}

// failure explains a last message whose stop reason is not "stop".
func (m *message) failure() sdk.Failure {
	text := cmp.Or(m.ErrorMessage, fmt.Sprintf("the model stopped with reason %q", m.StopReason))
	switch m.StopReason {
	case "length":
		return agent.TooLong
	case "aborted", "terminated":
		return sdk.Failure{Reason: sdk.StopReason(m.StopReason), Message: text}
	}
	if strings.Contains(text, "prompt_cache_breakpoint") {
		return agent.Permanent(text + "; to send no breakpoints, " +
			"set compat.supportsExplicitPromptCacheMode to false for this model in Pi's models.json")
	}
	return agent.Refused(text, false)
}

// transcript sums up the events of one call.
type transcript struct {
	agent.Transcript

	// last is the last whole message of the assistant.
	last *message
	// writing says that a message has begun and not ended, and deltas holds its text.
	writing bool
	deltas  strings.Builder
	// ended says that the agent has ended a run and shown no sign of another.
	ended        bool
	compacted    bool
	retryNotices int
	toolWords    int
	// begun says that the answer to the present request has been reported as begun.
	begun bool

	// turns counts the finished turns, and turn is what has been tried for the next.
	turns int
	turn  tries
}

type tries struct {
	// backoff is Pi's last wait before a retry, or nil if it has made none since it was last resumed.
	backoff *time.Duration
	resumes int
}

// add takes in an event, and returns the progress that it shows, if any.
func (t *transcript) add(e event) sdk.Progress {
	switch e.Type {
	case "response":
		if e.ID == "prompt" {
			t.addResponse(e)
		}
	case "model_select":
		if m := e.Model; m.Provider != "" && m.ID != "" && m.ContextWindow > 0 && m.MaxTokens > 0 {
			t.setModel(state{Model: m}.resolved())
		}
	case "agent_start":
		t.ended = false
	case "agent_end", "agent_settled":
		t.ended = true
	case "auto_retry_start":
		t.ended, t.turn.backoff = false, new(min(time.Duration(e.DelayMs)*time.Millisecond, longestPause))
		if _, limited := sdk.IsLimited(e.ErrorMessage); limited {
			return sdk.Progress{Action: t.retried() + agent.AfterLimit}
		}
		return sdk.Progress{Action: t.retried()}
	case "compaction_start":
		t.compacted = !t.MayCompact
		if answered := t.last != nil && t.last.StopReason == "stop" && e.Reason != "overflow"; !answered {
			t.ended = false
			t.failIfCompacted()
		}
	case "compaction_end":
		return t.addUsage(e.Result.Usage)
	case "tool_execution_start":
		path := strings.TrimPrefix(e.Args.Path, "repo/")
		return sdk.Progress{Action: strings.TrimSpace(e.ToolName + " " + cmp.Or(e.Args.Pattern, path))}
	case "message_start":
		if e.Message.Role == "assistant" {
			t.begin(e.Message)
		}
	case "message_update":
		// A message also starts for a refusal, and for a status of 200 that an error follows.
		progress := sdk.Progress{Begun: !t.begun}
		t.begun = true
		switch update := e.AssistantMessageEvent; update.Type {
		case "text_delta":
			t.writing = true
			t.deltas.WriteString(update.Delta)
		case "text_start":
			progress.Action = "writing"
		case "thinking_start":
			progress.Action = "thinking"
		}
		return progress
	case "message_end":
		if m := e.Message; m.Role == "assistant" {
			t.begin(m) // Not every stream announces its messages.
			t.last, t.writing = &m, false
			t.Wrote(m.text())
			t.Retries = max(t.Retries, e.RetryAttempts, m.RetryAttempts)
			return t.finish(m)
		} else if m.Role == "toolResult" {
			t.toolWords += len(strings.Fields(m.text()))
		}
	}
	return sdk.Progress{}
}

// finish ends a request. The count of one that failed may be partial, so it is not given as the input.
func (t *transcript) finish(m message) sdk.Progress {
	progress := t.addUsage(m.Usage)
	if slices.Contains([]string{"stop", "toolUse", "length"}, m.StopReason) {
		t.turns, t.turn, progress.Begun = t.turns+1, tries{}, !t.begun
		progress.Input = m.Usage.Input + m.Usage.CacheRead + m.Usage.CacheWrite
		progress.ToolWords = t.toolWords
	}
	t.begun = false
	return progress
}

// retried counts a retry, and returns the action to show. Pi's own count starts again after each good response.
func (t *transcript) retried() string {
	t.retryNotices++
	t.Retries = max(t.Retries, t.retryNotices)
	return fmt.Sprintf("retry %d", t.Retries)
}

func (t *transcript) addResponse(e event) {
	var data struct{ Disposition string }
	_ = json.Unmarshal(e.Data, &data) // A refusal has none.
	switch {
	case noLogin.MatchString(e.Error):
		t.Fail(agent.Permanent(noLogin.FindString(e.Error) + "; " + login))
	case !e.Success:
		t.Fail(sdk.Failure{Reason: sdk.StopError, Message: "Pi refused the prompt: " + e.Error,
			Permanent: sdk.IsPermanent(e.Error)})
	case data.Disposition == "handled":
		t.Fail(agent.Permanent("an extension took the prompt, and no model saw it; remove it from options.extensions"))
	}
}

func (t *transcript) failIfCompacted() {
	if t.compacted {
		t.Fail(agent.Compacted("Pi"))
	}
}

func (t *transcript) begin(m message) {
	t.failIfCompacted()
	t.writing, t.ended = true, false
	t.deltas.Reset()
	if m.Model != "" {
		t.setModel(&sdk.Model{Provider: m.Provider, ID: m.Model})
	}
	if t.Model != nil {
		t.Model.Thinking = cmp.Or(m.ThinkingLevel, t.Model.Thinking)
		t.served(m.ResponseModel)
	}
}

// setModel keeps an earlier model among the served ones, so that a switch cannot hide it.
func (t *transcript) setModel(m *sdk.Model) {
	switch earlier := t.Model; {
	case earlier == nil:
		t.Model = m
	case earlier.String() != m.String():
		m.Served, t.Model = earlier.Served, m
		t.served(earlier.String())
	case m.ContextWindow > 0:
		earlier.ContextWindow, earlier.MaxTokens = m.ContextWindow, m.MaxTokens
	}
}

func (t *transcript) served(name string) {
	if name != "" && name != t.Model.ID && !slices.Contains(t.Model.Served, name) {
		t.Model.Served = append(t.Model.Served, name)
	}
}

func (t *transcript) addUsage(u usage) sdk.Progress {
	t.Usage = t.Usage.Add(sdk.Usage{Input: u.Input, Output: u.Output, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite,
		CostUSD: u.Cost.Total})
	return sdk.Progress{Usage: t.Usage}
}
