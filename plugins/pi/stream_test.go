package pi

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

const (
	answer = `{"findings":[]}`
	end    = `{"type":"agent_end"}` + "\n"
	settle = end + `{"type":"agent_settled"}` + "\n"
)

func says(text, reason string) string {
	return `{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"` + text +
		`"}],"stopReason":"` + reason + `"}}` + "\n"
}

func inBothModes(t *testing.T, name string, test func(t *testing.T, mode string)) {
	for _, mode := range []string{"rpc", "json"} {
		if mode == "json" || !strings.HasPrefix(name, "0.73") {
			t.Run(name+"/"+mode, func(t *testing.T) { test(t, mode) })
		}
	}
}

func TestCapturedSuccesses(t *testing.T) {
	for name, retries := range map[string]int{
		"1.10.0/success": 0, "1.10.0/tool_then_success": 0, "1.10.0/cut_then_success": 1, "1.10.0/recommended": 1,
		"1.10.0/retry_two_bursts": 3, "0.73.1/success": 0, "0.73.1/cut_then_success": 1,
	} {
		inBothModes(t, name, func(t *testing.T, mode string) {
			got := as[sdk.Success](t, replay(t, mode, fake{Stream: capture(t, name)}))
			if got.Text != answer || got.Retries != retries || got.Model.String() != "mock/rev-pro" ||
				got.Model.Served != nil || got.Usage.Output == 0 {
				t.Errorf("got %+v, model %+v", got, got.Model)
			}
		})
	}
}

func TestFailures(t *testing.T) {
	captured := func(name string) fake { return fake{Stream: capture(t, name)} }
	const cut = `{"findings":[{"title":"par`
	for name, test := range map[string]struct {
		fake             fake
		reason           sdk.StopReason
		message, partial string
		retries          int
		permanent        bool
	}{
		"cut": {fake: captured("1.10.0/cut_exhausted"), reason: sdk.StopError, message: "terminated",
			partial: cut, retries: 3},
		"0.73 cut": {fake: captured("0.73.1/cut_exhausted"), reason: sdk.StopError, message: "terminated",
			partial: cut, retries: 3},
		"no finish reason": {fake: captured("1.10.0/eof_no_finish"), reason: sdk.StopError,
			message: "without finish_reason", partial: `{"findings":[`, retries: 3},
		"rate limit": {fake: captured("1.10.0/http429"), reason: sdk.StopError, message: "429", retries: 3},
		"bad key": {fake: captured("1.10.0/http401"), reason: sdk.StopError, message: "401",
			permanent: true},
		"no key": {fake: captured("1.10.0/no_key"), reason: sdk.StopError, message: "/login",
			permanent: true},
		"overflow": {fake: captured("1.10.0/overflow"), reason: sdk.StopError, message: "context length",
			permanent: true},
		"length": {fake: captured("1.10.0/length"), reason: sdk.StopLength, message: "token limit",
			partial: `{"findings":[`},
		"empty":   {fake: captured("1.10.0/empty"), reason: sdk.StopError, message: "no text"},
		"aborted": {fake: captured("1.10.0/rpc_abort"), reason: sdk.StopAborted, partial: "partial answer"},
		"compaction": {fake: captured("1.10.0/threshold_compact"), reason: sdk.StopLength,
			message: "compacted"},
		"overflow compaction": {fake: captured("1.10.0/overflow_compact_small"), reason: sdk.StopLength,
			message: "compacted"},
		"0.73 compaction": {fake: captured("0.73.1/overflow_compact_small"), reason: sdk.StopLength,
			message: "compacted"},
		"answer after compaction": {
			fake:   fake{Stream: says("a", "stop") + `{"type":"compaction_start"}` + "\n" + says("b", "stop") + settle},
			reason: sdk.StopLength, partial: "a",
		},
		"SIGTERM": {fake: fake{Stream: capture(t, "1.10.0/sigterm"), Exit: 143},
			reason: sdk.StopTerminated, message: "143", partial: "partial answer"},
		"exit 0 in mid-message": {fake: fake{Stream: says("a", "stop") + capture(t, "1.10.0/sigterm")},
			reason: sdk.StopError, message: "without a finished answer", partial: "a"},
		"0.73, no finish reason": {
			fake: fake{Stream: strings.Replace(says("a", "stop"), `"role"`,
				`"api":"openai-completions","usage":{"input":0,"output":0},"role"`, 1) + end},
			reason: sdk.StopError, message: "no count of tokens", partial: "a",
		},
		"exit 1 after answer": {fake: fake{Stream: says("a", "stop") + settle, Stderr: "boom", Exit: 1},
			reason: sdk.StopError, message: "boom", partial: "a"},
		"terminated": {fake: fake{Stream: says("a", "terminated") + settle},
			reason: sdk.StopTerminated, partial: "a"},
		"text, then none": {fake: fake{Stream: says("a", "toolUse") + says("", "stop") + settle},
			reason: sdk.StopError, message: "no text", partial: "a"},
		"ends on a tool call": {fake: fake{Stream: says("a", "toolUse") + settle}, reason: sdk.StopError,
			message: "toolUse", partial: "a"},
		"chatter alone": {fake: fake{Stream: "update available\n"}, reason: sdk.StopError, message: "update available"},
		"retryAttempts": {
			fake: fake{Stream: `{"type":"message_end","message":{"role":"assistant","stopReason":"error",` +
				`"errorMessage":"terminated","retryAttempts":2}}` + "\n"},
			reason: sdk.StopError, message: "terminated", retries: 2,
		},
		"prompt taken": {
			fake: fake{Stream: `{"type":"response","id":"prompt","success":true,"data":{"disposition":"handled"}}` +
				"\n", Then: mockmodel.Hang},
			reason: sdk.StopError, message: "options.extensions", permanent: true,
		},
	} {
		inBothModes(t, name, func(t *testing.T, mode string) {
			got := as[sdk.Failure](t, replay(t, mode, test.fake))
			if got.Reason != test.reason || !strings.Contains(got.Message, test.message) ||
				got.PartialText != test.partial || got.Retries != test.retries || got.Permanent != test.permanent {
				t.Errorf("got %#v", got)
			}
		})
	}
}

func TestDeathKeepsFirstAndLastText(t *testing.T) {
	got := as[sdk.Failure](t,
		replay(t, "rpc", fake{Stream: says("first", "toolUse") + capture(t, "1.10.0/sigterm"), Then: mockmodel.Cut}))
	if got.Reason != sdk.StopTerminated || got.PartialText != "first" || got.LastText != "partial answer" ||
		got.Model.ContextWindow != 1000000 {
		t.Errorf("got %#v", got)
	}
}

func TestOversizedLineFailsTheCall(t *testing.T) {
	flood := strings.NewReader(says("a", "stop") + strings.Repeat("x", agent.MaxLine+1))
	r := &run{Process: &agent.Process{Stdout: flood}}
	for e, ok := r.next(); ok; e, ok = r.next() {
		r.add(e)
	}
	got := as[sdk.Failure](t, r.outcome(t.Context(), nil))
	if got.Reason != sdk.StopError || !strings.Contains(got.Message, "64 MiB") {
		t.Errorf("got %#v", got)
	}
}

func TestRPCNeedsTheEndOfTheRun(t *testing.T) {
	got := as[sdk.Failure](t, replay(t, "rpc", fake{Stream: says("a", "stop")}))
	if !strings.Contains(got.Message, "without a finished answer") {
		t.Errorf("got %#v", got)
	}
}

func TestWhatDoesNotSpoilAnAnswer(t *testing.T) {
	defer func(d time.Duration) { linger = d }(linger)
	for name, f := range map[string]fake{
		"chatter": {Stream: "banner\n{broken\n[1]\n\n" + says("a", "stop") + settle},
		"CRLF":    {Stream: strings.ReplaceAll(says("a", "stop")+settle, "\n", "\r\n")},
		"later compaction": {
			Stream: says("a", "stop") + end + `{"type":"compaction_start","reason":"threshold"}` + "\n" + settle,
		},
	} {
		inBothModes(t, name, func(t *testing.T, mode string) {
			if got := as[sdk.Success](t, replay(t, mode, f)); got.Text != "a" {
				t.Errorf("got %q", got.Text)
			}
		})
	}
	linger = 20 * time.Millisecond
	inBothModes(t, "no exit", func(t *testing.T, mode string) {
		as[sdk.Success](t, replay(t, mode, fake{Stream: says("a", "stop") + end, Then: mockmodel.Hang}))
	})
}

func TestLineSeparatorStaysText(t *testing.T) {
	got := as[sdk.Success](t, replay(t, "json", fake{Stream: capture(t, "1.10.0/u2028")}))
	if !strings.Contains(got.Text, "\u2028") {
		t.Errorf("got %q", got.Text)
	}
}

func TestFixerMayCompact(t *testing.T) {
	setup := fake{Stream: capture(t, "1.10.0/overflow_compact_small")}.setup(t, "json")
	setup.Write = true
	as[sdk.Success](t, call(t, setup, sdk.Prompt{Text: "Fix."}))
}

func TestProgressAndUsage(t *testing.T) {
	var actions []string
	var usage sdk.Usage
	got := as[sdk.Success](t, call(t, fake{Stream: capture(t, "1.10.0/recommended")}.setup(t, "json"),
		sdk.Prompt{Text: "Go.", Report: func(p sdk.Progress) {
			actions = append(actions, p.Action)
			if p.Usage != (sdk.Usage{}) {
				usage = p.Usage
			}
		}}))
	want := sdk.Usage{Input: 1600, Output: 100, CacheRead: 400, CostUSD: 0.00184}
	if got.Usage != want || usage != want {
		t.Errorf("usage %+v, last reported %+v", got.Usage, usage)
	}
	if !slices.Contains(actions, "read main.go") || !slices.Contains(actions, "retry 1") {
		t.Errorf("actions: %q", actions)
	}
}

func TestCancelEndsTheCall(t *testing.T) {
	inBothModes(t, "cancel", func(t *testing.T, mode string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		// Not over gRPC, where the client would answer for an executor that hangs.
		hanging := fake{State: proState, Models: revPro, Stream: capture(t, "1.10.0/sigterm"), Then: mockmodel.Hang}
		session, err := New().Open(ctx, hanging.setup(t, mode))
		must(t, err)
		if session.Close != nil {
			defer session.Close()
		}
		got := as[sdk.Failure](t, session.Prompt(ctx, sdk.Prompt{Text: "Go.", Report: func(sdk.Progress) { cancel() }}))
		if got.Reason != sdk.StopAborted {
			t.Errorf("got %#v", got)
		}
	})
}

func TestModelInJSONMode(t *testing.T) {
	selects := func(model string) string { return `{"type":"model_select","model":` + model + "}\n" }
	pro := sdk.Model{Provider: "mock", ID: "rev-pro", ContextWindow: 1000000, MaxTokens: 64000,
		Price: sdk.Price{Input: 1, Output: 2, CacheRead: 0.1}}
	noted := pro
	noted.Thinking = "high"
	for name, test := range map[string]struct {
		fake fake
		want *sdk.Model
	}{
		"unreported":   {fake{Stream: says("a", "stop")}, nil},
		"model_select": {fake{Stream: selects(revPro) + says("a", "stop")}, &pro},
		"model_select, part": {fake{
			Stream: selects(`{"provider":"mock","id":"x","contextWindow":0,"maxTokens":1}`) + says("a", "stop"),
		}, nil},
		"served": {fake{Stream: capture(t, "1.10.0/model_response_differs")},
			&sdk.Model{Provider: "mock", ID: "rev-pro", Thinking: "high", Served: []string{"other-model"}}},
		"clamped": {fake{Stream: capture(t, "1.10.0/thinking_clamped")},
			&sdk.Model{Provider: "mock", ID: "rev-lite", Thinking: "high"}},
		"switch": {
			fake{Stream: selects(`{"provider":"p","id":"x","contextWindow":1,"maxTokens":1}`) +
				capture(t, "1.10.0/model_fuzzy")},
			&sdk.Model{Provider: "mock", ID: "rev-pro", Thinking: "high", Served: []string{"p/x"}},
		},
		"0.73, level from the guard": {fake{Stream: capture(t, "0.73.1/success"), Noted: proState,
			Stderr: `Warning: Invalid thinking level "max".`}, &noted},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, as[sdk.Success](t, replay(t, "json", test.fake)).Model); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRefusedThinkingLevelNeverPassesUnseen(t *testing.T) {
	got := as[sdk.Failure](t,
		replay(t, "json", fake{Stream: capture(t, "0.73.1/success"), Stderr: `Warning: Invalid thinking level "max".`}))
	if !got.Permanent || !strings.Contains(got.Message, "thinking level") {
		t.Errorf("got %#v", got)
	}
}
