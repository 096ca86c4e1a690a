package pi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

func fails(message string) string {
	return fmt.Sprintf(`{"type":"message_start","message":{"role":"assistant"}}
{"type":"message_end","message":{"role":"assistant","stopReason":"error","errorMessage":%q,"usage":{"input":1}}}
`, message) + end
}

func asks(wait string) string {
	return fmt.Sprintf(`{"type":"extension_ui_request","id":"1","title":%q,"placeholder":%q}`+"\n", resumeTitle, wait)
}

// replies passes on each line that Pi is told.
type replies chan string

func (r replies) Write(line []byte) (int, error) { r <- string(line); return len(line), nil }
func (replies) Close() error                     { return nil }

func TestWhenPiGoesOn(t *testing.T) {
	defer func(d time.Duration) { shortestPause = d }(shortestPause)
	shortestPause = 0
	turn := says("a", "toolUse")
	down := fails("503") + `{"type":"auto_retry_start"}` + "\n" + fails("503") + asks("0ms")
	for name, test := range map[string]struct {
		stream  string
		refusal error
		resumes int
		waits   []time.Duration
		message string
	}{
		"limit": {stream: fails("429 Please retry in 3s.") + asks("0ms") + fails("429") + asks("7000ms"),
			resumes: 2, waits: []time.Duration{3 * time.Second, 7 * time.Second}},
		"the host refuses": {stream: fails("429") + asks("0ms"), refusal: errors.New("too long"),
			waits: []time.Duration{0}, message: "429; too long"},
		"empty account":  {stream: turn + fails("429 insufficient_quota") + asks("0ms")},
		"first turn":     {stream: down},
		"outage":         {stream: turn + strings.Repeat(down, maxResumes+1), resumes: maxResumes},
		"two outages":    {stream: strings.Repeat(turn+strings.Repeat(down, maxResumes), 2), resumes: 2 * maxResumes},
		"never retried":  {stream: turn + fails("content_filter") + asks("0ms")},
		"another reason": {stream: turn + down + fails("content_filter") + asks("0ms"), resumes: 1},
	} {
		t.Run(name, func(t *testing.T) {
			told := make(replies)
			r := &run{rpc: true, Process: &agent.Process{Stdin: told, Stdout: strings.NewReader(test.stream + settle),
				Wait: func() error { return nil }, Kill: func() {}}}
			var waits []time.Duration
			var actions string
			got := as[sdk.Failure](t, r.outcome(t.Context(), r.follow(t.Context(), sdk.Prompt{
				Report: func(p sdk.Progress) { actions += p.Action },
				Limited: func(_ context.Context, wait time.Duration) error {
					waits = append(waits, wait)
					return test.refusal
				},
			})))
			resumes := 0
			for range strings.Count(test.stream, resumeTitle) {
				resumes += strings.Count(<-told, `"value":"true"`)
			}
			if resumes != test.resumes || !slices.Equal(waits, test.waits) ||
				!strings.Contains(got.Message, test.message) || strings.Count(actions, "waiting") < resumes ||
				got.Retries != resumes+strings.Count(test.stream, "auto_retry_start") {
				t.Errorf("%d resumes, waits %v, actions %q, and %+v", resumes, waits, actions, got)
			}
		})
	}
}

func TestCancelEndsTheWaitInAnOutage(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var r run
	r.last, r.turns, r.turn.backoff = &message{StopReason: "error"}, 1, new(time.Hour)
	if r.resumes(ctx, sdk.Prompt{Report: func(sdk.Progress) { cancel() }}, 0) {
		t.Error("Pi was told to go on")
	}
}

func TestOnlyARealAnswerHasBegun(t *testing.T) {
	for stream, want := range map[string][]int{
		capture(t, "1.10.0/http429"):           {0},
		fails("overloaded after status 200"):   {0},
		capture(t, "1.10.0/tool_then_success"): {2, 1000, 1000},
		capture(t, "1.10.0/cut_then_success"):  {2, 1000},
	} {
		got := []int{0} // How many answers began, and then each input.
		call(t, fake{Stream: stream}.setup(t, "json"), sdk.Prompt{Text: "Go.", Report: func(p sdk.Progress) {
			if p.Begun {
				got[0]++
			}
			if p.Input > 0 {
				got = append(got, p.Input)
			}
		}})
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
