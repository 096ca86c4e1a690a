package review

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

var today = time.Date(2030, 5, 6, 0, 0, 0, 0, time.UTC)

// lateInTheDay is a test environment an hour before midnight.
func lateInTheDay() *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.Default()))
	env := suite.NewTestWorkflowEnvironment()
	env.SetDataConverter(Converter).SetTestTimeout(time.Minute).SetStartTime(today.Add(23 * time.Hour))
	env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	register(env)
	return env
}

func onSignalsOut(env *testsuite.TestWorkflowEnvironment, receive func(workflowID string, value any) error) {
	env.OnSignalExternalWorkflow(mock.Anything, mock.Anything, mock.Anything, mock.Anything, mock.Anything).
		Return(func(_, id, _, _ string, value any) error { return receive(id, value) })
}

// claimOf takes the repository from the id's first letter.
func claimOf(id string, caps settings.Daily) posting {
	return posting{Claim: &claim{ID: id, Workflow: id, Repo: id[:1], Budget: input(10)}, Caps: caps}
}

func TestTheDayAdmitsWhatFits(t *testing.T) {
	caps := settings.Daily{Cap: settings.Cap{MaxTokens: 30}, PerRepo: settings.Cap{MaxTokens: 20}}
	b := books{Spent: map[string]sdk.Usage{}}
	for i, c := range []struct {
		posting
		want string
	}{
		{claimOf("a1", caps), "a1"},
		{claimOf("a1", caps), ""},
		{claimOf("a2", caps), "a2"},
		{claimOf("a3", caps), ""},
		{claimOf("a4", caps), ""},
		{claimOf("b1", caps), "b1"},
		{claimOf("c1", caps), ""},
		{posting{Settles: "a3"}, ""},
		{posting{Settles: "a1"}, "c1"}, // Before a4, whose repository has one running.
		{posting{Settles: "a2", Spent: input(11)}, "a4 This repository"},
		{posting{Settles: "a2", Spent: input(11)}, ""},
		{claimOf("d1", caps), ""},
		{posting{Settles: "b1", Spent: input(9)}, ""},
		{posting{Settles: "c1"}, "d1"},
		{posting{Settles: "d1", Spent: input(1)}, ""},
		{claimOf("e1", caps), "e1 The review server"},
		{claimOf("e2", settings.Daily{Cap: settings.Cap{MaxTokens: 31}}), "e2"},
	} {
		var got string
		b.enter(c.posting)
		for _, d := range b.decide() {
			who, _, _ := strings.Cut(d.refusal, " has ")
			got += strings.TrimSpace(d.ID + " " + who)
		}
		equal(t, []any{i, got}, []any{i, c.want})
	}
}

func TestThreeDimesFitThirtyCents(t *testing.T) {
	dime := sdk.Usage{CostUSD: 0.1}
	three, limit := dime.Add(dime).Add(dime), settings.Cap{MaxUSD: 0.3}
	equal(t, []bool{fits(limit, three), fits(limit, three.Add(sdk.Usage{CostUSD: 1e-6}))}, []bool{true, false})
}

func TestAHolderThatEndedWithoutSettlingIsChargedItsBudget(t *testing.T) {
	env, caps := lateInTheDay(), settings.Daily{Cap: settings.Cap{MaxTokens: 19}}
	var told []string
	onSignalsOut(env, func(id string, refusal any) error {
		told = append(told, fmt.Sprint(env.Now().UTC().Format("15:04 "), id, " ", refusal == ""))
		if id == "gone" || len(told) == 3 {
			return errors.New("no such workflow")
		}
		return nil
	})
	for i, id := range []string{"gone", "terminated", "waits"} {
		env.RegisterDelayedCallback(func() { env.SignalWorkflow(postingSignal, claimOf(id, caps)) },
			time.Duration(i+1)*time.Minute)
	}
	env.ExecuteWorkflow(dayWorkflow, books{Day: today})
	equal(t, told, []string{"23:01 gone true", "23:02 terminated true", "23:05 terminated true", "23:05 waits false"})
	equal(t, []any{env.GetWorkflowError(), env.Now().UTC()}, []any{nil, today.AddDate(0, 0, 1)})
}

func TestALongDayGoesOnInANewRun(t *testing.T) {
	env, caps := lateInTheDay(), settings.Daily{Cap: settings.Cap{MaxTokens: 19}}
	onSignalsOut(env, func(string, any) error { return nil })
	env.RegisterDelayedCallback(func() { env.SignalWorkflow(postingSignal, claimOf("a1", caps)) }, time.Second)
	env.RegisterDelayedCallback(func() {
		env.SetCurrentHistoryLength(dayEvents + 1)
		env.SignalWorkflow(postingSignal, claimOf("a2", caps))
	}, time.Minute)
	env.ExecuteWorkflow(dayWorkflow, books{Day: today, Total: input(3), Spent: map[string]sdk.Usage{"b": input(3)}})
	next, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
	if !ok {
		t.Fatal("it ended with", env.GetWorkflowError())
	}
	var b books
	must(0, Converter.FromPayloads(next.Input, &b))
	equal(t, []any{b.Caps, b.Total, b.Spent["b"], b.Holding, b.Waiting},
		[]any{caps, input(3), input(3), []claim{*claimOf("a1", caps).Claim}, []claim{*claimOf("a2", caps).Claim}})
}

// cappedReview runs stages with two stand-in units, of which the first spends 7, and a stand-in for the day.
type cappedReview struct {
	*testsuite.TestWorkflowEnvironment
	// day answers a claim, or returns false to leave it waiting.
	day    func(time.Time) (refusal string, answers bool)
	second func(unit string) error
	log    []string
}

func (c *cappedReview) run(j job) {
	as := func(name string, f any) { c.RegisterActivityWithOptions(f, activity.RegisterOptions{Name: name}) }
	as("Claim", func(day time.Time, asked claim) (bool, error) {
		if refusal, answers := c.day(day); answers {
			c.SignalWorkflow(asked.answerSignal(), refusal)
		}
		return true, nil
	})
	as("Start", func(job) (step, error) {
		c.log = append(c.log, "start")
		return step{State: pipeline.State{Result: pipeline.Result{Status: pipeline.Planned}}, AtOnce: 1,
			Units: units{{Label: "first"}, {Label: "second"}}, Budget: settings.Cap{MaxTokens: 100}}, nil
	})
	as("Unit", func(ctx context.Context, _ job, unit pipeline.Unit, _ int) (pipeline.UnitResult, error) {
		if unit.Label == "second" && c.second != nil {
			return pipeline.UnitResult{}, c.second(activity.GetInfo(ctx).ActivityID)
		}
		return spending(input(7)), nil
	})
	as("Merge", func(job, pipeline.State, []pipeline.UnitResult) (step, error) { return step{}, nil })
	onSignalsOut(c.TestWorkflowEnvironment, func(id string, value any) error {
		c.log = append(c.log, fmt.Sprint(id, " spent ", value.(posting).Spent.Tokens()))
		return nil
	})
	c.ExecuteWorkflow(func(ctx workflow.Context) error {
		_, err := (&run{job: &j}).stages(ctx)
		if full, ok := errors.AsType[capped](err); ok {
			c.log = append(c.log, full.why+" until "+full.until.Format(time.DateTime))
		}
		return err
	})
}

func TestAReviewSettlesHoweverItEnds(t *testing.T) {
	const settles = "daily:2030-05-06 spent "
	for name, test := range map[string]struct {
		prepare func(*cappedReview, *job)
		want    []string
	}{
		"no cap":   {func(_ *cappedReview, j *job) { j.Capped = false }, []string{"start"}},
		"complete": {func(*cappedReview, *job) {}, []string{"start", settles + "14"}},
		"refused": {func(c *cappedReview, _ *job) {
			c.day = func(time.Time) (string, bool) { return "Full", true }
		}, []string{settles + "0", "Full until 2030-05-07 00:00:00"}},
		"waiting at midnight": {func(c *cappedReview, _ *job) {
			c.day = func(day time.Time) (string, bool) { return "", day.After(today) }
		}, []string{settles + "0", "start", "daily:2030-05-07 spent 14"}},
		"cancelled as it waits": {func(c *cappedReview, _ *job) {
			c.day = func(time.Time) (string, bool) { return "", false }
			c.RegisterDelayedCallback(c.CancelWorkflow, time.Minute)
		}, []string{settles + "0"}},
		"failed": {func(c *cappedReview, _ *job) {
			c.second = func(string) error { return temporal.NewNonRetryableApplicationError("no", "", nil) }
		}, []string{"start", settles + "7"}},
		"cancelled in a call": {func(c *cappedReview, _ *job) {
			c.second = func(unit string) error {
				c.RegisterDelayedCallback(func() {
					c.UpdateWorkflow(drawUpdate, "1", &testsuite.TestUpdateCallback{
						OnComplete: func(any, error) { c.CancelWorkflow() },
					}, draw{Unit: unit, Try: 1, Wants: input(20)})
				}, 0)
				return activity.ErrResultPending
			}
		}, []string{"start", settles + "27"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := &cappedReview{TestWorkflowEnvironment: lateInTheDay()}
			c.day = func(time.Time) (string, bool) { return "", true }
			j := job{Capped: true, LostAfter: time.Minute}
			test.prepare(c, &j)
			c.run(j)
			equal(t, c.log, test.want)
		})
	}
}
