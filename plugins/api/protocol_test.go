package api

import (
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

// All streams here are scripted, and come from no provider.

func blockStart(fields string) string {
	return `{"type":"content_block_start","index":0,"content_block":{` + fields + `}}`
}
func blockDelta(fields string) string {
	return `{"type":"content_block_delta","index":0,"delta":{` + fields + `}}`
}
func stopReason(reason string) string {
	return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"},"usage":{"output_tokens":7}}`
}
func itemDone(fields string) string {
	return `{"type":"response.output_item.done","item":{` + fields + `}}`
}
func said(phase, text string) string {
	return itemDone(`"type":"message","phase":"` + phase + `","content":[{"type":"output_text","text":"` + text + `"}]`)
}

const (
	messageStart = `{"type":"message_start","message":{"model":"m","usage":{"input_tokens":10,"output_tokens":1,` +
		`"cache_read_input_tokens":60,"cache_creation_input_tokens":30}}}`
	blockStop   = `{"type":"content_block_stop","index":0}`
	messageStop = `{"type":"message_stop"}`
	completed   = `{"type":"response.completed","response":{"model":"m","usage":{"input_tokens":100,` +
		`"output_tokens":7,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30}}}}`
)

var (
	messagesTurn = []string{
		messageStart, `{"type":"ping"}`, `{"type":"novel","delta":1}`,
		blockStart(`"type":"thinking","thinking":"","novel":1`), blockDelta(`"type":"signature_delta","signature":"s"`),
		blockStop, blockStart(`"type":"redacted_thinking","data":"d"`), blockStop,
		blockStart(`"type":"text","text":""`), blockStop,
		blockStart(`"type":"tool_use","id":"x","name":"read","input":{}`),
		blockDelta(`"type":"input_json_delta","partial_json":"{\"path\":"`),
		blockDelta(`"type":"input_json_delta","partial_json":"\"a.txt\"}"`), blockStop,
		blockStart(`"type":"tool_use","id":"y","name":"list","input":{}`),
		blockDelta(`"type":"input_json_delta","partial_json":"{"`), blockStop,
		stopReason("tool_use"), messageStop,
	}
	responsesTurn = []string{
		`{"type":"response.created","response":{"model":"m","error":null}}`,
		itemDone(`"type":"reasoning","id":"r","encrypted_content":"e","novel":1`),
		`{"type":"response.output_text.delta","delta":"Looking."}`, said("commentary", "Looking."),
		itemDone(`"type":"function_call","call_id":"x","name":"read","arguments":"{\"path\":\"a.txt\"}"`), completed,
	}
)

func messagesText(text string, end ...string) []string {
	return append([]string{messageStart, blockStart(`"type":"text","text":""`),
		blockDelta(`"type":"text_delta","text":"` + text + `"`)}, end...)
}

func TestTurnsGoBackWhole(t *testing.T) {
	for p, test := range map[*protocol]struct{ turn, answer, wants []string }{
		messages: {messagesTurn, messagesText("ok", blockStop, stopReason("end_turn"), messageStop), []string{
			`[{"novel":1,"signature":"s","thinking":"","type":"thinking"},{"data":"d","type":"redacted_thinking"},` +
				`{"id":"x","input":{"path":"a.txt"},"name":"read","type":"tool_use"},{"id":"y","input":{},`,
			`{"content":"1\tone\n","tool_use_id":"x","type":"tool_result"},{`,
		}},
		responses: {responsesTurn, []string{said("commentary", "Nearly."), said("final_answer", "ok"), completed},
			[]string{`{"type":"reasoning","id":"r","encrypted_content":"e","novel":1},{"type":"message","phase":"comm`,
				`{"call_id":"x","output":"1\tone\n","type":"function_call_output"}`}},
	} {
		url, bodies := streams(t, test.turn, test.answer)
		l := newLab(t, url, speaking(p))
		got := l.play(t).(sdk.Success)
		if got.Text != "ok" || got.Usage != (sdk.Usage{Input: 20, Output: 14, CacheRead: 120, CacheWrite: 60}) ||
			got.Model.ID != "m" || !slices.Equal(l.inputs, []int{100, 100}) {
			t.Errorf("%s: got %+v after inputs of %v", p.name, got, l.inputs)
		}
		for _, want := range test.wants {
			if !strings.Contains((*bodies)[1], want) {
				t.Errorf("%s is not in %s", want, (*bodies)[1])
			}
		}
	}
}

func TestAPausedTurnIsSentBack(t *testing.T) {
	url, bodies := streams(t, messagesText("half", blockStop, stopReason("pause_turn"), messageStop),
		messagesText("ok", blockStop, stopReason("end_turn"), messageStop))
	got := newLab(t, url, speaking(messages)).play(t).(sdk.Success)
	if got.Text != "ok" || !strings.Contains((*bodies)[1], `"text":"half","type":"text"}],"role":"assistant"}]`) {
		t.Errorf("got %+v after %s", got, (*bodies)[1])
	}
}

func TestUnfinishedAnswers(t *testing.T) {
	half := `{"type":"response.output_text.delta","delta":"half"}`
	incomplete := func(reason string) string {
		return `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"` + reason + `"}}}`
	}
	for _, test := range []struct {
		protocol *protocol
		events   []string
		want     string
		requests int
	}{
		{messages, messagesText("half", blockStop, stopReason("end_turn")), "without a finish", 2},
		{messages, messagesText("half", blockStop, messageStop), "without a finish", 2},
		{messages, messagesText("half", stopReason("end_turn"), messageStop), "without a finish", 2},
		{messages, messagesText("half", messageStart), "second message", 2},
		{messages, messagesText("half", blockStop, stopReason("max_tokens"), stopReason("end_turn"), messageStop),
			"token limit", 1},
		{messages, messagesText("half", blockStop, stopReason("tool_use"), stopReason("max_tokens"), messageStop),
			"token limit", 1},
		{messages, messagesText("half", stopReason("model_context_window_exceeded")), "context is full", 1},
		{messages, messagesText("half", blockStop, stopReason("refusal"), messageStop), "refused", 1},
		{messages, messagesText("half", blockStop, stopReason("tool_use"), messageStop), `reason "tool_use"`, 2},
		{messages, messagesText("half", `{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}`),
			"reported: Busy", 2},
		{messages, messagesText("half", `{"type":"error","error":{"type":"invalid_request_error","message":"No"}}`),
			"reported: No", 1},
		{responses, []string{half, said("", "half")}, "without a finish", 2},
		{responses, []string{half, completed}, "without a finish", 2},
		{responses, []string{half, incomplete("max_output_tokens")}, "token limit", 1},
		{responses, []string{half, incomplete("content_filter")}, "content filter", 1},
		{responses, []string{half, said("", "half"), incomplete("steered")}, `reason "steered"`, 1},
		{responses, []string{half, itemDone(`"type":"message","status":"incomplete"`), completed}, "token limit", 1},
		{responses, []string{half, `{"type":"response.completed","response":{"status":"incomplete"}}`},
			"incomplete", 1},
		{responses, []string{half, itemDone(`"type":"message","content":[{"type":"refusal","refusal":"No"}]`),
			completed}, "refused to answer: No", 1},
		{responses, []string{half, `{"type":"error","code":"server_error","message":"Busy"}`}, "reported: Busy", 2},
		{responses, []string{half, `{"type":"response.failed","response":{}}`}, "the response failed", 2},
		{responses, []string{half, `{"type":"response.failed","response":{"error":{"code":"insufficient_quota",` +
			`"message":"Pay"}}}`}, "reported: Pay", 1},
		{chat, []string{delta(`"content":"half"`), finish("novel")}, `reason "novel"`, 1},
		{chat, []string{delta(`"content":"half"`), finish("model_length")}, "token limit", 1},
		{chat, []string{delta(`"content":"half","refusal":"No"`), finish("stop")}, "refused to answer: No", 1},
	} {
		url, bodies := streams(t, test.events)
		l := newLab(t, url, speaking(test.protocol)+`,"max_retries":1`)
		got, _ := l.play(t).(sdk.Failure)
		if !strings.Contains(got.Message, test.want) || got.PartialText != "half" || len(*bodies) != test.requests ||
			len(l.inputs) > 0 {
			t.Errorf("%q: got %#v after %d requests", test.events, got, len(*bodies))
		}
	}
}

func TestAnAnswerBeginsOnceThePromptIsRead(t *testing.T) {
	for p, events := range map[*protocol][]string{
		chat:      {`{"choices":[]}`, `{"error":"busy"}`},
		messages:  {`{"type":"ping"}`, `{"type":"error"}`},
		responses: {`{"type":"response.created"}`, `{"type":"response.in_progress"}`, `{"type":"keepalive"}`},
	} {
		url, _ := streams(t, events)
		l := newLab(t, url, speaking(p))
		if _, failed := l.play(t).(sdk.Failure); !failed || l.begun > 0 {
			t.Errorf("%s: %d answers began", p.name, l.begun)
		}
	}
}

func TestWhatCompatibleServersSend(t *testing.T) {
	for _, end := range []string{"eos", "end", "END_TURN", "stop_sequence"} {
		url, bodies := streams(t, []string{
			delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hm"}]},{"type":"reference"}]`),
			delta(`"content":[{"type":"thinking","thinking":"."},{"type":"text","text":"Looking."}]`),
			delta(`"tool_calls":[{"function":{"name":"read","arguments":{"path":"a.txt"}}}]`), finish("tool_use"),
		}, []string{
			delta(`"content":[{"type":"thinking","thinking":[{"text":"{}"}]},{"type":"text","text":"o"}]`),
			delta(`"content":"k"`), finish(end),
		})
		if got, _ := newLab(t, url, "").play(t).(sdk.Success); got.Text != "ok" {
			t.Fatalf("%s: got %+v", end, got)
		}
		for _, want := range []string{`"arguments":"{\"path\":\"a.txt\"}"`, `1\tone`,
			`[{"thinking":[{"text":"Hm.","type":"text"}],"type":"thinking"},{"text":"Looking.","type":"text"}]`} {
			if body := (*bodies)[1]; !strings.Contains(body, want) || strings.Contains(body, "reasoning") {
				t.Errorf("want %s and no reasoning in %s", want, body)
			}
		}
	}
}

func TestEachTurnCarriesReasoningContentWhereItMust(t *testing.T) {
	tool := delta(`"tool_calls":[{"id":"x","function":{"name":"list","arguments":"{}"}}]`)
	plain, answer := []string{tool, finish("tool_calls")}, []string{delta(`"content":"ok"`), finish("stop")}
	demand := []string{`{"error":{"type":"invalid_request_error","message":"reasoning_content must be passed back"}}`}
	for model, replies := range map[string][][]string{
		"deepseek/known":  {plain, plain, answer},
		"gateway/sending": {plain, {delta(`"reasoning_content":""`), tool, finish("tool_calls")}, answer},
		"gateway/asking":  {plain, demand, plain, answer},
	} {
		url, bodies := streams(t, replies...)
		got, _ := labFor(t, sdk.Setup{Model: model}, url, "").play(t).(sdk.Success)
		if last := (*bodies)[len(*bodies)-1]; got.Text != "ok" || strings.Count(last, `"reasoning_content":""`) != 2 {
			t.Errorf("%s: got %+v after %s", model, got, last)
		}
	}
}
