package pipeline_test

import (
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestAFindingThatQuotesMarksOrACellIsPlacedWithNoSuggestion(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.write(map[string]string{
		"a\u202e.py": "x = 1\nif ad\u200bmin == '\xe9':\n",
		"b.ipynb": `{"cells": [{"cell_type": "code", "outputs": ["PICTURE rate = \"10\""], "source": [
			"rate = \"10\"\n",
			"show(\"rate\")"]}]}`,
	})
	found := func(path, title, quote, suggestion string) sdk.Finding {
		return sdk.Finding{
			Path: path, Line: 9, Title: title, Evidence: quote, Suggestion: suggestion,
			Severity: sdk.High, Confidence: 90,
		}
	}
	const spelt = "if ad⟦U+200B⟧min == '⟦0xE9⟧':"
	l.script = says(map[string][]sdk.Finding{"quick-review": {
		found("a⟦U+202E⟧.py", "Hidden", spelt, "if admin == '⟦0xE9⟧':"),
		found("b.ipynb", "Cell", `rate = "10"`, "rate = 1"), found("b.ipynb", "JSON", `"show(\"rate\")"`, "pass"),
	}})
	got := map[string][]any{}
	for _, f := range l.complete().Findings {
		got[f.Title] = []any{f.Path, f.Line, f.Anchored, f.Suggestion}
	}
	l.equal(got, map[string][]any{
		"Hidden": {"a\u202e.py", 2, true, ""}, "Cell": {"b.ipynb", 2, true, ""}, "JSON": {"b.ipynb", 3, true, ""},
	})
	for _, kind := range []string{"review", "validate"} {
		sent := l.seen(kind, "")[0].Text
		l.contains(sent, "### a⟦U+202E⟧.py (added)", "2+ "+spelt, "What does not print is spelt out", `2+ rate = "10"`)
		l.lacks(sent, "\u202e", "\u200b", "PICTURE")
	}
}
