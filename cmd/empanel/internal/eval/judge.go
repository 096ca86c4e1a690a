package eval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

const judgeThreshold = 80

// pair is all that the judge learns of a finding and a defect.
type pair struct {
	Place
	title, quote, body string
}

// pairOf leaves out the reviewer, the rank, the severity and what validation said.
func pairOf(c claim, known Defect) pair {
	body := fmt.Sprintf("Reported: %q\nKnown: %q", c.Body, known.Title)
	if known.Path != "" {
		body += fmt.Sprintf("\nKnown place: %q, line %d", known.Path, known.Line)
	}
	return pair{Place{Path: c.Path, Line: c.Line, Side: c.Side}, c.Title, c.Evidence, body}
}

// pool gathers the pairs of all pipelines in an order that follows from their text alone, so that the
// judge cannot tell whose a finding is.
func pool(known []Defect, claims []*claim) (candidates []pipeline.Finding, ids map[pair]string) {
	var pairs []pair
	for _, c := range claims {
		for _, d := range c.defects {
			pairs = append(pairs, pairOf(*c, known[d]))
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), a.Line-b.Line, strings.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
	ids = map[pair]string{}
	for i, p := range slices.Compact(pairs) {
		ids[p] = fmt.Sprint("p", i+1)
		candidates = append(candidates, pipeline.Finding{ID: ids[p], Finding: sdk.Finding{
			Path: p.Path, Line: p.Line, Side: p.Side, Severity: sdk.Medium,
			Title: p.title, Evidence: p.quote, Body: p.body,
		}})
	}
	return candidates, ids
}

// judge takes from each claim the defects that it does not describe.
func judge(ctx context.Context, request pipeline.Request, known []Defect, claims []*claim) (pipeline.Judgement, error) {
	candidates, ids := pool(known, claims)
	brief, _ := configs.FS.ReadFile("prompts/judge.md") // It is embedded.
	judgement, err := pipeline.Judge(ctx, request, string(brief), judgeThreshold, candidates)
	if err != nil {
		return judgement, err
	}
	for _, c := range claims {
		refused := func(d int) bool { return judgement.Confidence[ids[pairOf(*c, known[d])]] < judgeThreshold }
		c.defects = slices.DeleteFunc(c.defects, refused)
	}
	return judgement, nil
}

// judge marks the findings of all columns on one case together.
func (o Options) judge(ctx context.Context, i int, trials []trial) []pipeline.Execution {
	c := o.Cases[i]
	var claims []*claim
	var waiting []*trial
	for n := range trials {
		t, before := &trials[n], len(claims)
		for k := range t.claims {
			if t.problem == nil && len(t.claims[k].defects) > 0 {
				claims = append(claims, &t.claims[k])
			}
		}
		if len(claims) > before {
			waiting = append(waiting, t)
		}
	}
	if len(claims) == 0 || o.standIn != "" && c.kind != escaped {
		return nil
	}
	var judgement pipeline.Judgement
	request, err := o.request(ctx, c)
	if err == nil {
		defer request.Snapshot.Close()
		request.Config = o.Judge
		judgement, err = judge(ctx, request, c.Expected, claims)
	}
	for _, t := range waiting {
		t.problem = err
	}
	o.progress(i, "judge", "complete", err)
	return judgement.Executions
}
