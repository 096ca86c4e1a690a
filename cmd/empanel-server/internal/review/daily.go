package review

import (
	"context"
	"crypto/rand"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

// capped says that what is left of a daily cap is less than the budget of the work.
type capped struct {
	until time.Time
	// why is a sentence for the request's author.
	why string
}

func (c capped) Error() string { return c.why }

// askAgain is how often work that waits repeats its claim, in case the caps have been changed or
// the day's workflow was ended by hand.
const askAgain = 10 * time.Minute

// withinCap runs work with the review's budget set aside under the daily caps, and then gives back
// what work says that it did not spend, whether or not it failed. It waits while running reviews
// hold what it needs. If the budget cannot fit today, it returns capped and work is not run.
//
// The workflow must not end before this has returned, which it does soon after ctx is cancelled.
func withinCap(ctx workflow.Context, j *job, work func() (sdk.Usage, error)) error {
	if !j.Capped {
		_, err := work()
		return err
	}
	run := workflow.GetInfo(ctx).WorkflowExecution
	c := claim{Repo: j.repository(), Workflow: run.ID, Run: run.RunID}
	owed, _ := workflow.NewDisconnectedContext(ctx)
	for {
		if err := workflow.SideEffect(ctx, func(workflow.Context) any { return rand.Text() }).Get(&c.ID); err != nil {
			return err
		}
		day := workflow.Now(ctx).UTC().Truncate(24 * time.Hour)
		admitted, err := admission(ctx, day, c)
		var spent sdk.Usage
		if admitted {
			spent, err = work()
		}
		// This fails only if the day's workflow has ended, and then nothing is held.
		_ = workflow.SignalExternalWorkflow(owed, dayID(day), "", postingSignal,
			posting{Settles: c.ID, Spent: spent}).Get(owed, nil)
		if admitted || err != nil {
			return err
		}
	}
}

// admission waits for the day's answer to a claim. It returns false and no error if the day ends first.
func admission(ctx workflow.Context, day time.Time, c claim) (bool, error) {
	// A claim that was cancelled on its way could arrive after its settlement.
	owed, _ := workflow.NewDisconnectedContext(ctx)
	owed = workflow.WithActivityOptions(owed,
		workflow.ActivityOptions{StartToCloseTimeout: 30 * time.Second, RetryPolicy: tries(24)})
	answers, end := workflow.GetSignalChannel(ctx, c.answerSignal()), day.AddDate(0, 0, 1)
	for workflow.Now(ctx).Before(end) {
		var sent bool
		if err := workflow.ExecuteActivity(owed, do.Claim, day, c).Get(owed, &sent); err != nil || !sent {
			return err == nil, err
		}
		wait := max(time.Second, min(askAgain, end.Sub(workflow.Now(ctx))))
		if _, err := workflow.AwaitWithTimeout(ctx, wait, func() bool { return answers.Len() > 0 }); err != nil {
			return false, err
		}
		var refusal string
		if !answers.ReceiveAsync(&refusal) {
			continue
		} else if refusal != "" {
			return false, capped{end, refusal}
		}
		return true, nil
	}
	return false, nil
}

// Claim sends a claim to the day's workflow, with this worker's caps and budget. It returns false if
// there is no longer any cap.
func (a *activities) Claim(ctx context.Context, day time.Time, c claim) (sent bool, err error) {
	if !a.Settings.Daily.Capped() {
		return false, nil
	}
	cfg, err := config.Load(ctx, a.configOptions())
	if err != nil {
		return false, err
	}
	c.Budget = sdk.Usage{Input: cfg.Budget.MaxTokens, CostUSD: cfg.Budget.MaxUSD}
	_, err = a.Temporal.SignalWithStartWorkflow(ctx, dayID(day), postingSignal,
		posting{Claim: &c, Caps: a.Settings.Daily}, client.StartWorkflowOptions{TaskQueue: dayQueue},
		dayWorkflow, books{Day: day})
	return true, err
}
