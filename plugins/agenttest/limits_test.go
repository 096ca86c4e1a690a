//go:build agents && unix

package agenttest

import (
	"bytes"
	"context"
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

// heard is what an executor told its host during a call.
type heard struct {
	failure sdk.Failure
	begun   int
	inputs  []int
	actions []string
	waits   []time.Duration
}

// hear makes the call as a host that has no call wait.
func hear(t *testing.T, session sdk.Session, prompt sdk.Prompt) (h heard) {
	prompt.Report = func(p sdk.Progress) {
		if h.actions = append(h.actions, p.Action); p.Begun {
			h.begun++
		}
		if p.Input > 0 {
			h.inputs = append(h.inputs, p.Input)
		}
	}
	prompt.Limited = func(_ context.Context, wait time.Duration) error {
		h.waits = append(h.waits, wait)
		return nil
	}
	h.failure, _ = session.Prompt(t.Context(), prompt).(sdk.Failure)
	return h
}

func TestPiSitsOutARateLimit(t *testing.T) {
	for _, api := range []string{"openai-completions", "anthropic-messages", "openai-responses"} {
		t.Run(api, func(t *testing.T) {
			l := newPi.lab(t, func(r mockmodel.Request) mockmodel.Reply {
				switch {
				case r.Nth < 4: // Pi's first try and its three retries.
					return mockmodel.Reply{Status: http.StatusTooManyRequests, Text: "Please retry in 24.5s."}
				case r.Nth < 8:
					return mockmodel.Reply{Status: http.StatusTooManyRequests, Text: "Slow down.",
						Header: http.Header{"Retry-After": {"7"}}}
				}
				return mockmodel.Agree(r)
			})
			l.offer("mock", api, "any", nil)
			session, err := piPlugin.open(l, sdk.Setup{Model: "mock/any"})
			must(t, err)
			h := hear(t, session, sdk.Prompt{Text: "Shared.\nReview.", Shared: 8})
			if h.failure.Message != "" || h.begun != 1 || len(h.inputs) != 1 ||
				!slices.Equal(h.waits, []time.Duration{24500 * time.Millisecond, 7 * time.Second}) {
				t.Errorf("got %+v", h)
			}
			if first, last := l.model.Requests("", "")[0].Body, l.lastRequest().Body; !bytes.Equal(first, last) {
				t.Errorf("the request changed from\n%s\nto\n%s", first, last)
			}
		})
	}
}

// outage reads a file in each of two turns, and then fails so many requests.
func outage(requests int, fault mockmodel.Reply) mockmodel.Script {
	read := []mockmodel.ToolCall{tool("read", "path", "pay.py")}
	return func(r mockmodel.Request) mockmodel.Reply {
		switch {
		case len(r.ToolResults()) < 2:
			return mockmodel.Reply{Tools: read}
		case r.Nth < 2+requests:
			return fault
		}
		return mockmodel.Review(r, bug)
	}
}

func TestPiKeepsPaidTurnsThroughAnOutage(t *testing.T) {
	for name, fault := range map[string]mockmodel.Reply{
		"503": {Status: http.StatusServiceUnavailable, Text: "overloaded"},
		"429": {Status: http.StatusTooManyRequests, Text: "Please retry in 0.1s."},
		"cut": {Text: "half an answer", Tools: []mockmodel.ToolCall{tool("ls")}, End: mockmodel.Cut},
	} {
		t.Run(name, func(t *testing.T) {
			l := newPi.lab(t, outage(5, fault)).alone()
			r := l.review(0)
			requests := l.model.Requests("", "")
			if len(r.Findings) != 1 || len(r.Executions) != 1 || r.Executions[0].Retries != 5 || len(requests) != 8 {
				t.Errorf("after %d requests: %+v", len(requests), r)
			}
			if failed, last := requests[2].Body, l.lastRequest().Body; !bytes.Equal(failed, last) {
				t.Errorf("the request changed from\n%s\nto\n%s", failed, last)
			}
		})
	}
}

func TestPiGivesUpOnALongOutage(t *testing.T) {
	l := newPi.lab(t, outage(99, mockmodel.Reply{Status: http.StatusServiceUnavailable, Text: "overloaded"}))
	session, err := piPlugin.open(l, sdk.Setup{Model: "mock/rev-pro"})
	must(t, err)
	h := hear(t, session, sdk.Prompt{Text: "Review."})
	if got := len(l.model.Requests("", "")); got != 2+4*4 || h.failure.Permanent ||
		!strings.Contains(h.failure.Message, "overloaded") {
		t.Errorf("after %d requests: %+v", got, h)
	}
}

// The bodies are written after the providers' documented errors.
func TestALimitIsToldFromAnEmptyAccount(t *testing.T) {
	const (
		spendLimit = `{"type":"error","error":{"type":"rate_limit_error","message":"The spend limit is reached.",` +
			`"details":{"error_code":"enforced_spend_limit_reached"}}}`
		noCredit = `{"type":"error","error":{"type":"invalid_request_error",` +
			`"message":"Your credit balance is too low to access the API."}}`
		noQuota = `{"error":{"type":"insufficient_quota","code":"insufficient_quota","message":"It is used up."}}`
		balance = `{"error":{"type":"billing_error","code":"credit_balance_exhausted","message":"It is used up."}}`
		perDay  = `{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":"You exceeded your current quota.",` +
			`"details":[{"@type":"type.googleapis.com/google.rpc.QuotaFailure",` +
			`"violations":[{"quotaId":"RequestsPerDay"}]}]}}`
		slowDown = `{"error":{"type":"rate_limit_error","message":"Too many tokens. Please retry in 1s."}}`
	)
	for name, test := range map[string]struct {
		// agent is Pi, if it has no aim.
		agent     cli
		api, body string
		status    int
		permanent bool
	}{
		"pi, spend limit":     {piPlugin, "anthropic-messages", spendLimit, 429, true},
		"pi, no quota":        {piPlugin, "openai-responses", noQuota, 429, true},
		"pi, no balance":      {piPlugin, "openai-completions", balance, 429, true},
		"claude, limit":       {claude, "", slowDown, 429, false},
		"claude, no credit":   {claude, "", noCredit, 400, true},
		"claude, spend limit": {claude, "", spendLimit, 429, true},
		"codex, limit":        {codex, "", slowDown, 429, false},
		"codex, no quota":     {codex, "", noQuota, 429, true},
		"codex, no balance":   {codex, "", balance, 429, true},
		"gemini, limit":       {gemini, "", slowDown, 429, false},
		"gemini, per day":     {gemini, "", perDay, 429, true},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body)
			}))
			defer server.Close()
			var l *lab
			if test.agent.aim == nil {
				l, test.agent.model = newPi.lab(t, nil), "mock/any"
				l.model.URL = server.URL
				l.offer("mock", test.api, "any", nil)
			} else {
				l = test.agent.lab(t, nil)
				l.model.URL = server.URL
				test.agent.aim(l)
			}
			session, err := test.agent.open(l, sdk.Setup{Model: test.agent.model})
			must(t, err)
			h := hear(t, session, sdk.Prompt{Text: "Review."})
			if _, limited := sdk.IsLimited(h.failure.Message); h.failure.Permanent != test.permanent ||
				!limited && !test.permanent || h.begun+len(h.waits) > 0 {
				t.Errorf("got %+v", h)
			}
		})
	}
}

// The mock counts a token for four bytes of a request.
func TestCLIReportsEachRequest(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, oneByOne(c.read("pay.py")))
		session, err := c.open(l, sdk.Setup{Model: c.model})
		must(t, err)
		h := hear(t, session, sdk.Prompt{Text: "Review."})
		var want []int
		for _, r := range l.model.Requests("", "") {
			if c.name == "claude" {
				want = append(want, len(r.Body)/4)
			}
		}
		if h.failure.Message != "" || h.begun != 2 || !slices.Equal(h.inputs, want) {
			t.Errorf("got %+v, want the inputs %v", h, want)
		}
	})
}

func TestCLILargeChangeDoesNotLookCut(t *testing.T) {
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, oneByOne(c.read("lib/rates.py"))).alone()
		l.write("project/pay.py", strings.Repeat(pay, 1500))
		if r := l.review(0); len(r.Executions) != 1 || r.Executions[0].Usage.Input < 1500*len(pay)/4 {
			t.Errorf("result: %+v", r)
		}
	})
}
