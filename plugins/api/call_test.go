package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// lab is a call whose waits are recorded and not sat out.
type lab struct {
	*call
	waits   []time.Duration
	actions []string
}

func newLab(t *testing.T, url, options string) *lab {
	t.Helper()
	keys(t, "MY_KEY")
	target, err := resolve(with(fmt.Sprintf(`"base_url":%q,"api_key_env":"MY_KEY"%s`, url+"/v1", options)),
		"mock/asked")
	must(t, err)
	body, err := target.body(sdk.Setup{})
	must(t, err)
	l := &lab{call: &call{target: target, body: body,
		tools: box(t, map[string]string{"a.txt": "one\n", "big": strings.Repeat("0123456789\n", 5000)})}}
	l.pause = func(_ context.Context, wait time.Duration) error { l.waits = append(l.waits, wait); return nil }
	return l
}

func (l *lab) play(t *testing.T) sdk.Outcome {
	return l.run(t.Context(),
		sdk.Prompt{Text: "Go.", Report: func(p sdk.Progress) { l.actions = append(l.actions, p.Action) }})
}

// streams serves each list of events in turn, and returns the requests through the pointer.
func streams(t *testing.T, replies ...[]string) (string, *[]string) {
	t.Helper()
	var bodies []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies = append(bodies, string(body))
		fmt.Fprint(w, ": keep-alive\r\n\r\n")
		for _, event := range replies[min(len(bodies), len(replies))-1] {
			fmt.Fprintf(w, "data:%s\r\n\r\n", event)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, &bodies
}

func delta(fields string) string  { return `{"choices":[{"delta":{` + fields + `}}]}` }
func finish(reason string) string { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }

func reads(path string) mockmodel.Reply {
	return mockmodel.Reply{Tools: []mockmodel.ToolCall{{Name: "read", Args: object{"path": path}}}}
}

func TestAToolLoop(t *testing.T) {
	server := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
		if r.Nth == 0 {
			return reads("a.txt")
		}
		return mockmodel.Reply{Text: r.ToolResults()[0], Model: "other"}
	})
	l := newLab(t, server.URL, `,"extra_body":{"max_tokens":5,"stream_options":null}`)
	got := l.play(t).(sdk.Success)
	if got.Text != "1\tone\n" || got.Model.String() != "mock/asked" ||
		!slices.Equal(got.Model.Served, []string{"other"}) || !slices.Contains(l.actions, "read a.txt") {
		t.Errorf("got %+v after %q", got, l.actions)
	}
	first := server.Requests("", "")[0]
	body := string(first.Body)
	if len(body) > 1000 || !strings.Contains(body, `"max_tokens":5`) || strings.Contains(body, "stream_options") ||
		first.Header.Get("Authorization") != "Bearer dummy-MY_KEY" ||
		!slices.Equal(first.Tools, []string{"read", "search", "list"}) {
		t.Errorf("sent %s with %v", body, first.Header)
	}
}

func TestWhatProvidersWantBack(t *testing.T) {
	url, bodies := streams(t, []string{
		delta(`"reasoning_content":"th","reasoning_details":[{"type":"reasoning.text","index":0,"text":"a"}]`),
		delta(`"reasoning_content":"ink","reasoning_details":[{"type":"reasoning.text","index":0,"text":"b",` +
			`"signature":"s"}]`),
		delta(`"tool_calls":[{"index":0,"id":"x","function":{"name":"read","arguments":"{\"path\":"},` +
			`"extra_content":{"google":{"thought_signature":"g"}}}]`),
		delta(`"tool_calls":[{"index":1,"id":"y","function":{"name":"list","arguments":"{"}}]`),
		delta(`"tool_calls":[{"index":0,"function":{"arguments":"\"a.txt\"}"}}]`),
		delta(`"tool_calls":[{"id":"z","function":{"name":"list","arguments":"{}"}}]`),
		finish("stop"),
		`{"usage":{"prompt_tokens":100,"completion_tokens":5,"total_tokens":120,"prompt_cache_hit_tokens":60}}`,
	}, []string{
		delta(`"content":"ok"`), finish("stop"),
		`{"usage":{"prompt_tokens":10,"completion_tokens":1,"cost":0.5,"prompt_tokens_details":{"cached_tokens":3,` +
			`"cache_write_tokens":2}}}`, "[DONE]",
	})
	got := newLab(t, url, "").play(t).(sdk.Success)
	if got.Model != nil || got.Usage != (sdk.Usage{Input: 45, Output: 21, CacheRead: 63, CacheWrite: 2, CostUSD: 0.5}) {
		t.Errorf("got %+v", got)
	}
	for _, want := range []string{
		`"reasoning_content":"think"`, `"reasoning_details":[{"index":0,"signature":"s","text":"ab",` +
			`"type":"reasoning.text"}]`, `"thought_signature":"g"`,
		`"1\tone\n","role":"tool","tool_call_id":"x"`, `"id":"y","type":"function","function":{"name":"list",` +
			`"arguments":"{}"}`, `big\n","role":"tool","tool_call_id":"z"`,
	} {
		if !strings.Contains((*bodies)[1], want) {
			t.Errorf("%s is not in %s", want, (*bodies)[1])
		}
	}
}

func TestAChosenModelIsNotEchoed(t *testing.T) {
	url, _ := streams(t, []string{delta(`"content":"ok"`), finish("stop")})
	l := newLab(t, url, "")
	l.chosen = true
	if got := l.play(t).(sdk.Success); got.Model == nil || got.Model.ID != "" {
		t.Errorf("got %#v, want a model with no id, which hides the session's", got.Model)
	}
}

func TestBrokenStreams(t *testing.T) {
	half := delta(`"content":"half"`)
	for want, events := range map[string][]string{
		"without a finish reason": {half, "[DONE]"},
		"cannot be read":          {half, `{"choi`},
		"reported: busy":          {half, finish("stop"), `{"error":"busy"}`},
		"reported: overloaded":    {half, `{"error":{"message":"overloaded"}}`},
		`finish reason "error"`:   {half, finish("error")},
		`reason "tool_calls"`:     {half, finish("tool_calls")},
		"without a finish":        {finish("stop"), half},
		"token limit":             {half, finish("length"), finish("stop")},
		"content filter":          {half, finish("content_filter")},
		"not a chat stream":       {},
	} {
		url, _ := streams(t, events)
		got, _ := newLab(t, url, `,"max_retries":0`).play(t).(sdk.Failure)
		if !strings.Contains(got.Message, want) || len(events) > 0 && got.PartialText != "half" ||
			(got.Reason == sdk.StopLength) != (want == "token limit") {
			t.Errorf("%s: got %#v", want, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, test := range map[string]struct {
		reply     mockmodel.Reply
		retries   int
		permanent bool
	}{
		"bad [redacted]; check the key in MY_KEY": {mockmodel.Reply{Status: 401, Text: "bad dummy-MY_KEY"}, 0, true},
		"redirects are not followed": {
			mockmodel.Reply{Status: 307, Header: http.Header{"Location": {"/v1/chat/completions"}}}, 0, true,
		},
		"insufficient_quota": {mockmodel.Reply{Status: 429, Text: "insufficient_quota"}, 0, true},
		"a wait of 1h":       {mockmodel.Reply{Status: 429, Header: http.Header{"Retry-After": {"3600"}}}, 0, true},
		"HTTP 400":           {mockmodel.Reply{Status: 400}, 0, true},
		"HTTP 503":           {mockmodel.Reply{Status: 503}, 3, false},
		"was cut":            {mockmodel.Reply{Text: "half", End: mockmodel.Cut}, 3, false},
	} {
		server := mockmodel.Start(t, func(mockmodel.Request) mockmodel.Reply { return test.reply })
		got, _ := newLab(t, server.URL, "").play(t).(sdk.Failure)
		if !strings.Contains(got.Message, want) || got.Retries != test.retries || got.Permanent != test.permanent ||
			len(server.Requests("", "")) != test.retries+1 {
			t.Errorf("%s: got %#v", want, got)
		}
	}
}

func TestARetryWaitsAndStartsAfresh(t *testing.T) {
	server := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
		return []mockmodel.Reply{
			{Status: 429, Header: http.Header{"Retry-After": {"7"}}},
			{Status: 503,
				Header: http.Header{"Retry-After": {time.Now().Add(4 * time.Minute).UTC().Format(http.TimeFormat)}}},
			{Text: "half", End: mockmodel.Cut}, {Text: "whole"},
		}[r.Nth]
	})
	l := newLab(t, server.URL, "")
	if got := l.play(t).(sdk.Success); got.Text != "whole" || got.Retries != 3 || l.waits[0] != 7*time.Second ||
		l.waits[1] < time.Minute || !slices.Contains(l.actions, "retry 1 of 3 in 7s") {
		t.Errorf("got %+v after %v and %q", got, l.waits, l.actions)
	}
}

func TestASilentServer(t *testing.T) {
	server := mockmodel.Start(t,
		func(mockmodel.Request) mockmodel.Reply { return mockmodel.Reply{End: mockmodel.Hang} })
	got := newLab(t, server.URL, `,"idle_timeout":"20ms","max_retries":0`).play(t).(sdk.Failure)
	if !strings.Contains(got.Message, "sent nothing for 20ms") {
		t.Errorf("got %#v", got)
	}
}

func TestCaps(t *testing.T) {
	for name, test := range map[string]struct {
		options, path string
		obeys         bool
		requests      int
	}{
		"turns":    {`,"max_turns":5`, "a.txt", true, 4},
		"output":   {``, "big", true, maxCallOutput/maxOutput + 1},
		"stubborn": {`,"max_turns":5`, "a.txt", false, 5},
	} {
		server := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
			if test.obeys && strings.Contains(r.Text(), lastCall) &&
				strings.Contains(string(r.Body), `"tool_choice":"none"`) {
				return mockmodel.Reply{Text: "final"}
			}
			return reads(test.path)
		})
		got := newLab(t, server.URL, test.options).play(t)
		if _, ok := got.(sdk.Success); ok != test.obeys || len(server.Requests("", "")) != test.requests {
			t.Errorf("%s: got %#v after %d requests", name, got, len(server.Requests("", "")))
		}
	}
}
