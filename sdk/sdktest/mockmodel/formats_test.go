package mockmodel

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// That real agents accept these streams is shown by `make test-agents`.
func TestOtherFormats(t *testing.T) {
	for path, test := range map[string]struct{ body, length string }{
		"/v1/messages": {
			`{"model":"m","system":[{"text":"S"}],"tools":[{"name":"read"}],"messages":[{"role":"user","content":"U"},
			{"role":"user","content":[{"type":"tool_result","content":"T"}]}]}`, `"max_tokens"`,
		},
		"/v1/responses": {
			`{"model":"m","instructions":"S","tools":[{"name":"read"}],
			"input":[{"role":"user","content":[{"text":"U"}]},
			{"type":"function_call_output","output":"T"}]}`, `"max_output_tokens"`,
		},
		"/v1beta/models/m:streamGenerateContent": {
			`{"systemInstruction":{"parts":[{"text":"S"}]},"tools":[{"functionDeclarations":[{"name":"read"}]}],
			"contents":[{"role":"user","parts":[{"text":"U"},{"functionResponse":{"response":{"output":"T"}}}]}]}`,
			`"MAX_TOKENS"`,
		},
	} {
		server := Start(t, func(Request) Reply { return Reply{Text: "Words.", Model: "served", Finish: "length"} })
		response, err := http.Post(server.URL+path, "application/json", strings.NewReader(test.body))
		if err != nil {
			t.Fatal(err)
		}
		stream, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		for _, want := range []string{`"Words."`, `"served"`, test.length} {
			if !strings.Contains(string(stream), want) {
				t.Fatalf("%s: no %s in %s", path, want, stream)
			}
		}
		r := server.Requests("", "")[0]
		if r.Model != "m" || !slices.Equal(r.Tools, []string{"read"}) ||
			!slices.Equal(r.Messages, []Message{{"system", "S"}, {"user", "U"}, {"tool", "T"}}) {
			t.Errorf("%s: read %+v", path, r)
		}
	}
}
