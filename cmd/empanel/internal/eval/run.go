package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
)

// Column is a pipeline under test.
type Column struct {
	Name   string
	Config *config.Config
	// Preset is the name that --pipeline gave, in lower case.
	Preset string
	// Baseline names the column to compare with, if any. A baseline names itself.
	Baseline string
}

// Options says what to measure.
type Options struct {
	Cases   []Case
	Columns []Column
	// Request is that of every run, less its Snapshot and Config.
	Request pipeline.Request
	// Tolerance is the most lines between a finding and the defect that it matches.
	Tolerance int
	// Judge, if set, names the agent that must agree to each match. Without one, a column's
	// agent judges the defects that are given in words.
	Judge *config.Config
	// Jobs is how many cases run at once.
	Jobs int
	// Progress is given a line for each step, perhaps concurrently.
	Progress func(line string)

	// standIn names the column whose agent is the Judge, if the user named none.
	standIn string
}

// trial is one column on one case.
type trial struct {
	result *pipeline.Result
	claims []claim
	// problem says why it cannot be scored.
	problem error
}

// Run puts every case before every column. An error means that no model was called.
func Run(ctx context.Context, o Options) (report *Report, err error) {
	if o.Judge == nil && slices.ContainsFunc(o.Cases, func(c Case) bool { return c.kind == escaped }) {
		o.standIn, o.Judge = standIn(o.Columns)
	}
	judgeScripted, err := o.check(ctx)
	if err != nil {
		return nil, err
	}
	trials := make([][]trial, len(o.Cases))
	for i := range trials {
		trials[i] = make([]trial, len(o.Columns))
	}
	o.each(func(i int) { o.review(ctx, i, trials[i]) })
	// Last, so that no reviewer is at work once the answers are in a prompt.
	judged := make([][]pipeline.Execution, len(o.Cases))
	if o.Judge != nil && !o.Request.DryRun {
		o.each(func(i int) { judged[i] = o.judge(ctx, i, trials[i]) })
	}
	report = o.score(trials, slices.Concat(judged...))
	report.Scripted = report.Scripted || judgeScripted
	return report, nil
}

// each gives step the index of every case.
func (o Options) each(step func(i int)) {
	var running errgroup.Group
	running.SetLimit(o.Jobs)
	for i := range o.Cases {
		running.Go(func() error {
			step(i)
			return nil
		})
	}
	_ = running.Wait()
}

var errInterrupted = errors.New("interrupted")

// request returns one with the case's snapshot, which the caller must close.
func (o Options) request(ctx context.Context, c Case) (request pipeline.Request, err error) {
	request = o.Request
	if request.Snapshot, err = c.take(ctx, request.StateDir); err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	return request, err
}

func (o Options) progress(i int, who, outcome string, problem error) {
	if errors.Is(problem, errInterrupted) {
		return
	} else if problem != nil {
		outcome = "INCOMPLETE: " + problem.Error()
	}
	o.Progress(fmt.Sprintf("[%d/%d] %s, %s: %s", i+1, len(o.Cases), o.Cases[i].Name, who, outcome))
}

// review puts one case before every column.
func (o Options) review(ctx context.Context, i int, trials []trial) {
	request, err := o.request(ctx, o.Cases[i])
	if err == nil {
		defer request.Snapshot.Close()
	}
	for n, column := range o.Columns {
		t, outcome := &trials[n], ""
		if t.problem = err; ctx.Err() != nil {
			t.problem = errInterrupted
		} else if err == nil {
			request.Config = column.Config
			outcome = t.run(ctx, request, o.Cases[i], o.Tolerance)
		}
		o.progress(i, column.Name, outcome, t.problem)
	}
}

func (t *trial) run(ctx context.Context, request pipeline.Request, c Case, tolerance int) (outcome string) {
	if t.result, t.problem = pipeline.Run(ctx, request); t.problem != nil {
		return ""
	}
	if t.result.Status == pipeline.Incomplete {
		e := t.result.Failures[0]
		t.problem = fmt.Errorf("%s failed (%s): %s", e.Label, e.StopReason, e.Error)
	}
	if t.claims = claims(t.result, c.Expected, tolerance); c.kind == escaped {
		anywhere(t.claims)
	}
	return string(t.result.Status)
}
