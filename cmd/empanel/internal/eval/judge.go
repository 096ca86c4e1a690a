package eval

import (
	"context"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

const judgeThreshold = 80

// judgeConfig leaves cfg one stage, a validation with the judge's brief. So the judge gets the
// host's model check, recovery, repair and saved calls.
func judgeConfig(cfg config.Config) (*config.Config, error) {
	brief, err := configs.FS.ReadFile("prompts/judge.md")
	cfg.Stages = []config.Stage{{Name: "judge", Kind: config.Validate, Prompt: string(brief), Threshold: new(judgeThreshold)}}
	return &cfg, err
}

// judge takes from each claim the defects that only share its place. It returns its executions
// whether or not it finished.
func judge(ctx context.Context, request pipeline.Request, expected []Defect, claims []claim) (executions []pipeline.Execution, err error) {
	id := func(claim, defect int) string { return fmt.Sprintf("f%d-d%d", claim+1, defect+1) }
	var pairs []pipeline.Finding
	for i, c := range claims {
		for _, d := range c.defects {
			pair := sdk.Finding{Path: c.Path, Line: c.Line, Side: c.Side, Severity: c.Severity, Title: c.Title, Evidence: c.Evidence}
			pair.Body = fmt.Sprintf("Reported: %q\nKnown: %q", c.Body, expected[d].Title)
			pairs = append(pairs, pipeline.Finding{ID: id(i, d), Finding: pair})
		}
	}
	if len(pairs) == 0 {
		return nil, nil
	}
	confidence, executions, err := pipeline.Score(ctx, request, pairs)
	if err != nil {
		return executions, err
	}
	for i := range claims {
		claims[i].defects = slices.DeleteFunc(claims[i].defects, func(d int) bool { return confidence[id(i, d)] < judgeThreshold })
	}
	return executions, nil
}
