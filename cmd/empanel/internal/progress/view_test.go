package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func play(show func(pipeline.Event)) {
	const model = "deepseek/deepseek-v4-pro"
	panel := []pipeline.Member{{Label: "bug-review #1", Model: model},
		{Label: "bug-review #2", Model: model}, {Label: "regression-review", Model: model}}
	show(pipeline.Event{Event: "run-start", Time: time.Now(),
		Plan: &pipeline.Result{Stages: []pipeline.Stage{{Name: "review", Members: panel}, {Name: "aggregation"}}}})
	for _, e := range []pipeline.Event{
		{Event: "stage-start"},
		{Event: "reviewer-start", Label: "bug-review #1", Shards: 3},
		{Event: "call-end", Label: "bug-review #1", Shard: 1, Usage: sdk.Usage{Input: 9000, CostUSD: 0.01}},
		{Event: "shard-complete", Label: "bug-review #1"},
		{Event: "call-progress", Label: "bug-review #1", Shard: 2,
			Action: "read 支付/支付/支付.py", Usage: sdk.Usage{Input: 3000, CostUSD: 0.002}},
		{Event: "reviewer-start", Label: "bug-review #2"},
		{Event: "reviewer-recovery-retry", Label: "bug-review #2", Attempt: 2, Error: "terminated"},
		{Event: "reviewer-start", Label: "regression-review"},
		{Event: "reviewer-failed", Label: "regression-review", Attempt: 1,
			StopReason: "error", Error: "two\nlines\x1b[2J" + strings.Repeat("!", 200)},
	} {
		e.Stage, e.Time = "review", time.Now()
		show(e)
	}
}

func expect(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func TestPlainLinesShowARecoveryAFailureAndAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		v := &view{out: &out}
		play(v.event)
		<-time.After(heartbeat + time.Second)
		v.event(pipeline.Event{Event: "run-complete"})
		<-time.After(time.Hour)
		expect(t, out.String(), "  bug-review #2: terminated; recovering with the same call (attempt 2)\n",
			`  regression-review: FAILED (error): two lines\x1b[2J`, "  after 30s, waiting for bug-review #1 (read ")
		if strings.Count(out.String(), "waiting for") != 1 || strings.Contains(out.String(), "\x1b") {
			t.Errorf("got %q", out.String())
		}
	})
}

func TestTheLiveViewFitsItsScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &view{out: new(strings.Builder)}
		play(v.event)
		defer v.event(pipeline.Event{Event: "run-complete"})
		for _, s := range []screen{{80, 24, false}, {120, 24, true}, {20, 6, true}} {
			lines := v.board.draw(s, time.Now().Add(75*time.Second))
			for _, line := range lines {
				if ansi.StringWidth(line) >= s.width || len(lines) >= s.height ||
					strings.Contains(line, "\x1b[2J") || !s.color && strings.Contains(line, "\x1b") {
					t.Errorf("on %+v: %q", s, line)
				}
			}
			if s.width >= 80 {
				expect(t, strings.Join(lines, "\n"), "deepseek-v4-pro", "1/3 read", "1m15s  12.0k  $0.012",
					"recovery, attempt 2, after: terminated", "FAILED", "attempt 1, error: two lines")
			}
		}
	})
}

func TestANoteIsShownOnceForAllTheReviewsOfALoop(t *testing.T) {
	var out strings.Builder
	show := Plain(&out)
	for _, notes := range [][]string{{"Old."}, {"Old.", "New."}, {"Old.", "New."}} {
		plan := &pipeline.Result{Notes: notes, Change: pipeline.Change{Description: "work"}}
		show(pipeline.Event{Event: "run-start", Plan: plan})
		show(pipeline.Event{Event: "run-complete"})
	}
	if want := "Old.\nReviewing work\n\nNew.\nReviewing work\n\nReviewing work\n\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestProgressSaysWhatItWaitsForAfterACallHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		show := Plain(&out)
		play(show)
		for _, event := range []string{"call-start", "call-end", "call-wait"} {
			show(pipeline.Event{Event: event, Stage: "review", Label: "bug-review #2", Action: "building"})
		}
		<-time.After(heartbeat + time.Second)
		show(pipeline.Event{Event: "run-complete"})
		expect(t, out.String(), "  bug-review #2: building\n", "bug-review #2 (building)")
	})
}
