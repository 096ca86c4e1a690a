package mockmodel

import (
	"cmp"
	"fmt"
	"io"
	"maps"
)

// strictResponses streams a reply with all that OpenAI puts in one: reasoning, phases and cache counts.
type strictResponses struct {
	responses
	turn     *turn
	encrypts bool
}

func (s strictResponses) items(reply Reply) (items []object, names []string) {
	id := s.turn.id
	if s.turn.thinks {
		items = append(items, object{"type": "reasoning", "id": "rs_" + id, "summary": []object{}})
		if s.encrypts {
			items[0]["encrypted_content"] = "encrypted_" + id
		}
	}
	if reply.Text != "" {
		phase := "final_answer"
		if len(reply.Tools) > 0 {
			phase = "commentary"
		}
		items = append(items, object{"type": "message", "id": "msg_" + id, "role": "assistant", "phase": phase,
			"status":  "completed",
			"content": []any{object{"type": "output_text", "text": reply.Text, "annotations": []object{}}}})
	}
	for i, call := range reply.Tools {
		names = append(names, fmt.Sprintf("call_%s_%d", id, i))
		items = append(items, object{"type": "function_call", "id": fmt.Sprintf("fc_%s_%d", id, i),
			"call_id": names[i], "name": call.Name, "arguments": call.arguments(), "status": "completed"})
	}
	for _, item := range items {
		names = append(names, field(item, "id"))
	}
	return items, names
}

func (s strictResponses) response(request Request, reply Reply, status string) object {
	return object{"id": "resp_" + s.turn.id, "object": "response", "status": status,
		"model": cmp.Or(reply.Model, request.Model)}
}

func (s strictResponses) content(w io.Writer, request Request, reply Reply) {
	items, names := s.items(reply)
	s.turn.keep(items, names)
	event(w, "response.created", object{"response": s.response(request, reply, "in_progress")})
	for i, item := range items {
		// An item is whole only when it is done.
		start, delta, text := maps.Clone(item), "", ""
		switch item["type"] {
		case "reasoning":
			delete(start, "encrypted_content")
		case "message":
			start["content"], start["status"] = []object{}, "in_progress"
			delta, text = "response.output_text.delta", reply.Text
		default:
			start["arguments"], start["status"] = "", "in_progress"
			delta, text = "response.function_call_arguments.delta", field(item, "arguments")
		}
		event(w, "response.output_item.added", object{"output_index": i, "item": start})
		for _, half := range halves(text) {
			if half != "" {
				event(w, delta, object{"output_index": i, "content_index": 0, "item_id": item["id"], "delta": half})
			}
		}
		if item["type"] != "message" || reply.End == Finished {
			event(w, "response.output_item.done", object{"output_index": i, "item": item})
		}
	}
}

// finish counts what the cache read and wrote into input_tokens, and reasoning into output_tokens.
func (s strictResponses) finish(w io.Writer, request Request, reply Reply) {
	q, out := s.turn.quote, len(reply.Text)/4+s.turn.thought()
	response := s.response(request, reply, "completed")
	response["output"] = append([]object{}, s.turn.kept...)
	response["usage"] = object{"input_tokens": q.total(), "output_tokens": out, "total_tokens": q.total() + out,
		"input_tokens_details":  object{"cached_tokens": q.read, "cache_write_tokens": q.written},
		"output_tokens_details": object{"reasoning_tokens": s.turn.thought()}}
	if reason := incomplete(reply); reason != "" {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	event(w, "response."+field(response, "status"), object{"response": response})
}
