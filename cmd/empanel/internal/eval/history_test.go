package eval

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

const commit = `"repository": "acme/shop", "base": "a", "head": "b"`

func TestLines(t *testing.T) {
	dir, clones := t.TempDir(), t.TempDir()
	write(t, filepath.Join(dir, "all.jsonl"), "\uFEFF{"+commit+`, "new": [1]}`+"\r\n\r\n"+
		`{"version": 1, "id": "x", "repository": "../shop", "base": "a", "head": "b", "defect": " Wrong ", `+
		`"path": "p", "line": null, "needs": "diff", "link": "revert"}`)
	cases, err := Load([]string{dir}, clones, nil)
	if err != nil || len(cases) != 2 {
		t.Fatal(cases, err)
	}
	clone := filepath.Join(clones, "acme", "shop")
	if c := cases[0]; c.Name != "shop-b" || c.kind != ordinary || c.Repository != clone {
		t.Errorf("%+v", c)
	}
	want := []Defect{{Place: Place{Path: "p"}, Title: "Wrong", Needs: "diff", Link: "revert"}}
	if c := cases[1]; c.kind != escaped || c.Repository != "../shop" || !reflect.DeepEqual(c.Expected, want) {
		t.Errorf("%+v", c)
	}
}

func TestMinedCasesOfVersion1Open(t *testing.T) {
	cases, err := Load([]string{"testdata/mined-v1.jsonl"}, "", nil)
	if err != nil || len(cases) != 2 || cases[0].kind != escaped || cases[1].kind != ordinary {
		t.Fatal(cases, err)
	}
	if d := cases[0].Expected[0]; d.Path != "pay.py" || d.Line != 3 || d.Needs != "diff" {
		t.Errorf("%+v", d)
	}
}

func TestBadLines(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a.jsonl")
	for text, want := range map[string]string{
		`{"version": 2, "head": []}`:    "upgrade empanel",
		`{"head": "b"}`:                 "needs repository, base and head",
		`{` + commit:                    "not JSON",
		`[1]`:                           "a JSON array",
		`{` + commit + `, "line": "4"}`: "line cannot be this JSON string",
		`{` + commit + `, "defect": "", "fixed_by": "c"}`: "its defect is empty",
		`{` + commit + `}`: "two cases are named shop-b",
	} {
		write(t, file, "{"+commit+"}\n\n"+text+"\n")
		_, err := Load([]string{file}, "", nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "a.jsonl:3") {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestBaselines(t *testing.T) {
	const relay = "version: 1\nexecutor: box\nexecutors: {box: {plugin: relay, options: {dir: a}}}\n"
	const dressed = "guidelines: [RULES.md]\ninstructions: [{text: Hint.}]\n" +
		"reviewers: {own: {prompt: Look.}}\nstages: [{kind: summary}, {kind: review}, {kind: aggregate}]\n"
	preset, err := config.Load(t.Context(), config.Options{Pipeline: "bare"})
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		// columns holds each one's name, preset and file.
		columns [][3]string
		want    string
	}{
		"one agent": {[][3]string{{"a", "", relay + dressed}, {"b", "quick", relay}}, "a>bare b>bare bare>bare"},
		"named":     {[][3]string{{"a", "bare", relay + dressed}, {"b", "quick", relay}}, "a>a b>a"},
		"extended":  {[][3]string{{"a", "", relay}, {"b", "", relay + "extends: bare"}}, "a>b b>b"},
		"added to":  {[][3]string{{"a", "", relay + "extends: bare\nguidelines: [R.md]"}}, "a>bare bare>bare"},
		"own reviewer": {[][3]string{{"a", "", relay + "extends: quick\nreviewers: {quick-review: {model: p/m}}"}},
			"a>bare barep/m>bare"},
		"two models": {[][3]string{{"a", "", relay}, {"b", "", relay + "model: p/m"}},
			"a>bare bp/m>bare for b bare>bare bare for bp/m>bare for b"},
		"two folders": {[][3]string{{"a", "", relay}, {"b", "", strings.Replace(relay, "dir: a", "dir: b", 1)}},
			"a>bare b>bare for b bare>bare bare for b>bare for b"},
	} {
		file := filepath.Join(t.TempDir(), "c.yaml")
		var columns []Column
		for _, c := range tc.columns {
			write(t, file, c[2])
			cfg, err := config.Load(t.Context(), config.Options{File: file, Pipeline: c[1]})
			if err != nil {
				t.Fatal(name, err)
			}
			columns = append(columns, Column{Name: c[0], Preset: c[1], Config: cfg})
		}
		if columns, err = WithBaselines(t.Context(), columns); err != nil {
			t.Fatal(name, err)
		}
		var got []string
		for _, c := range columns {
			got = append(got, c.Name+c.Config.Model+">"+c.Baseline)
			b := c.Config
			if c.Name == c.Baseline && (b.Executors[b.Executor].Plugin != "relay" ||
				len(b.Guidelines)+len(b.Instructions) > 0 ||
				!reflect.DeepEqual(b.Stages, preset.Stages) || !reflect.DeepEqual(b.Reviewers, preset.Reviewers)) {
				t.Errorf("%s: the baseline is %+v", name, b)
			}
		}
		if got := strings.Join(got, " "); got != tc.want {
			t.Errorf("%s: %s, want %s", name, got, tc.want)
		}
	}
}

func found(title string, severity sdk.Severity, reviewers ...string) claim {
	c := claim{Finding: pipeline.Finding{Finding: sdk.Finding{Title: title, Severity: severity}, Reviewers: reviewers}}
	if strings.HasPrefix(title, "match") {
		c.defects = []int{0}
	}
	return c
}

func TestTheJudgeCannotTellWhoseAFindingIs(t *testing.T) {
	known := []Defect{{Title: "key"}}
	a, b := found("match a", sdk.High, "one"), found("match b", sdk.Low, "two")
	otherA, otherB := found("match a", sdk.Low, "bare"), found("match b", sdk.Critical)
	otherA.dropped, otherA.Confidence, otherB.Validation = true, 10, "Traced."
	one, _ := pool(known, []*claim{&a, &b})
	other, _ := pool(known, []*claim{&otherB, &otherA, &b})
	if len(one) != 2 || !reflect.DeepEqual(one, other) {
		t.Errorf("%+v\n%+v", one, other)
	}
}

func TestFigures(t *testing.T) {
	result := &pipeline.Result{Status: pipeline.Complete, Stages: []pipeline.Stage{
		{Kind: "review", Members: []pipeline.Member{{Label: "one"}, {Label: "two"}}},
	}}
	of := func(claims ...claim) trial { return trial{result: result, claims: claims} }
	removed := found("match", sdk.High, "one")
	removed.dropped = true
	bug := Case{kind: escaped, Expected: []Defect{{Needs: "diff"}}}
	o := Options{
		Cases:   []Case{bug, bug, bug, {kind: ordinary}, {Expected: []Defect{{}}}, bug},
		Columns: []Column{{Name: "panel", Baseline: "bare"}, {Name: "bare", Baseline: "bare"}},
	}
	r := o.score([][]trial{
		{of(found("x", sdk.High, "one"), found("match", sdk.Medium, "two"), found("match", sdk.Low, "one")), of()},
		{of(found("match", sdk.Critical, "two")), of(found("match", sdk.Low))},
		{of(removed), of(found("match", sdk.Low))},
		{of(found("x", sdk.High, "one", "two"), found("y", sdk.Low, "one")), of()},
		{of(found("match", sdk.High, "one", "two"), found("x", sdk.Low, "one")), of()},
		{of(found("match", sdk.High, "two")), {problem: os.ErrClosed}},
	}, nil)
	lines := strings.Split(r.Text(), "\n")
	for i := range lines {
		lines[i] = strings.Join(strings.Fields(lines[i]), " ")
	}
	for _, want := range []string{
		"precision 50.0% -", "F1 66.7% 0.0%", "false alarms 1 of 2 0 of 0", "in clean cases 0 0",
		"defects found 3 of 4 2 of 4", "of those, first 2 of 3 (21-94%) 2 of 2 (34-100%)",
		"of those, high or worse 2 of 3 (21-94%) 0 of 2 (0-66%)", "needs diff 2 of 3 (21-94%) 2 of 3 (21-94%)",
		"findings per case 1.60 0.40", "per ordinary commit 2.00 (2 in 1) 0.00 (0 in 1)",
		"high or worse 1.00 (1 in 1) 0.00 (0 in 1)", "rank 2 of 3, medium missed, 0 findings",
		"lost in validation, 0 findings rank 1 of 1, low",
		"panel found 2 defects that bare missed, and missed 1 that it found.",
		"Chance alone could well give that result (exact sign test, p = 1.000).",
		"one 50.0% 50.0% 66.7% 0 1 1 $0.00 0s 6 4", "two 100.0% 75.0% 100.0% 1 0 0 $0.00 0s 4 2",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("no line reads %q", want)
		}
	}
	if t.Failed() {
		t.Log(r.Text())
	}
}

func TestStatistics(t *testing.T) {
	for i, pair := range [][2]float64{
		{wilson(23, 24)[0], 0.7976}, {wilson(23, 24)[1], 0.9926}, {wilson(0, 10)[0], 0}, {wilson(0, 10)[1], 0.2775},
		{wilson(10, 10)[1], 1}, {signTest(0, 0), 1}, {signTest(3, 3), 1}, {signTest(5, 0), 2.0 / 32},
		{signTest(0, 6), 2.0 / 64}, {signTest(8, 2), 112.0 / 1024}, {signTest(2000, 2000), 1},
	} {
		if !(math.Abs(pair[0]-pair[1]) < 1e-4) {
			t.Errorf("%d: %v, want %v", i, pair[0], pair[1])
		}
	}
	if got := (Versus{"bare", 0, 6, signTest(0, 6)}).verdict("panel"); !strings.HasPrefix(got, "The lead of bare is") {
		t.Error(got)
	}
}
