package api

import (
	"context"
	"errors"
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
	// waits are the call's own, and limits those that it left to the host.
	waits, limits []time.Duration
	actions       []string
	inputs        []int
	begun         int
}

func newLab(t *testing.T, url, options string) *lab {
	t.Helper()
	return labFor(t, sdk.Setup{Model: "mock/asked"}, url, options)
}

func labFor(t *testing.T, setup sdk.Setup, url, options string) *lab {
	t.Helper()
	keys(t, "MY_KEY")
	setup.Options = with(fmt.Sprintf(`"base_url":%q,"api_key_env":"MY_KEY"%s`, url+"/v1", options))
	c, err := newCall(setup)
	must(t, err)
	c.tools = box(t, map[string]string{"a.txt": "one\n", "big": strings.Repeat("0123456789\n", 5000)})
	l := &lab{call: c}
	l.pause = func(_ context.Context, wait time.Duration) error { l.waits = append(l.waits, wait); return nil }
	return l
}

func speaking(p *protocol) string { return fmt.Sprintf(`,"protocol":%q`, p.name) }

func (l *lab) play(t *testing.T) sdk.Outcome { return l.playWith(t, "", "Go.") }

// playWith has a host that sits out ten limits of up to ten minutes.
func (l *lab) playWith(t *testing.T, shared, brief string) sdk.Outcome {
	return l.run(t.Context(), sdk.Prompt{
		Text: shared + brief, Shared: len(shared),
		Report: func(p sdk.Progress) {
			if l.actions = append(l.actions, p.Action); p.Begun {
				l.begun++
			}
			if p.Input > 0 {
				l.inputs = append(l.inputs, p.Input)
			}
		},
		Limited: func(_ context.Context, wait time.Duration) error {
			if l.limits = append(l.limits, wait); wait > 10*time.Minute || len(l.limits) > 10 {
				return errors.New("the host gave up")
			}
			return nil
		},
	})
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
	if got := l.play(t).(sdk.Success); got.Text != "whole" || got.Retries != 3 || l.limits[0] != 7*time.Second ||
		l.waits[0] < time.Minute || !strings.HasSuffix(l.actions[3], ": HTTP 503") ||
		!strings.HasPrefix(l.actions[3], "retry 1 of 3 in ") {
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

func TestTheLoopKeepsInsideTheWindow(t *testing.T) {
	const window = 32000
	for _, p := range []*protocol{chat, messages, responses} {
		// With no window known, the server's refusal is the only sign.
		for known, refusals := range map[int]int{window: 0, 0: 1} {
			server := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
				switch {
				case len(r.Body)/4 > window:
					return mockmodel.Reply{Status: 400, Text: "the maximum context length is 32000 tokens"}
				case strings.Contains(r.Text(), lastCall):
					return mockmodel.Reply{Text: "final"}
				}
				reply := reads("big")
				reply.Tools = append(reply.Tools, reply.Tools...)
				return reply
			})
			l := labFor(t, sdk.Setup{Model: "mock/asked", ContextWindow: known}, server.URL, speaking(p))
			got, ok := l.play(t).(sdk.Success)
			if !ok || got.Retries != refusals || slices.Max(l.inputs) < window/2 {
				t.Errorf("%s with a window of %d: got %+v after inputs of %v", p.name, known, got, l.inputs)
			}
			// Mistral refuses a user's message after a tool's.
			sent := server.Requests("", "")
			if last := sent[len(sent)-1].Messages; last[len(last)-1].Role != "tool" {
				t.Errorf("%s: the closing turn ends with a message of the %s", p.name, last[len(last)-1].Role)
			}
		}
	}
}

func TestTheGaugeGoesByTheServersCounts(t *testing.T) {
	for input, want := range map[int]int{0: 42000, 100: 42000, 5000: 57000, 20000: 12000, 23900: 0} {
		g := gauge{window: 32000}
		g.add(30000)
		if g.count(input, 0, 0); g.room() != want {
			t.Errorf("with %d tokens counted: got room for %d bytes, want %d", input, g.room(), want)
		}
	}
}

func TestAModelThatWillNotCloseIsNotPaidForEver(t *testing.T) {
	server := mockmodel.Start(t, func(mockmodel.Request) mockmodel.Reply { return reads("big") })
	l := labFor(t, sdk.Setup{Model: "mock/asked", ContextWindow: 4000}, server.URL, speaking(messages))
	got, _ := l.play(t).(sdk.Failure)
	sent := server.Requests("", "")
	if got.Reason != sdk.StopLength || len(sent) != 1+maxClosing ||
		strings.Contains(string(sent[1].Body), "tool_choice") ||
		!strings.Contains(string(sent[2].Body), `"tool_choice":{"type":"none"}`) {
		t.Errorf("got %#v after %d requests", got, len(sent))
	}
}

// The strict mock refuses a turn whose thinking does not come back as it was, and bills as a cache does.
func TestSiblingsAndTurnsShareTheCache(t *testing.T) {
	shared := strings.Repeat("A line that all reviewers get.\n", 3000)
	for p, model := range map[*protocol]string{messages: "mock/claude-opus-4-6", responses: "mock/gpt-5.6"} {
		server := mockmodel.StartStrict(t, func(r mockmodel.Request) mockmodel.Reply {
			if strings.Contains(r.Text(), lastCall) {
				return mockmodel.Reply{Text: "final"}
			}
			// More blocks than a mark looks back.
			return mockmodel.Reply{Text: "Looking.", Tools: slices.Repeat(reads("a.txt").Tools, 15)}
		})
		for i, brief := range []string{"Find bugs.", "Find holes."} {
			setup := sdk.Setup{Model: model, Thinking: "high", System: "Review."}
			l := labFor(t, setup, server.URL, speaking(p)+`,"max_turns":4`)
			outcome := l.playWith(t, shared, brief)
			got, _ := outcome.(sdk.Success)
			if got.Text != "final" || l.begun != 3 || len(l.inputs) != 3 || !slices.IsSorted(l.inputs) {
				t.Fatalf("%s: got %+v, with %d answers begun and inputs of %v", p.name, outcome, l.begun, l.inputs)
			}
			// Each token is paid for in full once, and by the second call only if it is not shared.
			if fresh, most := got.Usage.Input+got.Usage.CacheWrite, l.inputs[2]-i*len(shared)/4; fresh > most {
				t.Errorf("%s, call %d: %d tokens missed the cache, and the most is %d", p.name, i, fresh, most)
			}
		}
	}
}

func TestAzureNamesWhatADeploymentRuns(t *testing.T) {
	server := mockmodel.Start(t, func(mockmodel.Request) mockmodel.Reply {
		return mockmodel.Reply{Text: "ok", Header: http.Header{"X-Ms-Served-Model": {"gpt-5.4-2026-03-05"}}}
	})
	got := labFor(t, sdk.Setup{Model: "azure/prod"}, server.URL, speaking(responses)).play(t).(sdk.Success)
	if m := got.Model; m.ID != "gpt-5.4-2026-03-05" || !m.Deployment || len(m.Served) > 0 ||
		server.Requests("", "")[0].Header.Get("Api-Key") != "dummy-MY_KEY" {
		t.Errorf("got %#v", m)
	}
}

func TestADeploymentsNameIsNoProofOfItsModel(t *testing.T) {
	server := mockmodel.Start(t, nil)
	got := labFor(t, sdk.Setup{Model: "azure/prod"}, server.URL, speaking(responses)).play(t).(sdk.Success)
	if got.Model != nil {
		t.Errorf("got %#v", got.Model)
	}
}
