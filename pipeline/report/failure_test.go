package report

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func TestAFailureComesWithItsOwnAdvice(t *testing.T) {
	for want, e := range map[string]pipeline.Execution{
		"`context_window`": {Executor: "api", StopReason: sdk.StopError, Permanent: true,
			Error: "request (36017 tokens) exceeds the available context size (8192 tokens)"},
		"Mend the cause":     {Executor: "api", StopReason: sdk.StopError, Permanent: true, Error: "HTTP 401"},
		"`timeout`":          {Executor: "api", StopReason: sdk.StopTimeout},
		"ran out of room":    {Executor: "api", StopReason: sdk.StopLength},
		"`model_aliases`":    {Executor: "api", StopReason: pipeline.StopModelMismatch},
		"`budget`":           {Executor: "api", StopReason: pipeline.StopBudget},
		"use a stronger one": {Executor: "api", StopReason: pipeline.StopInvalidOutput},
		"`enabled: false`":   {StopReason: sdk.StopError},
	} {
		_, got, _ := strings.Cut(Failures(&pipeline.Result{Failures: []pipeline.Execution{e}}), "What to do next:")
		if !strings.Contains(got, want) {
			t.Errorf("no %s for %+v:%s", want, e, got)
		}
	}
}

func TestNoFormatPrintsABlankCause(t *testing.T) {
	for _, blank := range []string{"", " \r\n\t\u00a0"} {
		r := sample(pipeline.Incomplete)
		r.Failures[0].Error = blank
		r.Executions = append(r.Executions, r.Failures[0])
		for _, format := range Formats() {
			// The page has the cause in its list, its block and its timeline.
			want := max(map[string]int{"html": 3, "json": 2}[format], 1)
			if got := render(t, r, format); strings.Count(got, "no cause was given") != want {
				t.Errorf("%s does not give a cause %d times for %q:\n%s", format, want, blank, got)
			}
		}
		if got := Failures(r); !strings.Contains(got, "\n- error: no cause was given\n") {
			t.Errorf("the block has no cause for %q:\n%s", blank, got)
		}
		if r.Failures[0].Error != blank || r.Executions[1].Error != blank {
			t.Error("writing a report changed the result")
		}
	}
}

func TestAReviewerThatFailsOnSeveralShardsGetsOneBlock(t *testing.T) {
	r := sample(pipeline.Incomplete)
	failure := func(label string, shard int, reason sdk.StopReason, text string) pipeline.Execution {
		e := r.Failures[0]
		e.Label, e.Shard, e.StopReason, e.Error = label, shard, reason, text
		return e
	}
	later := failure("a", 0, sdk.StopError, "in another stage")
	later.Stage = "second look"
	r.Failures = []pipeline.Execution{
		failure("a", 1, sdk.StopAborted, "interrupted"), failure("b", 1, sdk.StopAborted, "interrupted"),
		failure("a", 2, sdk.StopError, "terminated"), failure("b", 0, sdk.StopAborted, "no result"),
		failure("a", 3, sdk.StopTimeout, "too\nslow"), failure("a", 4, sdk.StopError, "terminated"), later,
	}
	block := func(stage, label, reason, text string) string {
		return "Review incomplete during " + stage + "\n- reviewer: " + label +
			"\n- model: mock/rev-pro\n- thinking: max\n- attempt: 2\n- stop reason: " + reason +
			"\n- Pi retry attempts: 3\n- error: " + text +
			"\n- reviewers completed: 1/2\n- failed reviewer output excluded from review results\n\n"
	}
	want := block("independent review", "a", "error", "terminated") +
		block("independent review", "b", "aborted", "interrupted") +
		block("second look", "a", "error", "in another stage") + `All failures of a during independent review:
- part 1 (aborted): interrupted
- part 2, part 4 (error): terminated
- part 3 (timeout): too slow

All failures of b during independent review:
- part 1 (aborted): interrupted
- a call (aborted): no result

What to do next:
- If it needs longer`
	if got := Failures(r); !strings.HasPrefix(got, want) {
		t.Errorf("got:\n%s\nwant it to start:\n%s", got, want)
	}
	if got := render(t, r, "quickfix"); !strings.HasSuffix(got, ": terminated\n") {
		t.Errorf("quickfix must give the first cause that is no abort:\n%s", got)
	}
	noBlocks := func(format string) bool { return format == "json" || format == "quickfix" }
	for _, format := range slices.DeleteFunc(Formats(), noBlocks) {
		got := render(t, r, format)
		if strings.Count(got, "Review incomplete during") != 3 || !strings.Contains(got, "too slow") {
			t.Errorf("%s must have three blocks, and the cause that none of them shows:\n%s", format, got)
		}
	}
	var saved pipeline.Result
	if err := json.Unmarshal([]byte(render(t, r, "json")), &saved); err != nil || len(saved.Failures) != 7 {
		t.Errorf("the JSON has %d failures, want one for each of 7 units: %v", len(saved.Failures), err)
	}
}
