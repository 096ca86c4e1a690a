package report

import (
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// reading gives each report that people read, without its markup and line breaks.
func reading(t *testing.T, r *pipeline.Result) map[string]string {
	t.Helper()
	var dropped strings.Builder
	if err := Dropped(&dropped, r, false); err != nil {
		t.Fatal(err)
	}
	reports := map[string]string{
		"text": render(t, r, "text") + dropped.String(), "markdown": render(t, r, "markdown"),
		"html": html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(render(t, r, "html"), "")),
	}
	for format, text := range reports {
		reports[format] = strings.Join(strings.Fields(text), " ")
	}
	return reports
}

func TestADroppedFindingSaysWhatSetItAsideAndWhy(t *testing.T) {
	for want, f := range map[string]pipeline.Finding{
		"Checked and rejected (confidence 0 is below 80): The caller checks it.": {
			Validated: true, Reason: "confidence 0 is below 80: The caller checks it."},
		"Dropped unchecked (its reviewer's confidence 30 is below 80)": {Reason: "confidence 30 is below 80"},
		"Dismissed by the team: Only tests call it": {
			Validated: true, Dismissed: true, Reason: "dismissed: Only tests call it"},
		"Filtered by owners: Not ours": {Validated: true, FilteredBy: "owners", Reason: "filtered by owners: Not ours"},
		"confidence 60 is below 80": {
			Validated: true, Unconfirmed: true, Reason: "confidence 60 is below 80: Unclear"},
	} {
		r := sample(pipeline.Complete)
		r.Findings, r.Dropped = nil, []pipeline.Finding{f}
		for format, text := range reading(t, r) {
			if !strings.Contains(text, want) || strings.Contains(text, "validated") {
				t.Errorf("the %s report lacks %q, or calls the finding validated:\n%.1500s", format, want, text)
			}
		}
	}
}

func TestAFindingThatOnlyItsProofKeptIsNotCalledValidated(t *testing.T) {
	f := sample(pipeline.Complete).Findings[0]
	f.Confidence, f.Proof = 0, &pipeline.Proof{State: pipeline.Reproduced}
	inOrder(t, credit(f, ""), "; stands on its proof, though the validator gave it 0; id")
}

func TestAMergedFindingNamesEachOtherPlaceOnce(t *testing.T) {
	r := sample(pipeline.Complete)
	r.Findings[0].AlsoAt = []string{"b.py:10 Wrong", "b.py:10 Wrong too", "b.py:9 Wrong", "pay.py:3 Its own line"}
	for format, text := range reading(t, r) {
		inOrder(t, text, "Also at", "b.py:9", "b.py:10")
		_, others, _ := strings.Cut(text, "Also at")
		others, _, _ = strings.Cut(others, "Found by")
		if strings.Count(others, ".py:") != 2 || strings.Contains(others, "Also at") {
			t.Errorf("%s: also at %s", format, others)
		}
	}
}

func TestAFindingWithNoLineShowsItsQuote(t *testing.T) {
	for _, text := range reading(t, scattered()) {
		inOrder(t, text, "pay.py:2 (line not confirmed)", "nowhere()")
	}
}

func TestABodyDoesNotRepeatItsTitle(t *testing.T) {
	const title = "os is imported but unused"
	times := func(body, format, text string) int {
		r := sample(pipeline.Complete)
		r.Findings[0].Title, r.Findings[0].Body = title, body
		return strings.Count(render(t, r, format), text)
	}
	for _, format := range []string{"text", "markdown", "html", "sarif", "rdjson", "codequality"} {
		asTitle, withRule := times("Other words.", format, title), title+"\n\nRule: F401"
		if times(title, format, title) != asTitle || times(withRule, format, title) != asTitle {
			t.Errorf("%s repeats the title", format)
		}
		if times(withRule, format, "Rule: F401") != 1 || times(title+" here", format, title+" here") != 1 {
			t.Errorf("%s loses a part of the body", format)
		}
	}
}

func TestUsageThatWasNotReportedIsNotCalledZero(t *testing.T) {
	silent := pipeline.Execution{Prompted: true, OK: true, ModelCheck: "unreported"}
	counted := pipeline.Execution{Prompted: true, OK: true, Usage: sdk.Usage{Input: 5}}
	for want, calls := range map[string][]pipeline.Execution{
		"an unknown number of tokens": {silent},
		"at least 5 tokens":           {silent, counted},
		"5 tokens":                    {counted, {Prompted: true}},
		"0 tokens":                    {{OK: true}, {Prompted: true, OK: true, Cached: true}},
	} {
		if got := SpentBy(calls...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	r := sample(pipeline.Complete)
	r.Usage, r.Stages[0].Members[0].Usage, r.Executions = sdk.Usage{}, sdk.Usage{}, []pipeline.Execution{silent}
	for format, text := range reading(t, r) {
		if !strings.Contains(text, "1 call, an unknown number of tokens") || strings.Contains(text, "0 tokens") {
			t.Errorf("%s:\n%.1500s", format, text)
		}
	}
}
