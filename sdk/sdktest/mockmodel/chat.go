package mockmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// chat is OpenAI's streaming chat completions format.
type chat struct{}

type object = map[string]any

// chatText is a message's content: a string, or a list of parts.
type chatText string

func (t *chatText) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		*t += chatText(part.Text)
	}
	return err
}

func (chat) decode(request *Request) error {
	var body struct {
		Model    string
		Messages []struct {
			Role    string
			Content chatText
		}
		Tools []struct{ Function struct{ Name string } }
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model = body.Model
	for _, message := range body.Messages {
		request.add(strings.Replace(message.Role, "developer", "system", 1), string(message.Content))
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Function.Name)
	}
	return nil
}

func (chat) refusal(reply Reply) any { return object{"error": object{"message": reply.Text}} }

func (c chat) content(w io.Writer, request Request, reply Reply) {
	c.chunk(w, request, reply, nil, object{"index": 0, "delta": object{"role": "assistant", "content": reply.Text}})
	for i, call := range reply.Tools {
		c.chunk(w, request, reply, nil, object{"index": 0, "delta": object{"tool_calls": []object{{
			"index": i, "id": fmt.Sprintf("mock_%d_%d", request.Nth, i), "type": "function",
			"function": object{"name": call.Name, "arguments": encode(call.Args)},
		}}}})
	}
}

func (c chat) finish(w io.Writer, request Request, reply Reply) {
	reason := "stop"
	if len(reply.Tools) > 0 {
		reason = "tool_calls"
	}
	reason = cmp.Or(reply.Finish, reason)
	c.chunk(w, request, reply, nil, object{"index": 0, "delta": object{}, "finish_reason": reason})
	in, out := len(request.Body)/4, len(reply.Text)/4
	c.chunk(w, request, reply, object{"prompt_tokens": in, "completion_tokens": out, "total_tokens": in + out})
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

func (chat) chunk(w io.Writer, request Request, reply Reply, usage object, choices ...object) {
	_, _ = fmt.Fprintf(w, "data: %s\n\n", encode(object{
		"id": "mock", "object": "chat.completion.chunk", "model": cmp.Or(reply.Model, request.Model),
		"choices": append([]object{}, choices...), "usage": usage,
	}))
}
