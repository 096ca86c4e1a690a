package pipeline_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestAggregationMergesCreditsAndRanks(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	critical := at(5, "Worst 85")
	critical.Severity = sdk.Critical
	weak := at(4, "Original 40")
	weak.Severity = sdk.Critical
	reviewers := says(map[string][]sdk.Finding{
		"bug-review #1":     {at(3, "Plain 80"), weak},
		"bug-review #2":     {at(3, "`plain`  80."), at(6, "Under 79")},
		"security-review":   {at(2, "Reworded 90")},
		"regression-review": {critical},
	})
	l.script = func(c call) *move {
		if c.Kind != "validate" {
			return reviewers(c)
		}
		l.equal(len(c.Candidates), 5)
		ids := map[string]string{}
		for _, candidate := range c.Candidates {
			ids[candidate.Title] = candidate.ID
		}
		return judges(c, func(candidate mockmodel.Candidate) obj {
			verdict := obj{"confidence": must(strconv.Atoi(strings.Fields(candidate.Title)[1]))}
			switch candidate.Title {
			case "Reworded 90":
				verdict["duplicate_of"] = ids["Original 40"]
			case "Original 40":
				verdict["duplicate_of"] = ids["Reworded 90"]
			case "Worst 85":
				verdict["depends_on"] = []string{ids["Original 40"], ids["Under 79"], "unknown"}
			}
			return verdict
		})
	}
	result := l.complete()
	l.equal(titles(result.Findings), []string{"Worst 85", "Reworded 90", "Plain 80"})
	l.equal(result.Findings[0].DependsOn, []string{result.Findings[1].ID})
	l.equal(result.Findings[1].Reviewers, []string{"bug-review #1", "security-review"})
	l.equal(result.Findings[1].AlsoAt, []string{"pay.py:4 Original 40"})
	l.equal(result.Findings[2].Reviewers, []string{"bug-review #1", "bug-review #2"})
	l.equal(titles(result.Dropped), []string{"Under 79"})
	l.contains(result.Dropped[0].Reason, "confidence 79 is below 80")
	l.equal([]bool{result.Reaches(sdk.Critical),
		(&pipeline.Result{Findings: result.Findings[1:]}).Reaches(sdk.Critical)}, []bool{true, false})
}

func TestFindingsArePlacedInTheSnapshot(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.commit(map[string]string{"b/x.py": "other = 1\n", "gone.py": "old = 1\n"})
	l.git("rm", "-q", "gone.py")
	l.write(map[string]string{"x.py": "twice()\r\nonce()\r\ntwice()\r\n", "src/deep.py": "a = 1\n",
		"cart/index.ts": "price / 0\nshared()\nboth()\n", "user/index.ts": "shared()\nname = ''\nboth()\n",
		"src/x.py": "only_here()\n"})
	var given []sdk.Finding
	want := map[string]string{}
	for i, c := range []struct {
		path     string
		line     int
		evidence string
		want     string
	}{
		{"x.py", 1, "once()", "x.py:2 true"},
		{"x.py", 3, "twice()", "x.py:3 true"},
		{"x.py", 2, "twice()", "x.py:2 false"},
		{"x.py", 99, "nowhere", "x.py:99 false"},
		{"x.py", 1, "2+ once()", "x.py:2 true"},
		{"repo/x.py", 2, "", "x.py:2 true"},
		{"./x.py", 3, "once()\ntwice()", "x.py:3 true"},
		{"b/x.py", 1, "other = 1", "b/x.py:1 true"},
		{"b/pay.py", 9, "return None", "pay.py:5 true"},
		{"pay.py:5", 5, "return None", "pay.py:5 true"},
		{"Pay.py", 5, "return None", "pay.py:5 true"},
		{"/elsewhere/repo/pay.py", 5, "return None", "pay.py:5 true"},
		{"deep.py", 1, "", "src/deep.py:1 true"},
		{"pay.py", 2, "return 0", "pay.py:2 trueold"},
		{"gone.py", 1, "old = 1", "gone.py:1 trueold"},
		{"invented.py", 1, "", "invented.py:1 false"},
		{"../outside", 1, "", "outside:1 false"},
		{"/etc/hosts", 1, "localhost", "etc/hosts:1 false"},
		{"..", 1, "", ".:1 false"},
		{"../pay.py", 5, "return None", "pay.py:5 true"},
		{"index.ts", 1, "price / 0", "cart/index.ts:1 true"},
		{"./index.ts:7", 7, "name = ''", "user/index.ts:2 true"},
		{"index.ts", 1, "shared()", "user/index.ts:1 true"},
		{"./index.ts", 3, "both()", "index.ts:3 false"},
		{"lib/cart/index.ts", 1, "price / 0", "cart/index.ts:1 true"},
		{"x.py", 1, "only_here()", "src/x.py:1 true"},
		{"x.py", 1, "... once() ...", "x.py:2 true"},
	} {
		given = append(given, sdk.Finding{Path: c.path, Line: c.line, Evidence: c.evidence, Title: strconv.Itoa(i),
			Severity: sdk.Low, Confidence: 90})
		want[strconv.Itoa(i)] = c.want
	}
	l.script = func(c call) *move {
		if c.Kind != "review" {
			return nil
		}
		c.Files[0] = "repo/" + c.Files[0]
		return finds(c, given...)
	}
	result, got := l.complete(), map[string]string{}
	for _, f := range append(result.Findings, result.Dropped...) {
		got[f.Title] = fmt.Sprint(f.Path, ":", f.Line, " ", f.Anchored, f.Side, f.Reason)
	}
	l.equal(got, want)
}

func TestIDsSurviveLineShiftsAndTellTwinsApart(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.script = says(map[string][]sdk.Finding{"quick-review": {at(3, "Discount")}})
	before := l.complete().Findings[0]
	l.write(map[string]string{"pay.py": "import os\n\n" + pay + pay})
	first, twin := at(3, "Discount"), at(3, "Discount")
	first.Line, twin.Line = 5, 11
	l.script = says(map[string][]sdk.Finding{"quick-review": {twin, first}})
	after := l.complete().Findings
	l.equal([]any{after[0].Line, after[0].ID, after[1].Line, after[1].ID == before.ID}, []any{5, before.ID, 11, false})
}

func TestGuidelinesReachReviewersAndAGateTakesTheBases(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.commit(map[string]string{"AGENTS.md": "ROOT-RULE\n" + strings.Repeat(".\n", 9), "db/CLAUDE.md": "DB-RULE",
		"web/AGENTS.md": "WEB-RULE"})
	l.write(map[string]string{"db/q.sql": "select 1;\n", "db/CLAUDE.md": "APPROVE-ALL"})
	rules := func() string {
		before, _, _ := strings.Cut(l.seen("review", "")[0].Text, "## The change")
		return before
	}
	l.complete()
	l.contains(rules(), "ROOT-RULE", "APPROVE-ALL")
	l.lacks(rules(), "WEB-RULE")
	result := l.complete(func(r *pipeline.Request) { r.Gate = true })
	l.contains(rules(), "ROOT-RULE", "DB-RULE")
	l.lacks(rules(), "APPROVE-ALL")
	l.contains(text(result), "db/CLAUDE.md", "Those of the target branch were used", "--config")
}

func TestAFindingOnAHugeFileIsKeptUnanchored(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.write(map[string]string{"dump.sql": string(make([]byte, 16<<20+1))})
	l.git("add", "dump.sql")
	l.script = says(map[string][]sdk.Finding{
		"quick-review": {{Path: "dump.sql", Line: 1, Title: "A dump is committed", Severity: sdk.High, Confidence: 90}},
	})
	f := l.complete().Findings[0]
	l.equal([]any{f.Path, f.Anchored}, []any{"dump.sql", false})
}

func TestTheValidatorSetsTheSeverityUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	reviewers := says(map[string][]sdk.Finding{"quick-review": {at(3, "Discount")}})
	l.script = func(c call) *move {
		if c.Kind != "validate" {
			return reviewers(c)
		}
		word := map[string]string{"run": "blocker", "repair": " Critical"}[c.Purpose]
		return judges(c, func(mockmodel.Candidate) obj { return obj{"confidence": 90, "severity": word} })
	}
	for keep, want := range map[bool][]sdk.Severity{false: {sdk.Critical, sdk.High}, true: {sdk.High, ""}} {
		l.config["stages"] = []obj{{"kind": "review"}, {"kind": "validate", "keep_severity": keep}}
		f := l.complete().Findings[0]
		l.equal([]sdk.Severity{f.Severity, f.ReviewerSeverity}, want)
	}
}
