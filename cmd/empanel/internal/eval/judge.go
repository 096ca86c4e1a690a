package eval

import (
	"context"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline"
)

const judgeThreshold = 80

// judge takes from each claim the defects that only share its place.
func judge(ctx context.Context, request pipeline.Request, known []Defect, claims []claim) (pipeline.Judgement, error) {
	id := func(claim, defect int) string { return fmt.Sprintf("f%d-d%d", claim+1, defect+1) }
	var pairs []pipeline.Finding
	for i, c := range claims {
		for _, d := range c.defects {
			pair := c.Finding.Finding
			pair.Body = fmt.Sprintf("Reported: %q\nKnown: %q", c.Body, known[d].Title)
			pairs = append(pairs, pipeline.Finding{ID: id(i, d), Finding: pair})
		}
	}
	brief, _ := configs.FS.ReadFile("prompts/judge.md") // It is embedded.
	judgement, err := pipeline.Judge(ctx, request, string(brief), judgeThreshold, pairs)
	for i := 0; i < len(claims) && err == nil; i++ {
		refused := func(d int) bool { return judgement.Confidence[id(i, d)] < judgeThreshold }
		claims[i].defects = slices.DeleteFunc(claims[i].defects, refused)
	}
	return judgement, err
}
