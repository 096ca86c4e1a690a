package api

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// Each token comes wrapped in a few hundred bytes, so a long reply is a far longer stream.
const maxStream = 256 << 20

// reply is one streamed message of the model.
type reply struct {
	text, reasoningContent, reasoning strings.Builder
	details                           []object
	calls                             []*toolCall
	models                            []string
	usage                             sdk.Usage
	finish                            string
}

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	// Extra holds Gemini's thought signature, without which it refuses the next request.
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// problem is a server's error: an object with a message, or the message alone.
type problem struct{ Message string }

func (p *problem) UnmarshalJSON(data []byte) error {
	var value any
	err := json.Unmarshal(data, &value)
	if fields, ok := value.(object); ok && fields["message"] != nil {
		value = fields["message"]
	}
	if value != nil {
		p.Message = fmt.Sprint(value)
	}
	return err
}

type chunk struct {
	Model   string
	Error   problem
	Choices []struct {
		Delta struct {
			Content, Reasoning string
			ReasoningContent   string      `json:"reasoning_content"`
			ReasoningDetails   []object    `json:"reasoning_details"`
			ToolCalls          []*toolCall `json:"tool_calls"`
		}
		FinishReason string `json:"finish_reason"`
	}
	Usage *struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Total      int `json:"total_tokens"`
		CacheHit   int `json:"prompt_cache_hit_tokens"`
		Details    struct {
			Read  int `json:"cached_tokens"`
			Write int `json:"cache_write_tokens"`
		} `json:"prompt_tokens_details"`
		Cost any
	}
}

// read takes in a stream of server-sent events. Only a reply that the model finished gives no error.
func (r *reply) read(body io.Reader, alive func()) error {
	limited := &io.LimitedReader{R: body, N: maxStream}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, agent.MaxLine)
	events := 0
	for lines.Scan() {
		alive()
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !ok || len(data) == 0 {
			continue
		}
		if events++; string(data) == "[DONE]" {
			break
		}
		var c chunk
		if err := json.Unmarshal(data, &c); err != nil {
			return fmt.Errorf("the stream broke off, or holds an event that cannot be read: %w", err)
		}
		r.add(c)
		if message := "the server reported: " + c.Error.Message; sdk.IsPermanent(c.Error.Message) {
			return agent.Permanent(message)
		} else if c.Error.Message != "" {
			return errors.New(message)
		}
	}
	switch reason := r.finish; {
	case limited.N == 0 || errors.Is(lines.Err(), bufio.ErrTooLong):
		return agent.Permanent("the reply is over the limit of 256 MiB, or 64 MiB for one line")
	case reason == "stop" || reason == "tool_calls" && len(r.calls) > 0:
		return nil
	case reason == "length":
		return sdk.Failure{Reason: sdk.StopLength,
			Message: "the answer was cut by the token limit; raise max_tokens in options.extra_body, or think less"}
	case reason == "content_filter":
		return agent.Permanent("the provider's content filter stopped the answer")
	case reason != "":
		return fmt.Errorf("the answer ended with the finish reason %q", r.finish)
	case lines.Err() != nil:
		return fmt.Errorf("the stream was cut before its finish reason: %w", lines.Err())
	case events == 0:
		return errors.New("the server's answer is not a chat stream; check options.base_url")
	}
	return errors.New("the stream ended without a finish reason")
}

func (r *reply) add(c chunk) {
	if c.Model != "" && !slices.Contains(r.models, c.Model) {
		r.models = append(r.models, c.Model)
	}
	if u := c.Usage; u != nil {
		read := max(u.Details.Read, u.CacheHit)
		cost, _ := u.Cost.(float64)
		// A server that leaves thinking out of completion_tokens still counts it in the total.
		r.usage = sdk.Usage{
			Input: max(u.Prompt-read-u.Details.Write, 0), Output: max(u.Completion, u.Total-u.Prompt),
			CacheRead: read, CacheWrite: u.Details.Write, CostUSD: cost,
		}
	}
	for _, choice := range c.Choices {
		r.text.WriteString(choice.Delta.Content)
		r.reasoningContent.WriteString(choice.Delta.ReasoningContent)
		r.reasoning.WriteString(choice.Delta.Reasoning)
		for _, detail := range choice.Delta.ReasoningDetails {
			r.addDetail(detail)
		}
		for _, piece := range choice.Delta.ToolCalls {
			if piece != nil {
				r.addCall(piece)
			}
		}
		// Text after a "stop" needs a finish reason of its own.
		if r.finish == "stop" && choice.Delta.Content != "" {
			r.finish = ""
		}
		// A later "stop" must not hide an earlier "length".
		if r.finish == "" || r.finish == "stop" {
			r.finish = cmp.Or(strings.ToLower(choice.FinishReason), r.finish)
		}
	}
}

// addCall joins the pieces of a tool call. Some servers give no index, or the same one to every
// call, so a new id always starts a new call.
func (r *reply) addCall(piece *toolCall) {
	for _, c := range slices.Backward(r.calls) {
		if piece.Index != nil && c.Index != nil && *piece.Index != *c.Index {
			continue
		}
		if piece.ID != "" && piece.ID != c.ID ||
			piece.ID == "" && piece.Function.Name != "" && json.Valid([]byte(c.Function.Arguments)) {
			break
		}
		c.Function.Name = cmp.Or(c.Function.Name, piece.Function.Name)
		c.Function.Arguments += piece.Function.Arguments
		if c.Extra == nil {
			c.Extra = piece.Extra
		}
		return
	}
	r.calls = append(r.calls, piece)
}

// addDetail joins the pieces of one of OpenRouter's reasoning blocks, which is signed as a whole.
func (r *reply) addDetail(piece object) {
	if n := len(r.details); n > 0 {
		last := r.details[n-1]
		field := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[fmt.Sprint(piece["type"])]
		if field != "" && fmt.Sprint(last["type"], last["index"]) == fmt.Sprint(piece["type"], piece["index"]) {
			before, _ := last[field].(string)
			more, _ := piece[field].(string)
			maps.DeleteFunc(piece, func(_ string, value any) bool { return value == nil || value == "" })
			maps.Copy(last, piece)
			last[field] = before + more
			return
		}
	}
	if piece != nil {
		r.details = append(r.details, piece)
	}
}

// message returns the reply as the next request holds it. Reasoning goes back under the name that
// it came with: DeepSeek refuses a tool loop without it.
func (r *reply) message(turn int) object {
	var calls []toolCall
	for i, c := range r.calls {
		c.Index, c.Type, c.ID = nil, "function", cmp.Or(c.ID, fmt.Sprintf("call_%d_%d", turn, i))
		sent := *c
		if !json.Valid([]byte(sent.Function.Arguments)) {
			sent.Function.Arguments = "{}" // Servers refuse a history that holds broken JSON.
		}
		calls = append(calls, sent)
	}
	message := object{"role": "assistant", "content": nil, "tool_calls": calls}
	for field, text := range map[string]string{"content": r.text.String(),
		"reasoning_content": r.reasoningContent.String(), "reasoning": r.reasoning.String()} {
		if text != "" {
			message[field] = text
		}
	}
	if len(r.details) > 0 {
		message["reasoning_details"] = r.details
		delete(message, "reasoning")
	}
	return message
}
