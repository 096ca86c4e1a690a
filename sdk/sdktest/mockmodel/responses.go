package mockmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// responses is OpenAI's streaming Responses format.
type responses struct{ chat }

func (responses) decode(request *Request) error {
	var body struct {
		Model, Instructions string
		Input               []struct {
			Type, Role      string
			Content, Output chatText
		}
		Tools []struct{ Type, Name string }
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model, request.Messages = body.Model, []Message{{"system", body.Instructions}}
	for _, item := range body.Input {
		if strings.HasSuffix(item.Type, "_call_output") {
			request.add("tool", string(item.Output))
		} else if item.Role != "" {
			request.add(strings.Replace(item.Role, "developer", "system", 1), string(item.Content))
		}
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, cmp.Or(tool.Name, tool.Type))
	}
	return nil
}

func (responses) content(w io.Writer, request Request, reply Reply) {
	id := fmt.Sprint("mock_", request.Nth)
	event(w, "response.created", object{"response": object{"id": id, "model": cmp.Or(reply.Model, request.Model)}})
	if reply.Text != "" {
		item := object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []object{}}
		event(w, "response.output_item.added", object{"item": item})
		event(w, "response.output_text.delta", object{"item_id": item["id"], "delta": reply.Text})
		if reply.End == Finished {
			item["content"] = []object{{"type": "output_text", "text": reply.Text}}
			event(w, "response.output_item.done", object{"item": item})
		}
	}
	for i, call := range reply.Tools {
		event(w, "response.output_item.done", object{"item": object{
			"type": "function_call", "call_id": fmt.Sprintf("%s_%d", id, i), "name": call.Name,
			"arguments": encode(call.Args),
		}})
	}
}

func (responses) finish(w io.Writer, request Request, reply Reply) {
	in, out := len(request.Body)/4, len(reply.Text)/4
	name, response := "response.completed", object{
		"id":    fmt.Sprint("mock_", request.Nth),
		"usage": object{"input_tokens": in, "output_tokens": out, "total_tokens": in + out},
	}
	if reason := incomplete(reply); reason != "" {
		name, response["incomplete_details"] = "response.incomplete", object{"reason": reason}
	}
	event(w, name, object{"response": response})
}

// incomplete returns the reason why the reply is not whole, or nothing.
func incomplete(reply Reply) string {
	return map[string]string{"length": "max_output_tokens", "content_filter": "content_filter"}[reply.Finish]
}
