package api

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// A reply is finished only if a good finish reason came, and no text came after the last "stop".
func FuzzStream(f *testing.F) {
	text := `{"model":"m","choices":[{"delta":{"content":"a","reasoning_details":[{"type":"reasoning.text",` +
		`"text":"b","index":0}]}}]}`
	tool := delta(`"tool_calls":[{"index":0,"id":"c","function":{"name":"read","arguments":"{}"}},null]`)
	for _, events := range [][]string{
		{text, finish("stop"), `{"usage":{"prompt_tokens":9,"cost":1}}`, "[DONE]"},
		{text, text, tool, finish("tool_calls")},
		{text, `{"error":{"message":"overloaded"}}`},
		{text, finish("length"), finish("stop")},
		{text, finish("stop"), text},
		{delta(`"content":[{"type":"thinking","thinking":[{"text":"a"}]},{"type":"text","text":"b"}]`), finish("eos")},
	} {
		f.Add("data: " + strings.Join(events, "\n\ndata: ") + "\n\n")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		var r reply
		if chat.read(strings.NewReader(stream), &r, func() {}) != nil {
			return
		}
		if _, err := json.Marshal(r.items); err != nil {
			t.Errorf("the reply cannot be sent back: %v", err)
		}
		said, stopped, called := "", false, false
		for line := range strings.Lines(stream) {
			data, ok := strings.CutPrefix(line, "data:")
			if data = strings.TrimSpace(data); !ok {
				continue
			} else if data == "[DONE]" {
				break
			}
			var event struct {
				Choices []struct {
					Delta  struct{ Content chatContent }
					Reason string `json:"finish_reason"`
				}
			}
			_ = json.Unmarshal([]byte(data), &event)
			for _, c := range event.Choices {
				reason := finishReason(c.Reason)
				said, called = said+c.Delta.Content.text, called || reason == "tool_calls" && len(r.calls) > 0
				stopped = reason == "stop" || stopped && c.Delta.Content.text == ""
				if reason != "" && reason != "stop" && !called {
					t.Errorf("the finish reason %q was passed over", reason)
				}
			}
		}
		if !stopped && !called || said != r.text.String() {
			t.Errorf("an unfinished stream gave %q", r.text.String())
		}
	})
}

// fuzzReader holds that a finished reply had no error event, ended with an event of this type, and can be
// sent back. The seeds are a good stream, and that stream with each event left out.
func fuzzReader(f *testing.F, p *protocol, good []string, last string) {
	for i := range len(good) + 1 {
		f.Add("data: " + strings.Join(slices.Delete(slices.Clone(good), i, min(i+1, len(good))), "\n\ndata: ") + "\n\n")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		var r reply
		if p.read(strings.NewReader(stream), &r, func() {}) != nil {
			return
		}
		if _, err := json.Marshal(p.wire().request(&call{target: target{protocol: p, url: &url.URL{}},
			turns: []*reply{&r}})); err != nil {
			t.Errorf("the reply cannot be sent back: %v", err)
		}
		for line := range strings.Lines(stream) {
			var event struct {
				Type  string
				Delta struct {
					Reason string `json:"stop_reason"`
				}
			}
			data, ok := strings.CutPrefix(line, "data:")
			if _ = json.Unmarshal([]byte(strings.TrimSpace(data)), &event); !ok {
				continue
			}
			switch event.Type {
			case last:
				return
			case "error", "response.failed", "response.incomplete":
				if event.Type == "error" || p == responses {
					t.Fatalf("%s was passed over", event.Type)
				}
			case "message_delta":
				if p == messages && event.Delta.Reason == "max_tokens" {
					t.Fatal("a cut was passed over")
				}
			}
		}
		t.Errorf("an unfinished stream gave %q", r.text.String())
	})
}

func FuzzMessages(f *testing.F)  { fuzzReader(f, messages, messagesTurn, "message_stop") }
func FuzzResponses(f *testing.F) { fuzzReader(f, responses, responsesTurn, "response.completed") }
