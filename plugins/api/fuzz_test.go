package api

import (
	"encoding/json"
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
	} {
		f.Add("data: " + strings.Join(events, "\n\ndata: ") + "\n\n")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		var r reply
		if r.read(strings.NewReader(stream), func() {}) != nil {
			return
		}
		if _, err := json.Marshal(r.message(1)); err != nil {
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
					Delta  struct{ Content string }
					Reason string `json:"finish_reason"`
				}
			}
			_ = json.Unmarshal([]byte(data), &event)
			for _, c := range event.Choices {
				reason := strings.ToLower(c.Reason)
				said, called = said+c.Delta.Content, called || reason == "tool_calls" && len(r.calls) > 0
				stopped = reason == "stop" || stopped && c.Delta.Content == ""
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
