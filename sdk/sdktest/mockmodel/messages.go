package mockmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
)

// messages is Anthropic's streaming Messages format.
type messages struct{}

type block struct {
	Type, Text string
	Content    chatText
}

// blocks is a message's content: a string, or a list of blocks.
type blocks []block

func (b *blocks) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]block)(b))
	}
	*b = blocks{{Type: "text"}}
	return json.Unmarshal(data, &(*b)[0].Text)
}

func (messages) decode(request *Request) error {
	var body struct {
		Model    string
		System   chatText
		Messages []struct {
			Role    string
			Content blocks
		}
		Tools []struct{ Name string }
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model, request.Messages = body.Model, []Message{{"system", string(body.System)}}
	for _, message := range body.Messages {
		for _, b := range message.Content {
			switch b.Type {
			case "text":
				request.add(message.Role, b.Text)
			case "tool_result":
				request.add("tool", string(b.Content))
			}
		}
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Name)
	}
	return nil
}

func (messages) refusal(reply Reply) any {
	kind := map[int]string{400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error",
		429: "rate_limit_error"}[reply.Status]
	return object{"type": "error", "error": object{"type": cmp.Or(kind, "api_error"), "message": reply.Text}}
}

func (messages) content(w io.Writer, request Request, reply Reply) {
	event(w, "message_start", object{"message": object{
		"id": fmt.Sprint("msg_mock_", request.Nth), "type": "message", "role": "assistant", "content": []object{},
		"model": cmp.Or(reply.Model, request.Model),
		"usage": object{"input_tokens": len(request.Body) / 4, "output_tokens": 0},
	}})
	index := 0
	send := func(start, delta object) {
		event(w, "content_block_start", object{"index": index, "content_block": start})
		event(w, "content_block_delta", object{"index": index, "delta": delta})
		if reply.End == Finished {
			event(w, "content_block_stop", object{"index": index})
		}
		index++
	}
	if reply.Text != "" {
		send(object{"type": "text", "text": ""}, object{"type": "text_delta", "text": reply.Text})
	}
	for i, call := range reply.Tools {
		id := fmt.Sprintf("mock_%d_%d", request.Nth, i)
		send(object{"type": "tool_use", "id": id, "name": call.Name, "input": object{}},
			object{"type": "input_json_delta", "partial_json": encode(call.Args)})
	}
}

func (messages) finish(w io.Writer, _ Request, reply Reply) {
	stopMessage(w, reply, object{"output_tokens": len(reply.Text) / 4})
}

func stopMessage(w io.Writer, reply Reply, usage object) {
	reason := "end_turn"
	if len(reply.Tools) > 0 {
		reason = "tool_use"
	}
	reason = cmp.Or(map[string]string{"length": "max_tokens", "content_filter": "refusal"}[reply.Finish], reason)
	event(w, "message_delta", object{"delta": object{"stop_reason": reason}, "usage": usage})
	event(w, "message_stop", object{})
}

// event writes a server-sent event that has its name in its data too.
func event(w io.Writer, name string, data object) {
	data["type"] = name
	_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", name, encode(data))
}
