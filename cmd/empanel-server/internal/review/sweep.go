package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/pipeline/forge"
)

// A forge sends no webhook twice, and Gitea sends none when it gives a request another target. A sweep finds the open
// requests whose head has no verdict against their target.

// maxSwept is the most reviews that one sweep starts, so that a first one cannot use up the rate limit.
const maxSwept = 50

// schedule sets up each forge's sweeps as this worker's settings have them, and starts one.
func (o Options) schedule(ctx context.Context) error {
	for _, name := range o.Settings.Names() {
		id, every := "sweep:"+name, *o.Settings.Forges[name].SweepEvery
		spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: every}}}
		action := &client.ScheduleWorkflowAction{ID: id, Workflow: sweepWorkflow,
			Args:      []any{Delivery{Pull: Pull{Forge: name}}},
			TaskQueue: o.Queue, WorkflowRunTimeout: time.Hour}
		handle := o.Temporal.ScheduleClient().GetHandle(ctx, id)
		if every == 0 {
			_ = handle.Delete(ctx) // Mostly there is none.
			continue
		}
		_, err := o.Temporal.ScheduleClient().Create(ctx, client.ScheduleOptions{ID: id, Spec: spec, Action: action,
			CatchupWindow: 10 * time.Second, TriggerImmediately: true})
		if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
			err = handle.Update(ctx, client.ScheduleUpdateOptions{
				DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
					s := in.Description.Schedule
					s.Spec, s.Action = &spec, action
					return &client.ScheduleUpdate{Schedule: &s}, nil
				}})
			// One that waits for a worker of an earlier queue must not keep this one from running.
			now := client.ScheduleTriggerOptions{Overlap: enums.SCHEDULE_OVERLAP_POLICY_TERMINATE_OTHER}
			err = errors.Join(err, handle.Trigger(ctx, now))
		}
		if err != nil {
			return fmt.Errorf("cannot schedule the sweeps of the forge %s; "+
				"allow schedules in the namespace, or set its sweep_every to 0s: %w", name, err)
		}
	}
	return nil
}

// sweep is a sweep's workflow. With a Repo, a webhook has said that its requests are unsettled, which the
// forge's API may show only a little later.
func sweep(ctx workflow.Context, of Delivery) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: time.Hour, HeartbeatTimeout: 20 * time.Second, RetryPolicy: tries(2)})
	err := workflow.ExecuteActivity(ctx, do.Sweep, of).Get(ctx, nil)
	if of.Repo == "" {
		return err
	}
	for _, wait := range []time.Duration{time.Second, 10 * time.Second} {
		if err = workflow.Sleep(ctx, wait); err == nil {
			err = workflow.ExecuteActivity(ctx, do.Sweep, of).Get(ctx, nil)
		}
	}
	return err
}

// Sweep looks at the open requests of one repository or, with no Repo, of all. It leaves half of a token's rate
// limit to the reviews. What it does not reach may come first the next time.
func (a *activities) Sweep(ctx context.Context, of Delivery) (err error) {
	defer heartbeat(ctx, nil)()
	repos := []string{of.Repo}
	if of.Repo == "" {
		repos, err = a.Forges.Repos(ctx, of.Forge, true)
		rand.Shuffle(len(repos), func(i, j int) { repos[i], repos[j] = repos[j], repos[i] })
	}
	left, scarce := maxSwept, map[forge.Site]bool{}
	for _, of.Repo = range repos {
		site, repoErr := a.Forges.Site(of.Forge, of.Repo)
		if repoErr == nil && !scarce[site] && left > 0 {
			repoErr = a.sweepRepo(ctx, site, of, &left)
			scarce[site] = site.Scarce()
		}
		if repoErr != nil {
			slog.Warn("a sweep failed", "forge", of.Forge, "repo", of.Repo, "error", repoErr)
		}
	}
	return err
}

func (a *activities) sweepRepo(ctx context.Context, site forge.Site, of Delivery, left *int) error {
	p := of.Pull
	open, err := site.Requests(ctx, p.Repo, time.Time{}, false)
	if err != nil {
		return err
	}
	sharers := map[string]int{}
	for _, r := range open {
		sharers[r.Head]++
	}
	f, key := a.Settings.Forges[p.Forge], p.String()
	last, _ := a.swept.Load(key)
	before, _ := last.(map[string]bool)
	settled := map[string]bool{}
	defer a.swept.Store(key, settled)
	for _, r := range open {
		p.Number = r.Number
		stamp := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, r.Number, r.Head, r.Target, r.Updated.Unix())))
		if alone := sharers[r.Head] == 1; before[stamp] && alone && r.Head != of.Head {
			settled[stamp] = true
		} else if (f.Drafts || !r.Draft) && *left > 0 && !site.Scarce() {
			done, requestErr := a.sweepRequest(ctx, p, r, stamp, left)
			if before == nil && done && time.Since(r.Updated) < 24*time.Hour {
				// This worker has just started, so a command may have been given while none ran.
				_, requestErr = Submit(ctx, a.Temporal, a.Queue, "commands-"+stamp, Delivery{Pull: p, Commanded: true})
			}
			settled[stamp], err = done && alone, errors.Join(err, requestErr)
		}
	}
	return err
}

// sweepRequest starts a review if the request needs one. It says whether it needs no other look until it changes.
func (a *activities) sweepRequest(ctx context.Context, p Pull, r forge.Request, stamp string, left *int) (bool, error) {
	c, err := a.client(p)
	if err != nil {
		return false, err
	}
	if !a.Settings.Forges[p.Forge].Wants(r) {
		err := c.Release(ctx, r.Head)
		return err == nil, err
	}
	switch verdict, err := c.Settle(ctx, r); {
	case err != nil, verdict == forge.Begun:
		return false, err
	case verdict == forge.Reached,
		verdict == forge.Unreviewed && time.Since(r.Updated) > a.Settings.Forges[p.Forge].SweepAge:
		return true, nil
	case verdict == forge.Stalled:
		run, err := a.Temporal.DescribeWorkflow(ctx, p.String(), "")
		if _, none := errors.AsType[*serviceerror.NotFound](err); err != nil && !none {
			return false, err
		} else if !none && run.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
			return false, nil
		}
	}
	// A review that leaves no status, as with a token that may not write, is tried once an hour.
	id := "sweep-" + stamp + time.Now().UTC().Format("-2006010215")
	started, err := Submit(ctx, a.Temporal, a.Queue, id, Delivery{Pull: p, Head: r.Head})
	if started {
		*left--
		slog.Info("a sweep found a request with no verdict", "pull", p, "head", r.Head, "target", r.Target)
	}
	return false, err
}
