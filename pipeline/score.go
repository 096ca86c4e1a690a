package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/config"
)

// Score asks the config's first validate stage for its confidence in findings that come from
// elsewhere, and returns that by id. It saves its calls but no run. The executions are returned
// with an error too, since they were paid for.
func Score(ctx context.Context, request Request, findings []Finding) (map[string]int, []Execution, error) {
	r, err := Prepare(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	state, err := r.Start(ctx)
	if err != nil {
		return nil, nil, err
	}
	if state.next = slices.IndexFunc(r.stages, func(s stage) bool { return s.Kind == config.Validate }); state.next < 0 {
		return nil, nil, errors.New("the config has no validate stage to score findings with")
	}
	state.candidates, state.Result.Status = findings, Planned
	confidence := map[string]int{}
	var executions []Execution
	for _, unit := range r.Plan(state) {
		result := r.runUnit(ctx, unit, r.ledger, nil)
		if executions = append(executions, result.Executions...); result.Failure != nil {
			return nil, executions, fmt.Errorf("%s failed (%s): %s", unit.Label, result.Failure.StopReason, result.Failure.Error)
		}
		for _, v := range result.verdicts {
			confidence[v.ID] = v.Confidence
		}
	}
	return confidence, executions, nil
}
