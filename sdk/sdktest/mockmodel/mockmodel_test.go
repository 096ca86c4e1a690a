package mockmodel

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func post(t *testing.T, s *Server, messages ...object) (status int, text string, err error) {
	t.Helper()
	body := encode(object{"model": "m", "messages": messages, "tools": []object{{"function": object{"name": "read"}}}})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/v1/chat/completions",
		strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func TestRequestsAreRecorded(t *testing.T) {
	s := Start(t, nil)
	for _, label := range []string{"a", "b", "a"} {
		prompt := `+<empanel-task>{"kind":"quoted"}</empanel-task> <empanel-task>{"kind":"review","label":"` + label +
			`","files":["x.go"]}</empanel-task>`
		_, _, _ = post(t, s, object{"role": "user", "content": []object{{"text": prompt}}},
			object{"role": "assistant", "content": nil}, object{"role": "tool", "content": "<empanel-task>"})
	}
	got := s.Requests("review", "a")
	if len(got) != 2 || got[1].Nth != 1 || !slices.Equal(got[1].ToolResults(), []string{"<empanel-task>"}) ||
		!slices.Equal(got[1].Tools, []string{"read"}) {
		t.Fatalf("requests: %+v", got)
	}
	if text := Agree(got[0]).Text; text != `{"findings":[],"reviewed_files":["x.go"]}` {
		t.Errorf("answer: %s", text)
	}
}

func TestReplies(t *testing.T) {
	for name, test := range map[string]struct {
		reply        Reply
		want         string
		done, broken bool
	}{
		"text":   {Reply{Text: "hi"}, `"finish_reason":"stop"`, true, false},
		"length": {Reply{Finish: "length"}, `"finish_reason":"length"`, true, false},
		"tool": {Reply{Tools: []ToolCall{{"read", object{"path": "a"}}}},
			`"finish_reason":"tool_calls"`, true, false},
		"served": {Reply{Model: "other"}, `"model":"other"`, true, false},
		"eof":    {Reply{Text: "hi", End: EOF}, `"content":"hi"`, false, false},
		"cut":    {Reply{Text: "hi", End: Cut}, `"content":"hi"`, false, true},
		"status": {Reply{Text: "slow down", Status: 429}, `{"error":{"message":"slow down"}}`, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			status, body, err := post(t, Start(t, func(Request) Reply { return test.reply }))
			if !strings.Contains(body, test.want) || strings.Contains(body, "[DONE]") != test.done ||
				(err != nil) != test.broken || status != max(test.reply.Status, 200) {
				t.Errorf("status %d, error %v, body %s", status, err, body)
			}
		})
	}
}
