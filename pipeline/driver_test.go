package pipeline_test

import (
	"encoding/json"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func throughJSON[T any](value T) (sent T) {
	must(0, json.Unmarshal(must(json.Marshal(value)), &sent))
	return sent
}

// elsewhere drives a run as a cluster would: units go as JSON to a review with another state folder.
func (l *lab) elsewhere() *pipeline.Result {
	l.state = l.TempDir()
	here := must(pipeline.Prepare(l.Context(), l.request()))
	defer here.Close()
	l.state = l.TempDir()
	there := must(pipeline.Prepare(l.Context(), l.request()))
	defer there.Close()
	state := must(here.Start(l.Context()))
	for !state.Done() {
		units := throughJSON(here.Plan(state))
		var results []pipeline.UnitResult
		for _, unit := range units {
			results = append(results, there.RunUnit(l.Context(), unit))
		}
		state = throughJSON(here.Merge(state, throughJSON(results)))
	}
	return here.Finish(state)
}

func TestUnitsArePlainValuesAndKeepToTheirShareOfTheBudget(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.config["reviewers"] = obj{"quick-review": obj{"count": 2}}
	reviewers := says(map[string][]sdk.Finding{"quick-review #2": {at(3, "Discount")}})
	l.script = reviewers
	want := l.complete().Findings
	l.equal([]any{l.elsewhere().Findings, len(want)}, []any{want, 1})

	l.config["budget"] = obj{"max_tokens": 10000}
	l.script = func(c call) *move {
		return map[string]*move{"quick-review #1": {Do: "spend", Usage: sdk.Usage{Input: 5001}}}[c.Label]
	}
	l.equal(l.failure(l.elsewhere()).StopReason, pipeline.StopBudget)
}

func TestAResultThatTheDriverLostIsNoSuccess(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	review := must(pipeline.Prepare(l.Context(), l.request()))
	defer review.Close()
	state := must(review.Start(l.Context()))
	state = review.Merge(state, []pipeline.UnitResult{review.RunUnit(l.Context(), review.Plan(state)[0])})
	for _, results := range [][]pipeline.UnitResult{nil, {{}}} {
		after := review.Merge(state, results)
		l.equal(review.Plan(after), []pipeline.Unit{})
		failure := l.failure(review.Finish(review.Merge(after, nil)))
		l.equal([]string{failure.Label, failure.Error},
			[]string{"quick-review", "the driver gave no result for this unit"})
	}
}
