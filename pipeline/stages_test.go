package pipeline_test

import (
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestPathsDecideWhoReviewsWhat(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.config = obj{
		"extends": "none", "stages": []obj{{"kind": "review"}},
		"reviewers": obj{"py": obj{"prompt": "PY-BRIEF", "paths": []string{"*.py"}, "count": 2,
			"model": "mock/other", "thinking": "default"}, "sql": obj{"prompt": "SQL", "paths": []string{"db/**"}}},
		"instructions": []obj{{"paths": []string{"*.py"}, "text": "PY-RULE"},
			{"paths": []string{"*.md"}, "text": "MD-RULE"}},
	}
	result := l.complete()
	l.equal(result.Reviewers, pipeline.Tally{Completed: 2, Total: 2})
	l.equal(result.Executions[0].ResolvedModel.ID, "other")
	l.equal(result.Executions[0].Thinking, "")
	sent := l.seen("review", "py #2")[0]
	l.equal(sent.Files, []string{"pay.py"})
	l.contains(sent.Text, "PY-BRIEF", "PY-RULE")
	l.lacks(sent.Text, "MD-RULE", "Discounts are percentages")
	l.contains(text(result), "sql was not needed", "notes.md: no reviewer's paths cover it")
}

func TestSeveralReviewAndValidateStages(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.config = obj{
		"extends": "none",
		"reviewers": obj{"first": obj{"prompt": "A"}, "second": obj{"prompt": "B"},
			"exempt": obj{"prompt": "C", "validate": false}},
		"stages": []obj{
			{"name": "early", "kind": "review", "reviewers": []string{"first", "exempt"}},
			{"name": "sift", "kind": "validate", "prompt": "SIFT-BRIEF", "threshold": 50, "model": "mock/cheap"},
			{"name": "late", "kind": "review", "reviewers": []string{"second"}, "see_findings": true,
				"prompt": "STAGE-BRIEF"},
			{"name": "final", "kind": "validate", "reviewers": []string{"second"}},
		},
	}
	reviewers := says(map[string][]sdk.Finding{"first": {at(2, "Noise"), at(3, "Real")}, "exempt": {at(4, "Exempt")},
		"second": {at(5, "Late")}})
	asked := map[string][]string{}
	l.script = func(c call) *move {
		if c.Kind != "validate" {
			return reviewers(c)
		}
		return judges(c, func(candidate mockmodel.Candidate) obj {
			asked[c.Label] = append(asked[c.Label], candidate.Title)
			return obj{"confidence": map[string]int{"Noise": 10, "Real": 99, "Late": 85}[candidate.Title]}
		})
	}
	result := l.complete()
	l.equal(titles(result.Findings), []string{"Real", "Exempt", "Late"})
	l.equal(asked, map[string][]string{"sift": {"Noise", "Real"}, "final": {"Late"}})
	l.contains(l.seen("validate", "sift")[0].Text, "SIFT-BRIEF", "at 50 or above")
	l.contains(l.seen("review", "second")[0].Text, "pay.py:3: Real", "STAGE-BRIEF")
	l.lacks(l.seen("review", "second")[0].Text, "Noise")
	l.equal(result.Stages[1].Members[0].Model, "mock/cheap")
}
