package eval

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
)

// Column is a pipeline under test.
type Column struct {
	Name   string
	Config *config.Config
}

// Options says what to measure.
type Options struct {
	Cases   []Case
	Columns []Column
	// Request is that of every run, less its Snapshot and Config.
	Request pipeline.Request
	// Tolerance is the most lines between a finding and the defect that it matches.
	Tolerance int
	// Judge, if set, names the agent that must agree to each match.
	Judge *config.Config
	// Jobs is how many cases run at once.
	Jobs int
	// Progress is given a line for each step, perhaps concurrently.
	Progress func(line string)
}

// trial is one column on one case.
type trial struct {
	result *pipeline.Result
	claims []claim
	// problem says why it cannot be scored.
	problem error
	judged  []pipeline.Execution
}

// Run puts every case before every column. An error means that no model was called.
func Run(ctx context.Context, o Options) (report *Report, err error) {
	if o.Judge != nil {
		if o.Judge, err = judgeConfig(*o.Judge); err != nil {
			return nil, err
		}
	}
	judgeScripted, err := o.check(ctx)
	if err != nil {
		return nil, err
	}
	trials := make([][]trial, len(o.Cases))
	for i := range trials {
		trials[i] = make([]trial, len(o.Columns))
	}
	o.each(ctx, trials, o.review)
	// Last, so that no reviewer is at work once the answers are in a prompt.
	if o.Judge != nil && !o.Request.DryRun {
		o.each(ctx, trials, o.judge)
	}
	report = o.score(trials)
	report.Scripted = report.Scripted || judgeScripted
	return report, nil
}

// check finds what is wrong with any case, column or judge before anything is paid for.
func (o Options) check(ctx context.Context) (judgeScripted bool, err error) {
	const maxListed = 20
	var problems []error
	for _, c := range o.Cases {
		snap, err := c.take(ctx, o.Request.StateDir)
		if err == nil {
			err = snap.Close()
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("case %s: %w", c.Name, err))
		}
	}
	if n := len(problems); n > 0 {
		summary := fmt.Errorf("%d of %d cases cannot run, so none was; mend them, or choose others with --case",
			n, len(o.Cases))
		return false, errors.Join(append(problems[:min(n, maxListed)], summary)...)
	}

	request := o.Request
	if request.Snapshot, err = o.Cases[0].take(ctx, request.StateDir); err != nil {
		return false, err
	}
	defer request.Snapshot.Close()
	for _, column := range o.Columns {
		request.Config = column.Config
		review, err := pipeline.Prepare(ctx, request)
		if err != nil {
			return false, fmt.Errorf("%s: %w", column.Name, err)
		}
		review.Close()
	}
	if o.Judge == nil {
		return false, nil
	}
	request.Config = o.Judge
	review, err := pipeline.Prepare(ctx, request)
	if err != nil {
		return false, fmt.Errorf("--judge: %w", err)
	}
	defer review.Close()
	state, err := review.Start(ctx)
	return state.Result.Scripted, err
}

// each gives step every trial that has not failed, with a request that holds its case's snapshot.
func (o Options) each(ctx context.Context, trials [][]trial,
	step func(context.Context, pipeline.Request, Case, Column, *trial) string) {
	var running errgroup.Group
	running.SetLimit(o.Jobs)
	for i, c := range o.Cases {
		running.Go(func() error {
			request := o.Request
			var err error
			if request.Snapshot, err = c.take(ctx, request.StateDir); err == nil {
				defer request.Snapshot.Close()
			}
			for n, column := range o.Columns {
				switch t := &trials[i][n]; {
				case t.problem != nil:
				case ctx.Err() != nil:
					t.problem = errors.New("interrupted")
				case err != nil:
					t.problem = err
				default:
					outcome := step(ctx, request, c, column, t)
					if t.problem != nil {
						outcome = "INCOMPLETE: " + t.problem.Error()
					}
					o.Progress(fmt.Sprintf("[%d/%d] %s, %s: %s", i+1, len(o.Cases), c.Name, column.Name, outcome))
				}
			}
			return nil
		})
	}
	_ = running.Wait()
}

func (o Options) review(ctx context.Context, request pipeline.Request, c Case, column Column, t *trial) string {
	request.Config = column.Config
	if t.result, t.problem = pipeline.Run(ctx, request); t.problem != nil {
		return ""
	}
	if t.result.Status == pipeline.Incomplete {
		e := t.result.Failures[0]
		t.problem = fmt.Errorf("%s failed (%s): %s", e.Label, e.StopReason, e.Error)
	}
	t.claims = claims(t.result, c.Expected, o.Tolerance)
	return string(t.result.Status)
}

func (o Options) judge(ctx context.Context, request pipeline.Request, c Case, _ Column, t *trial) string {
	request.Config = o.Judge
	t.judged, t.problem = judge(ctx, request, c.Expected, t.claims)
	return "judged"
}
