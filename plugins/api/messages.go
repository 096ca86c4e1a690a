package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// messagesWire is Anthropic's Messages.
type messagesWire struct{}

func (messagesWire) request(c *call) object {
	history := []object{{"role": "user", "content": c.opening("text")}}
	for i, turn := range c.turns {
		history = append(history, object{"role": "assistant", "content": turn.items})
		var results []object
		for _, tool := range turn.calls {
			results = append(results, object{"type": "tool_result", "tool_use_id": tool.id, "content": tool.result})
		}
		if len(results) == 0 {
			continue
		}
		if c.marksEnd(i + 1) {
			c.mark(results[len(results)-1])
		}
		history = append(history, object{"role": "user", "content": results})
	}
	var tools []object
	for _, tool := range definitions(c.tools.write) {
		tools = append(tools,
			object{"name": tool.Name, "description": tool.Description, "input_schema": tool.Parameters})
	}
	limit := c.maxTokens()
	if c.model.Window > 0 {
		// Older models refuse a limit that the rest of the window could not hold.
		limit = min(limit, max(c.model.Window-c.gauge.tokens(), defaultMaxTokens))
	}
	body := object{"messages": history, "tools": tools, "max_tokens": limit}
	if c.system != "" {
		body["system"] = c.system
	}
	if c.forbidden {
		body["tool_choice"] = object{"type": "none"}
	}
	return body
}

// defaultMaxTokens is for a model that the table lacks. Every Claude from 4 on takes it.
const defaultMaxTokens = 32000

// maxTokens returns the most tokens that a reply may have, or 0 if that is left to the server.
func (t target) maxTokens() int {
	if t.protocol == messages {
		return cmp.Or(t.limit(), t.model.MaxOutput, defaultMaxTokens)
	}
	return cmp.Or(t.limit(), t.model.MaxOutput)
}

func (messagesWire) reader(r *reply) reader { return &messagesReader{reply: r, open: map[int]*block{}} }

type messagesReader struct {
	*reply
	blocks          []*block
	open            map[int]*block
	reason, details string
	stopped         bool
}

// block is one part of a message. Its fields go back as they came, whatever its type.
type block struct {
	fields object
	// added holds what the deltas brought, by field.
	added map[string]*strings.Builder
}

func (b *block) add(field, more string) {
	if b.added[field] == nil {
		b.added[field] = &strings.Builder{}
	}
	b.added[field].WriteString(more)
}

func (b *block) text(field string) string {
	text, _ := b.fields[field].(string)
	return text
}

type messagesEvent struct {
	Type    string
	Index   int
	Message struct {
		Model string
		Usage messagesUsage
	}
	Block object `json:"content_block"`
	Delta struct {
		Type, Text, Thinking, Signature string
		PartialJSON                     string                       `json:"partial_json"`
		StopReason                      string                       `json:"stop_reason"`
		StopDetails                     struct{ Explanation string } `json:"stop_details"`
	}
	Usage messagesUsage
}

type messagesUsage struct {
	Input  int `json:"input_tokens"`
	Output int `json:"output_tokens"`
	Read   int `json:"cache_read_input_tokens"`
	Write  int `json:"cache_creation_input_tokens"`
	Cost   any
}

func (r *messagesReader) event(data []byte) (bool, error) {
	var kind struct {
		Type  string
		Error problem
	}
	if err := decode(data, &kind); err != nil {
		return false, err
	}
	if kind.Type == "error" || kind.Error.Message != "" {
		return false, problemIn(data).inStream()
	}
	if !strings.HasPrefix(kind.Type, "message_") && !strings.HasPrefix(kind.Type, "content_block_") {
		return false, nil
	}
	var e messagesEvent
	if err := decode(data, &e); err != nil {
		return false, err
	}
	b := r.open[e.Index]
	switch e.Type {
	case "message_start":
		if len(r.blocks) > 0 {
			return false, broken(errors.New("a second message began"))
		}
		r.servedBy(e.Message.Model)
		r.count(e.Message.Usage)
	case "content_block_start":
		if b != nil || e.Block == nil || r.reason != "" {
			return false, broken(errors.New("a block began out of turn"))
		}
		b = &block{e.Block, map[string]*strings.Builder{}}
		r.open[e.Index], r.blocks = b, append(r.blocks, b)
		if b.text("type") == "text" {
			r.text.WriteString(b.text("text"))
		}
	case "content_block_delta":
		if b == nil {
			return false, broken(errors.New("a delta belongs to no block"))
		}
		switch e.Delta.Type {
		case "text_delta":
			if b.add("text", e.Delta.Text); b.text("type") == "text" {
				r.text.WriteString(e.Delta.Text)
			}
		case "thinking_delta":
			b.add("thinking", e.Delta.Thinking)
		case "signature_delta":
			b.add("signature", e.Delta.Signature)
		case "input_json_delta":
			b.add("input", e.Delta.PartialJSON)
		}
	case "content_block_stop":
		delete(r.open, e.Index)
	case "message_delta":
		// A later good end must not hide an earlier cut.
		if slices.Contains([]string{"", "end_turn", "stop_sequence", "tool_use", "pause_turn"}, r.reason) {
			r.reason, r.details = cmp.Or(e.Delta.StopReason, r.reason), e.Delta.StopDetails.Explanation
		}
		r.count(e.Usage)
	case "message_stop":
		r.stopped = true
	}
	r.begun = true
	return r.stopped, nil
}

// count takes totals, of which an event may hold only some.
func (r *messagesReader) count(u messagesUsage) {
	cost, _ := u.Cost.(float64)
	r.usage.CostUSD = cmp.Or(cost, r.usage.CostUSD)
	r.usage.Input, r.usage.Output = cmp.Or(u.Input, r.usage.Input), cmp.Or(u.Output, r.usage.Output)
	r.usage.CacheRead, r.usage.CacheWrite = cmp.Or(u.Read, r.usage.CacheRead), cmp.Or(u.Write, r.usage.CacheWrite)
}

func (r *messagesReader) end() error {
	switch {
	case r.reason == "max_tokens":
		return errCut
	case r.reason == "model_context_window_exceeded":
		return errFull
	case r.reason == "refusal":
		return refused(r.details)
	case r.reason == "" || !r.stopped || len(r.open) > 0:
		return errUnfinished
	}
	for _, b := range r.blocks {
		r.keep(b)
	}
	r.paused = r.reason == "pause_turn" && len(r.items) > 0
	if r.paused || slices.Contains([]string{"end_turn", "stop_sequence"}, r.reason) ||
		r.reason == "tool_use" && len(r.calls) > 0 {
		return nil
	}
	return strangeEnd(r.reason)
}

// keep completes a block for the next request.
func (r *messagesReader) keep(b *block) {
	start, _ := json.Marshal(b.fields["input"]) // It was JSON.
	arguments := string(start)
	for field, more := range b.added {
		if field == "input" {
			arguments = cmp.Or(more.String(), arguments)
		} else {
			b.fields[field] = b.text(field) + more.String()
		}
	}
	if _, has := b.fields["input"]; has || b.text("type") == "tool_use" {
		b.fields["input"] = json.RawMessage(sendable(arguments))
	}
	switch b.text("type") {
	case "tool_use":
		r.calls = append(r.calls, &toolCall{id: b.text("id"), name: b.text("name"), arguments: arguments})
	case "text":
		if strings.TrimSpace(b.text("text")) == "" {
			return // Anthropic sends such a block, and refuses to take it back.
		}
	}
	r.items = append(r.items, b.fields)
}
