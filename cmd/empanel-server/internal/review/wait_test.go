package review

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// outage is a lab whose reviewer's calls fail while down is set. It gives the times at which the review began to wait.
func outage(t *testing.T, retryFor time.Duration) (l *lab, down *atomic.Bool, waits *[]time.Duration) {
	down, waits = &atomic.Bool{}, new([]time.Duration)
	down.Store(true)
	l = newLab(t, "", func(r mockmodel.Request) mockmodel.Reply {
		if r.Task.Kind == "review" && down.Load() {
			return mockmodel.Reply{Status: 503, Text: "Overloaded."}
		}
		return finds(r)
	})
	config := strings.Replace(string(must(os.ReadFile(l.Settings.Config))), "/v1}", "/v1, max_retries: 0}", 1)
	must(0, os.WriteFile(l.Settings.Config, []byte(config+"retry: {max_attempts: 1}\n"), 0o600))
	l.Settings.RetryFor = retryFor
	var first time.Time
	l.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		if info.ActivityType.Name == "Wait" {
			first = cmp.Or(first, l.Now())
			*waits = append(*waits, l.Now().Sub(first).Round(20*time.Second))
		}
	})
	return l, down, waits
}

func (l *lab) lastStatus() string {
	statuses := l.github.State().Statuses
	return fmt.Sprint(statuses[len(statuses)-1])
}

func TestAnOutageOfTheModelIsWaitedOutAndOnlyTheFailedUnitRunsAgain(t *testing.T) {
	l, down, waits := outage(t, time.Hour)
	var during string
	l.RegisterDelayedCallback(func() {
		during = l.lastStatus() + l.github.State().Notes()[0].Body
		down.Store(false)
	}, 100*time.Second)
	result := must(l.run())
	equal(t, []any{result.Status, *waits, l.forge(), len(l.model.Requests("summary", ""))}, []any{pipeline.Complete,
		[]time.Duration{0, 20 * time.Second, time.Minute}, "2 pending pending pending pending success", 1})
	for _, word := range []string{"pending Waiting until", "#issuecomment-1", "Overloaded", "Nothing is needed"} {
		equal(t, []any{word, strings.Contains(during, word)}, []any{word, true})
	}
}

func TestAnOutageThatOutlastsRetryForFailsTheStatus(t *testing.T) {
	l, _, _ := outage(t, 30*time.Second)
	equal(t, []any{must(l.run()).Status, l.forge(), len(l.model.Requests("review", ""))},
		[]any{pipeline.Incomplete, "1 pending pending pending failure", 3})
	equal(t, strings.Contains(l.github.State().Notes()[0].Body, "did not finish"), true)
}

func TestAnOverrideDuringAnOutageStands(t *testing.T) {
	l, _, _ := outage(t, 30*time.Second)
	l.RegisterDelayedCallback(func() {
		l.github.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel override The model is down."})
		l.SignalWorkflow(newsSignal, Delivery{Pull: l.delivery.Pull, Commanded: true})
	}, 15*time.Second)
	must(l.run())
	equal(t, l.forge(), "3 pending pending success success")
}

func TestAPersonCanCutAWaitShort(t *testing.T) {
	l, down, _ := outage(t, time.Hour)
	began := l.Now()
	l.RegisterDelayedCallback(func() {
		down.Store(false)
		l.SignalWorkflow(newsSignal, Delivery{Pull: l.delivery.Pull, Head: l.delivery.Head, Asked: true})
	}, 70*time.Second)
	equal(t, []any{must(l.run()).Status, l.Now().Sub(began) < 130*time.Second}, []any{pipeline.Complete, true})
}

func TestAUnitThatFailsAtACostIsNotTriedForHours(t *testing.T) {
	l, _, _ := outage(t, 6*time.Hour)
	tries := 0
	costly := func(context.Context, job, pipeline.Unit, int) (pipeline.UnitResult, error) {
		tries++
		e := pipeline.Execution{Executor: "api", StopReason: sdk.StopError, Usage: sdk.Usage{Input: 100}}
		return pipeline.UnitResult{Failure: &e, Executions: []pipeline.Execution{e}}, nil
	}
	l.RegisterActivityWithOptions(costly, activity.RegisterOptions{Name: "Unit", DisableAlreadyRegisteredCheck: true})
	result := must(l.run())
	equal(t, []any{result.Status, tries, result.Usage.Input}, []any{pipeline.Incomplete, maxPaidTries, 300})
}

func TestAFetchThatFailsIsWaitedOut(t *testing.T) {
	l := newLab(t, "", finds)
	l.Settings.RetryFor = time.Hour
	l.github.Set(func(s *forgetest.State) { s.NoGit = true })
	l.RegisterDelayedCallback(func() { l.github.Set(func(s *forgetest.State) { s.NoGit = false }) }, 30*time.Second)
	must(l.run())
	equal(t, l.forge(), "2 pending pending success")
}

func TestATargetThatChangesWithNoWebhookGetsAnotherReview(t *testing.T) {
	var l *lab
	l = newLab(t, "", func(r mockmodel.Request) mockmodel.Reply {
		l.github.Set(func(s *forgetest.State) { s.Target = "release" })
		return finds(r)
	})
	_, err := l.run()
	equal(t, []any{workflow.IsContinueAsNewError(err), l.forge()}, []any{true, "0 pending failure"})
}

func TestAReviewThatIsAskedForDuringOneOfAPartFollowsIt(t *testing.T) {
	var l *lab
	looked := make(chan struct{})
	l = newLab(t, "", func(r mockmodel.Request) mockmodel.Reply {
		if r.Task.Kind == "summary" {
			l.SignalWorkflow(newsSignal, Delivery{Pull: l.delivery.Pull, Head: l.delivery.Head, Asked: true})
			<-looked
		}
		return finds(r)
	})
	l.SetOnActivityCompletedListener(func(info *activity.Info, _ converter.EncodedValue, _ error) {
		if info.ActivityType.Name == "Look" {
			close(looked)
		}
	})
	must(must(l.client(l.delivery.Pull)).Publish(t.Context(),
		&pipeline.Result{Status: pipeline.Complete, Change: pipeline.Change{HeadCommit: l.delivery.Head}}))
	_, err := l.run()
	equal(t, []any{workflow.IsContinueAsNewError(err), l.forge()}, []any{true, "2 pending success"})
}
