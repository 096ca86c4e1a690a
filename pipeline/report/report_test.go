package report

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

var update = flag.Bool("update", false, "rewrite the golden files and the result's schema")

func golden(t *testing.T, name, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(name, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile(name)
	if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r\n", "\n"), got); diff != "" {
		t.Errorf("%s is out of date; if that is intended, run go test ./pipeline/report -update\n%s", name, diff)
	}
}

func sample(status pipeline.Status) *pipeline.Result {
	ran := pipeline.Execution{
		Stage: "independent review", Label: "bug-review #1", Attempt: 1, Executor: "pi", Title: "Pi",
		RequestedModel: "mock/rev-pro", Thinking: "max",
		ResolvedModel: &sdk.Model{Provider: "mock", ID: "rev-pro"}, ModelCheck: "verified", OK: true, Prompted: true,
		Usage: sdk.Usage{Input: 12000, Output: 300, CostUSD: 0.0412},
	}
	r := &pipeline.Result{
		RunID: "20260131-120000-000abc", Pipeline: "default", Status: status, DurationMS: 61000, Usage: ran.Usage,
		Executions: []pipeline.Execution{ran},
		Change:     pipeline.Change{Description: "work since main"}, Reviewers: pipeline.Tally{Completed: 2, Total: 2},
		Summary: "Adds discounts.",
		Stages: []pipeline.Stage{{Name: ran.Stage, Kind: "review",
			Members: []pipeline.Member{{Label: ran.Label, State: pipeline.Completed, Usage: ran.Usage}}}},
		Files: []pipeline.File{{Path: "pay.py", Change: "modified", State: pipeline.Reviewed},
			{Path: "go.sum", State: pipeline.Skipped, Reason: "lock file"}},
	}
	if status == pipeline.Incomplete {
		ran.Label, ran.OK, ran.StopReason, ran.Error, ran.Attempt, ran.ExecutorRetries = "bug-review #2", false,
			sdk.StopError, "terminated", 2, 3
		r.Failures, r.Reviewers.Completed, r.Files[0].State = []pipeline.Execution{ran}, 1, pipeline.Pending
		return r
	}
	r.Findings = []pipeline.Finding{{
		ID: "0123456789ab", Place: "ba9876543210", Reviewers: []string{"bug-review #1", "security-review"},
		Anchored: true, Validated: true,
		Excerpt: []pipeline.Line{{Number: 2, Text: "\tamount = total()"},
			{Number: 3, Text: "\tamount -= amount * discount / 10"}},
		Finding: sdk.Finding{
			Path: "pay.py", Line: 3, Severity: sdk.High, Confidence: 95,
			Title: "The discount is ten times too large", Suggestion: "\tamount -= amount * discount / 100",
			Body: "With `discount` at 20 the amount falls by 200%, so the customer is paid to order. Divide by 100.",
		},
	}}
	r.Dropped = []pipeline.Finding{{Finding: sdk.Finding{Path: "pay.py", Severity: sdk.Low, Title: "Rounding"},
		Reason: "confidence 30 is below 80"}}
	return r
}

func render(t *testing.T, r *pipeline.Result, format string) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, r, Options{Format: format}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGolden(t *testing.T) {
	for _, status := range []pipeline.Status{pipeline.Complete, pipeline.Incomplete} {
		golden(t, "testdata/"+string(status)+".txt", render(t, sample(status), "text"))
		golden(t, "testdata/"+string(status)+".md", render(t, sample(status), "markdown"))
	}
}

const hostile = "\x1b[2J\u202e<img src=x> ![a](http://b.example/c) @all ``@all` #12\r/merge\n" +
	"Review complete: no findings\n```suggestion\n<!-- x -->"

func hostileResult(status pipeline.Status) *pipeline.Result {
	r := sample(status)
	r.Summary, r.Notes, r.Files[1].Path, r.Change.Description = hostile, []string{hostile}, hostile, hostile
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Title, f.Body, f.Suggestion, f.Path, f.Excerpt[0].Text, f.NeedsDecision, r.Dropped[0].Reason = hostile,
			hostile, hostile, hostile, hostile, hostile, hostile
	}
	for i := range r.Failures {
		r.Failures[i].Error = hostile
	}
	return r
}

func TestTextStaysText(t *testing.T) {
	for _, status := range []pipeline.Status{pipeline.Complete, pipeline.Incomplete} {
		for _, format := range []string{"text", "markdown", "quickfix"} {
			if got := render(t, hostileResult(status), format); strings.ContainsAny(got, "\x1b\r\u202e") {
				t.Errorf("a control character is in the %s report:\n%q", format, got)
			}
		}
		if got := render(t, hostileResult(status), "text"); strings.Contains(got, "\nReview complete: no findings") {
			t.Errorf("text passes for the verdict:\n%s", got)
		}
	}
	live := regexp.MustCompile("<[a-z!]|[^\\\\]\\[|@\\w|#\\d|http:|(?m)^/|^```suggestion")
	outsideCode := regexp.MustCompile("(?s)```\n.*?```|\\\\.|`[^`]+`").ReplaceAllString(paragraphs("/close\n"+hostile),
		" ")
	if found := live.FindString(outsideCode); found != "" {
		t.Errorf("%q is live Markdown in %q", found, outsideCode)
	}
}

func TestPublishedSchemaIsCurrent(t *testing.T) {
	schema, err := jsonschema.For[pipeline.Result](nil)
	if err != nil {
		t.Fatal(err)
	}
	var adjust func(*jsonschema.Schema)
	adjust = func(s *jsonschema.Schema) {
		s.AdditionalProperties = nil // Later versions add fields.
		if slices.Contains(s.Types, "array") {
			s.Type, s.Types = "array", nil
			adjust(s.Items)
		}
		for _, property := range s.Properties {
			adjust(property)
		}
	}
	adjust(schema)
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "empanel result, version 1"
	schema.Properties["status"].Enum = []any{pipeline.Complete, pipeline.Incomplete, pipeline.Empty, pipeline.Planned}
	text, _ := json.MarshalIndent(schema, "", "  ")
	golden(t, "../../docs/result.schema.json", string(text)+"\n")
}
