package api

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// responsesWire is OpenAI's Responses. The provider stores nothing, so each request holds all turns.
type responsesWire struct{}

func (responsesWire) request(c *call) object {
	history := []any{object{"role": "user", "content": c.opening("input_text")}}
	for _, turn := range c.turns {
		history = append(history, turn.items...)
		for _, tool := range turn.calls {
			history = append(history, object{"type": "function_call_output", "call_id": tool.id, "output": tool.result})
		}
	}
	var tools []object
	for _, tool := range definitions(c.tools.write) {
		// A strict tool could have no optional argument.
		tools = append(tools, object{"type": "function", "name": tool.Name, "description": tool.Description,
			"parameters": tool.Parameters, "strict": false})
	}
	body := object{"input": history, "tools": tools, "store": false, "prompt_cache_key": c.cacheKey()}
	if !c.neverThinks() {
		body["include"] = []string{"reasoning.encrypted_content"}
	}
	if c.system != "" {
		body["instructions"] = c.system
	}
	if c.forbidden {
		body["tool_choice"] = "none"
	}
	return body
}

func (responsesWire) reader(r *reply) reader { return &responsesReader{reply: r} }

type responsesReader struct {
	*reply
	added          int
	done           []json.RawMessage
	status, reason string
}

type responsesEvent struct {
	Item     json.RawMessage
	Response struct {
		Model, Status string
		Error         problem
		Incomplete    struct{ Reason string } `json:"incomplete_details"`
		Output        []json.RawMessage
		Usage         *struct {
			Input   int `json:"input_tokens"`
			Output  int `json:"output_tokens"`
			Details struct {
				Read  int `json:"cached_tokens"`
				Write int `json:"cache_write_tokens"`
			} `json:"input_tokens_details"`
			Cost any
		}
	}
}

func (r *responsesReader) event(data []byte) (bool, error) {
	var e struct {
		responsesEvent
		Type  string
		Error problem
		Delta jsonText
	}
	if err := decode(data, &e); err != nil {
		return false, err
	}
	response := e.Response
	r.servedBy(response.Model)
	if u := response.Usage; u != nil {
		cost, _ := u.Cost.(float64)
		r.usage = sdk.Usage{Input: max(u.Input-u.Details.Read-u.Details.Write, 0), Output: u.Output,
			CacheRead: u.Details.Read, CacheWrite: u.Details.Write, CostUSD: cost}
	}
	switch kind := strings.TrimPrefix(e.Type, "response."); {
	case kind == "error" || e.Error.Message != "":
		return false, problemIn(data).inStream()
	case kind == "failed" || response.Error.Message != "":
		return false, response.Error.inStream()
	case kind == "created" || kind == "queued" || kind == "in_progress" || kind == e.Type:
		return false, nil // These come before the model has read the prompt, and so before a cache holds it.
	case kind == "output_text.delta":
		r.text.WriteString(string(e.Delta))
	case kind == "output_item.added":
		r.added++
	case kind == "output_item.done":
		r.done = append(r.done, e.Item)
	case kind == "completed" || kind == "incomplete":
		if r.status, r.reason = kind, response.Incomplete.Reason; kind == "completed" {
			r.status = cmp.Or(response.Status, kind)
		}
		if len(response.Output) > len(r.done) {
			r.done = response.Output // Some servers give items only here.
		}
	}
	r.begun = true
	return r.status != "", nil
}

func (r *responsesReader) end() error {
	switch {
	case r.status == "":
		return errUnfinished
	case r.reason == "max_output_tokens" || r.reason == "max_tokens":
		return errCut
	case r.reason == "content_filter":
		return errFiltered
	case r.status != "completed" || r.reason != "":
		return strangeEnd(cmp.Or(r.reason, r.status))
	case len(r.done) < r.added || len(r.done) == 0 && r.text.Len() > 0:
		return errUnfinished
	}
	var answer []string
	for _, raw := range r.done {
		var item struct {
			Type, Status, Phase, Name string
			CallID                    string `json:"call_id"`
			Arguments                 jsonText
			Content                   []struct{ Type, Text, Refusal string }
		}
		if err := decode(raw, &item); err != nil {
			return err
		}
		if item.Status == "incomplete" {
			return errCut
		}
		r.items = append(r.items, raw)
		if item.Type == "function_call" {
			r.calls = append(r.calls, &toolCall{id: item.CallID, name: item.Name, arguments: string(item.Arguments)})
		}
		// Commentary is what the model says on its way to an answer.
		if item.Type != "message" || item.Phase == "commentary" {
			continue
		}
		var text strings.Builder
		for _, part := range item.Content {
			if part.Type == "refusal" {
				return refused(part.Refusal)
			}
			text.WriteString(part.Text)
		}
		answer = append(answer, text.String())
	}
	if len(r.calls) == 0 {
		r.text.Reset()
		r.text.WriteString(strings.Join(answer, "\n"))
	}
	return nil
}
