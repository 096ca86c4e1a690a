package api

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzStream(f *testing.F) {
	const text = `data: {"model":"m","choices":[{"delta":{"content":"a","reasoning_details":[{"type":"t","text":"b","index":0}]}}]}` + "\n\n"
	f.Add(text + `data: {"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"cost":1}}` + "\n\ndata: [DONE]\n\n")
	f.Add(text + text + `data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"read","arguments":"{}"}},null]},"finish_reason":"tool_calls"}]}`)
	f.Add(text + `data: {"error":{"message":"overloaded"}}`)
	f.Fuzz(func(t *testing.T, stream string) {
		var r reply
		if r.read(strings.NewReader(stream), func() {}) != nil {
			return
		}
		if _, err := json.Marshal(r.message(1)); err != nil {
			t.Errorf("the reply cannot be sent back: %v", err)
		}
		if !strings.Contains(strings.ToLower(stream), "finish_rea") && !strings.Contains(stream, `\u`) {
			t.Error("a stream with no finish reason was taken for a finished one")
		}
	})
}
