package mockmodel

import (
	"cmp"
	"fmt"
	"io"
)

// strictMessages streams a reply with all that Anthropic puts in one: thinking, pings and cache counts.
type strictMessages struct {
	messages
	turn *turn
}

// usage leaves what the cache read and wrote out of input_tokens.
func (s strictMessages) usage(output int) object {
	q := s.turn.quote
	return object{"input_tokens": q.plain, "cache_read_input_tokens": q.read,
		"cache_creation_input_tokens": q.written, "output_tokens": output}
}

func (s strictMessages) content(w io.Writer, request Request, reply Reply) {
	t := s.turn
	var thoughts []object
	var names []string
	if t.thinks {
		names = []string{"signed_" + t.id, "redacted_" + t.id, "signed_empty_" + t.id}
		thoughts = []object{{"type": "thinking", "thinking": "A scripted thought.", "signature": names[0]},
			{"type": "redacted_thinking", "data": names[1]},
			{"type": "thinking", "thinking": "", "signature": names[2]}}
	}
	for i := range reply.Tools {
		names = append(names, fmt.Sprintf("toolu_%s_%d", t.id, i))
	}
	t.keep(thoughts, names)

	event(w, "message_start", object{"message": object{
		"id": "msg_" + t.id, "type": "message", "role": "assistant", "content": []object{},
		"model": cmp.Or(reply.Model, request.Model), "usage": s.usage(1),
	}})
	event(w, "ping", object{})
	index := 0
	send := func(start object, deltaType, key, text string) {
		event(w, "content_block_start", object{"index": index, "content_block": start})
		for _, half := range halves(text) {
			if half != "" {
				event(w, "content_block_delta", object{"index": index, "delta": object{"type": deltaType, key: half}})
			}
		}
		if index < len(thoughts) && thoughts[index]["signature"] != nil {
			event(w, "content_block_delta", object{"index": index,
				"delta": object{"type": "signature_delta", "signature": names[index]}})
		}
		if index < len(thoughts) || reply.End == Finished {
			event(w, "content_block_stop", object{"index": index})
		}
		index++
	}
	for _, thought := range thoughts {
		start := thought
		if thought["type"] == "thinking" {
			start = object{"type": "thinking", "thinking": "", "signature": ""}
		}
		send(start, "thinking_delta", "thinking", field(thought, "thinking"))
	}
	if reply.Text != "" {
		send(object{"type": "text", "text": ""}, "text_delta", "text", reply.Text)
	}
	for i, call := range reply.Tools {
		send(object{"type": "tool_use", "id": names[len(thoughts)+i], "name": call.Name, "input": object{}},
			"input_json_delta", "partial_json", call.arguments())
	}
}

// finish repeats the input counts, since those of message_delta are totals and not additions.
func (s strictMessages) finish(w io.Writer, _ Request, reply Reply) {
	stopMessage(w, reply, s.usage(len(reply.Text)/4+s.turn.thought()))
}

func (c ToolCall) arguments() string {
	if c.Args == nil {
		return "{}"
	}
	return encode(c.Args)
}
