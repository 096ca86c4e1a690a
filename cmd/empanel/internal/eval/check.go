package eval

import (
	"context"
	"errors"
	"fmt"

	"github.com/empanel-dev/empanel/pipeline"
)

// check finds what is wrong with any case, column or judge before anything is paid for.
func (o Options) check(ctx context.Context) (judgeScripted bool, err error) {
	const maxListed = 20
	var problems []error
	for _, c := range o.Cases {
		snap, err := c.take(ctx, o.Request.StateDir)
		if err == nil {
			err = snap.Close()
		}
		if err != nil && c.origin != "" {
			problems = append(problems, fmt.Errorf("%s: case %s: %w", c.origin, c.Name, err))
		} else if err != nil {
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
	judgement, err := judge(ctx, request, nil, nil)
	if err != nil && o.standIn != "" {
		return false, fmt.Errorf("a defect in words needs a judge, and the agent of %s cannot serve; "+
			"pass --judge or --judge-executor: %w", o.standIn, err)
	} else if err != nil {
		return false, fmt.Errorf("--judge: %w", err)
	}
	return judgement.Scripted, nil
}
