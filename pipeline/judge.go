package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
)

// Judgement is an agent's opinion of some findings.
type Judgement struct {
	// Confidence is by the findings' ids. It is nil if a call failed.
	Confidence map[string]int
	// Executions are there after a failure too, since they were paid for.
	Executions []Execution
	// Scripted says that the answers come from a script and not from a model.
	Scripted bool
}

// Judge asks the config's agent to score each finding by the brief, and tells it which score passes.
// The agent has tools for the snapshot, and is shown no diff. Judge saves its calls but no run.
// With no findings, it only checks that the agent can work.
func Judge(ctx context.Context, request Request, brief string, pass int, findings []Finding) (Judgement, error) {
	return judge(ctx, request, config.Stage{Name: "judge", Prompt: brief, Threshold: &pass}, findings, false)
}

// Score asks the config's first validate stage for its confidence in findings that come from
// elsewhere, and returns that by id. It saves its calls but no run. The executions are returned
// with an error too, since they were paid for.
func Score(ctx context.Context, request Request, findings []Finding) (map[string]int, []Execution, error) {
	for _, s := range cmp.Or(request.Config, &config.Config{}).Stages {
		if stage.Named(s.Kind).Gives == stage.Scores {
			j, err := judge(ctx, request, s, findings, true)
			return j.Confidence, j.Executions, err
		}
	}
	return nil, nil, errors.New("the config has no validate stage to score findings with")
}

func judge(ctx context.Context, r Request, s config.Stage, findings []Finding, diff bool) (j Judgement, err error) {
	c, err := r.caller(ctx, s)
	if err != nil {
		return j, err
	}
	defer c.Host.Close()
	if j.Scripted = c.Agent.Program.Capabilities.Scripted; len(findings) == 0 {
		return j, nil
	}
	shown, err := r.readChange(ctx)
	if err != nil {
		return j, err
	}
	for i := 0; i < len(shown.Files) && !diff; i++ {
		shown.Files[i].Skip = "not shown"
	}
	capacity, _ := r.probe(ctx, c, len(s.Prompt))
	confidence := map[string]int{}
	for _, batch := range stage.Batches(shown, twin.Of[[]finding.Finding](findings), capacity) {
		material := shown.Material(batch.Pieces, change.Margin(capacity))
		verdicts := stage.Score(ctx, c, batch, material, s.Prompt, *cmp.Or(s.Threshold, new(stage.DefaultThreshold)))
		if j.Executions = twin.Of[[]Execution](c.Executions); c.Failure != nil {
			return j, failure(c)
		}
		for _, v := range verdicts {
			confidence[v.ID] = v.Confidence
		}
	}
	j.Confidence = confidence
	return j, nil
}
