package api

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// chatWire is OpenAI's Chat Completions, and what other servers make of it.
type chatWire struct{}

func (chatWire) request(c *call) object {
	var history, tools []object
	if c.system != "" {
		history = append(history, object{"role": "system", "content": c.system})
	}
	if c.marks() == unmarked {
		history = append(history, object{"role": "user", "content": c.prompt.Text})
	} else {
		history = append(history, object{"role": "user", "content": c.opening("text")})
	}
	fill := c.fillsReasoning()
	for i, turn := range c.turns {
		message := maps.Clone(turn.items[0].(object))
		if fill && message["reasoning_content"] == nil {
			message["reasoning_content"] = ""
		}
		history = append(history, message)
		for j, tool := range turn.calls {
			var content any = tool.result
			if j == len(turn.calls)-1 && c.marksEnd(i+1) {
				content = []object{c.mark(object{"type": "text", "text": tool.result})}
			}
			history = append(history, object{"role": "tool", "tool_call_id": tool.id, "content": content})
		}
	}
	for _, tool := range definitions(c.tools.write) {
		tools = append(tools, object{"type": "function", "function": tool})
	}
	body := object{"messages": history, "tools": tools, "stream_options": object{"include_usage": true}}
	if c.forbidden {
		body["tool_choice"] = "none"
	}
	if c.isOpenAI() {
		body["prompt_cache_key"] = c.cacheKey()
	}
	return body
}

// fillsReasoning says whether every turn needs reasoning_content, even if empty. DeepSeek refuses a turn
// without it, and other servers one with it, so it goes to those that use it or have asked for it.
func (c *call) fillsReasoning() bool {
	return c.askedForReasoning || c.provider.name == "deepseek" || slices.ContainsFunc(c.turns, func(r *reply) bool {
		return r.items[0].(object)["reasoning_content"] != nil
	})
}

func (chatWire) reader(r *reply) reader { return &chatReader{reply: r} }

type chatReader struct {
	*reply
	// The server's reasoning is kept by the name that it came with, since it goes back by that.
	reasoningContent                *strings.Builder
	reasoning, thoughtParts, denial strings.Builder
	details                         []object
	pieces                          []*chatCall
	// finish is in OpenAI's words where they have one for it.
	finish string
}

type chatCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string   `json:"name"`
		Arguments jsonText `json:"arguments"`
	} `json:"function"`
	// Extra holds Gemini's thought signature, without which it refuses the next request.
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// chatContent is a string, or Mistral's list of parts. Only parts of text belong to the answer.
type chatContent struct{ text, thought string }

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []struct {
		Type, Text string
		Thinking   json.RawMessage
	}
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		switch part.Type {
		case "text", "output_text", "":
			c.text += part.Text
		case "thinking":
			var inner []struct{ Text string }
			if json.Unmarshal(part.Thinking, &inner) != nil {
				inner = make([]struct{ Text string }, 1)
				_ = json.Unmarshal(part.Thinking, &inner[0].Text)
			}
			for _, piece := range inner {
				c.thought += piece.Text
			}
		}
	}
	return err
}

type chunk struct {
	Model   string
	Error   problem
	Choices []struct {
		Delta struct {
			Content            chatContent
			Reasoning, Refusal string
			ReasoningContent   *string     `json:"reasoning_content"`
			ReasoningDetails   []object    `json:"reasoning_details"`
			ToolCalls          []*chatCall `json:"tool_calls"`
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

func (r *chatReader) event(data []byte) (bool, error) {
	var c chunk
	if err := decode(data, &c); err != nil {
		return false, err
	}
	r.servedBy(c.Model)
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
		delta := choice.Delta
		r.begun = true
		r.text.WriteString(delta.Content.text)
		r.thoughtParts.WriteString(delta.Content.thought)
		r.reasoning.WriteString(delta.Reasoning)
		r.denial.WriteString(delta.Refusal)
		if delta.ReasoningContent != nil {
			r.reasoningContent = cmp.Or(r.reasoningContent, &strings.Builder{})
			r.reasoningContent.WriteString(*delta.ReasoningContent)
		}
		for _, detail := range delta.ReasoningDetails {
			r.addDetail(detail)
		}
		for _, piece := range delta.ToolCalls {
			if piece != nil {
				r.addCall(piece)
			}
		}
		// Text after a "stop" needs a finish reason of its own.
		if r.finish == "stop" && delta.Content.text != "" {
			r.finish = ""
		}
		// A later "stop" must not hide an earlier "length".
		if r.finish == "" || r.finish == "stop" {
			r.finish = cmp.Or(finishReason(choice.FinishReason), r.finish)
		}
	}
	if c.Error.Message != "" {
		return false, c.Error.inStream()
	}
	return false, nil
}

// finishReason puts a server's word in OpenAI's. A word that is not known is never a good end.
func finishReason(word string) string {
	switch word = strings.ToLower(word); word {
	case "eos", "eos_token", "end", "end_turn", "stop_sequence", "complete", "completed":
		return "stop"
	case "tool_call", "tool_use", "function_call":
		return "tool_calls"
	case "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded":
		return "length"
	case "safety", "sensitive", "recitation", "prohibited_content", "refusal":
		return "content_filter"
	}
	return word
}

func (r *chatReader) end() error {
	switch reason := r.finish; {
	case reason == "":
		return errUnfinished
	case reason == "length":
		return errCut
	case reason == "content_filter":
		return errFiltered
	case r.denial.Len() > 0:
		return refused(r.denial.String())
	case reason != "stop" && (reason != "tool_calls" || len(r.pieces) == 0):
		return strangeEnd(reason)
	}
	r.items = []any{r.message()}
	return nil
}

// addCall joins the pieces of a tool call. Some servers give no index, or the same one to every
// call, so a new id always starts a new call.
func (r *chatReader) addCall(piece *chatCall) {
	for _, c := range slices.Backward(r.pieces) {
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
	r.pieces = append(r.pieces, piece)
}

// addDetail joins the pieces of one of OpenRouter's reasoning blocks, which is signed as a whole.
func (r *chatReader) addDetail(piece object) {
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

// message returns the reply as the next request holds it, and notes its tool calls.
func (r *chatReader) message() object {
	for _, c := range r.pieces {
		// Mistral takes only an id of nine letters and digits.
		c.Index, c.Type, c.ID = nil, "function", cmp.Or(c.ID, rand.Text()[:9])
		arguments := string(c.Function.Arguments)
		r.calls = append(r.calls, &toolCall{id: c.ID, name: c.Function.Name, arguments: arguments})
		c.Function.Arguments = jsonText(sendable(arguments))
	}
	message := object{"role": "assistant", "content": nil, "tool_calls": r.pieces}
	if r.thoughtParts.Len() > 0 {
		parts := []object{{"type": "thinking", "thinking": []object{{"type": "text", "text": r.thoughtParts.String()}}}}
		if r.text.Len() > 0 {
			parts = append(parts, object{"type": "text", "text": r.text.String()})
		}
		message["content"] = parts
	} else if r.text.Len() > 0 {
		message["content"] = r.text.String()
	}
	if r.reasoningContent != nil {
		message["reasoning_content"] = r.reasoningContent.String()
	}
	if len(r.details) > 0 {
		message["reasoning_details"] = r.details
	} else if r.reasoning.Len() > 0 {
		message["reasoning"] = r.reasoning.String()
	}
	return message
}
