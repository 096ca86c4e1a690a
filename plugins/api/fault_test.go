package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// refusing serves a scripted refusal this many times, and then an answer.
func refusing(t *testing.T, times, status int, header, body string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if times--; times < 0 {
			fmt.Fprintf(w, "data: %s\n\ndata: %s\n\n", delta(`"content":"ok"`), finish("stop"))
			return
		}
		for field := range strings.FieldsSeq(header) {
			name, value, _ := strings.Cut(field, ":")
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestALimitIsSatOutAndCostsNoRetry(t *testing.T) {
	for _, test := range []struct {
		status       int
		header, body string
		wait         time.Duration
	}{
		{429, "Retry-After:NaN", "", 0},
		{429, "Retry-After-Ms:1500 Retry-After:2", "", 1500 * time.Millisecond},
		{429, "Retry-After:400", "", 400 * time.Second},
		{429, "", `{"error":{"message":"Too many tokens. Please retry in 24.5s."}}`, 24500 * time.Millisecond},
		{429, "", `[{"error":{"message":"You exceeded your current quota","details":[{"violations":[{"quotaId":` +
			`"RequestsPerMinute"}]},{"@type":"RetryInfo","retryDelay": "34s"}]}}]`, 34 * time.Second},
		{200, "", `data: {"error":{"code":429,"message":"Slow down"}}`, 0},
	} {
		l := newLab(t, refusing(t, 5, test.status, test.header, test.body), `,"max_retries":1`)
		got := l.play(t)
		if _, ok := got.(sdk.Success); !ok || len(l.waits) > 0 || l.begun != 1 ||
			!slices.Equal(l.limits, slices.Repeat([]time.Duration{test.wait}, 5)) {
			t.Errorf("%+v: got %+v after %v", test, got, l.limits)
		}
	}
}

func TestWhatWaitingDoesNotCure(t *testing.T) {
	for _, test := range []struct {
		status       int
		header, body string
	}{
		{429, "", `{"error":{"type":"rate_limit_error","message":"Words",` +
			`"details":{"error_code":"enforced_spend_limit_reached"}}}`},
		{429, "X-Should-Retry:true", `{"error":{"message":"Words","code":"project_spend_limit_exceeded"}}`},
		{429, "", `[{"error":{"message":"Words","details":[{"violations":[{"quotaId":"RequestsPerDayPerModel"}]}]}}]`},
		{429, "", `{"error":{"message":"Words. Request too large for tokens per min"}}`},
		{429, "X-Should-Retry:false", `{"message":"Words"}`},
		{503, "X-Should-Retry:false", `Words`},
		{503, "Retry-After:3600", `Words`},
	} {
		l := newLab(t, refusing(t, 1, test.status, test.header, test.body), "")
		got, _ := l.play(t).(sdk.Failure)
		if !got.Permanent || !strings.Contains(got.Message, ": Words") || len(l.limits)+len(l.waits) > 0 {
			t.Errorf("%+v: got %#v", test, got)
		}
	}
}

func TestALimitThatStays(t *testing.T) {
	url := refusing(t, 99, 429, "", "Slow down")
	got, _ := newLab(t, url, "").play(t).(sdk.Failure)
	if !strings.HasSuffix(got.Message, "Slow down; the host gave up") {
		t.Errorf("got %#v", got)
	}
	l := newLab(t, url, `,"max_retries":0`)
	if got, failed := l.play(t).(sdk.Failure); !failed || got.Permanent || len(l.limits) > 0 {
		t.Errorf("with no retries: got %#v after %v", got, l.limits)
	}
}

func TestAServerMayAskForARetry(t *testing.T) {
	l := newLab(t, refusing(t, 1, 400, "X-Should-Retry:true Retry-After:7", ""), "")
	got, _ := l.play(t).(sdk.Success)
	if got.Retries != 1 || !slices.Contains(l.actions, "retry 1 of 3 in 7s: HTTP 400") {
		t.Errorf("got %+v after %q", got, l.actions)
	}
}

func TestPaidTurnsOutlastAnOutage(t *testing.T) {
	for _, p := range []*protocol{chat, messages, responses} {
		for _, test := range []struct{ retries, outage, requests int }{
			{3, 9, 11}, {3, 99, 2 + 3 + patience}, {0, 1, 2},
		} {
			server := mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
				switch {
				case r.Nth == 0:
					return reads("a.txt")
				case r.Nth > test.outage:
					return mockmodel.Reply{Text: r.ToolResults()[0]}
				}
				return []mockmodel.Reply{{Status: 529}, {Status: 503}, {Text: "half", End: mockmodel.Cut}}[r.Nth%3]
			})
			got, _ := newLab(t, server.URL, speaking(p)+fmt.Sprintf(`,"max_retries":%d`, test.retries)).
				play(t).(sdk.Success)
			sent := len(server.Requests("", ""))
			if sent != test.requests || (got.Text == "1\tone\n") != (test.outage == 9) {
				t.Errorf("%s, %+v: got %+v after %d requests", p.name, test, got, sent)
			}
		}
	}
}
