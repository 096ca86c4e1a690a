package report

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

var payDiff = map[string]string{"pay.py": "@@ -2,3 +2,3 @@\n \tamount = total()\n-\tcheck(amount)\n" +
	"+\tamount -= amount * discount / 10\n \treturn amount\n@@ -40 +40,2 @@\n end\n+more\n"}

func renderHTML(t testing.TB, r *pipeline.Result, diffs map[string]string) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, r, Options{Format: "html", Diffs: diffs}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// scattered has a finding in each kind of place.
func scattered() *pipeline.Result {
	r := sample(pipeline.Complete)
	add := func(f sdk.Finding, anchored bool, reviewer string, excerpt ...pipeline.Line) {
		r.Findings = append(r.Findings, pipeline.Finding{
			ID: fmt.Sprint(len(r.Findings) + 1), Finding: f, Anchored: anchored, Reviewers: []string{reviewer},
			Excerpt: excerpt,
		})
	}
	r.Findings[0].ID, r.Findings[0].Merged = "1", []string{"merged"}
	add(sdk.Finding{Path: "pay.py", Line: 3, Side: "old", Severity: sdk.High, Title: "On a removed line"}, true,
		"security-review")
	add(sdk.Finding{Path: "pay.py", Line: 20, Severity: sdk.Medium, Title: "On an unchanged line"}, true,
		"bug-review #1", pipeline.Line{Number: 20, Text: "far = 1"})
	add(sdk.Finding{Path: "pay.py", Line: 2, Severity: sdk.Medium, Title: "Unanchored", Evidence: "nowhere()"},
		false, "bug-review #2")
	add(sdk.Finding{Path: "cart.py", Severity: sdk.Low, Title: "On an unchanged file"}, false, "bug-review #2")
	r.Dropped[0].ID, r.Dropped[0].Reviewers = "dropped", []string{"bug-review #2"}
	r.Fixed = []pipeline.Finding{{ID: "fixed", Reviewers: []string{"security-review"}, Recheck: "It is closed now.",
		Finding: sdk.Finding{Path: "pay.py", Line: 9, Severity: sdk.High, Title: "A leak"}}}
	return r
}

// large has 2,000 files and a diff of 9 MB.
func large() (*pipeline.Result, map[string]string) {
	r, diffs := sample(pipeline.Complete), map[string]string{"pay.py": payDiff["pay.py"]}
	for i := range 2000 {
		path := fmt.Sprintf("src/file%04d.go", i)
		r.Files = append(r.Files, pipeline.File{Path: path, Change: "added", State: pipeline.Reviewed})
		diffs[path] = "@@ -0,0 +1,100 @@\n" + strings.Repeat("+\ttotal = total + price(item) * quantity(item)\n", 100)
	}
	return r, diffs
}

func inOrder(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		var found bool
		if _, page, found = strings.Cut(page, part); !found {
			t.Fatalf("%q is missing or out of order in %q", part, parts)
		}
	}
}

func TestHTMLPlacesEveryFinding(t *testing.T) {
	inOrder(t, renderHTML(t, scattered(), payDiff),
		`id="finding-3"`, "far = 1", `id="finding-4"`, "nowhere()", "amount = total()", "check(amount)",
		`id="finding-2"`,
		`add flagged" data-findings="finding-1" data-new="3"`, `id="finding-1"`,
		"<code>discount</code>", "return amount", "row gap", "cart.py",
		`id="finding-5"`,
		"confidence 30 is below 80", "skipped: lock file")
}

func TestHTMLGivesEachAnchorOnce(t *testing.T) {
	r := scattered()
	r.Dropped[0].ID, r.Findings[1].Merged = "1", []string{"merged", "fixed"}
	page := renderHTML(t, r, payDiff)
	for _, anchor := range []string{"1", "1-2", "merged", "fixed"} {
		if n := strings.Count(page, ` id="finding-`+anchor+`"`); n != 1 {
			t.Errorf("%d elements are finding-%s", n, anchor)
		}
	}
}

func TestHTMLShowsTheQuotedPartOfALongLine(t *testing.T) {
	r := sample(pipeline.Complete)
	r.Findings[0].Excerpt[1].Text = "…far(along)…"
	diffs := map[string]string{"pay.py": "@@ -0,0 +3 @@\n+" + strings.Repeat("x", 50000) + "\n"}
	inOrder(t, renderHTML(t, r, diffs), "flagged long", "<article", "…far(along)…")
}

func TestHTMLFoldsWhatIsFarFromAFinding(t *testing.T) {
	diffs := map[string]string{"pay.py": "@@ -0,0 +1,100 @@\n" + strings.Repeat("+x\n", 100)}
	inOrder(t, renderHTML(t, sample(pipeline.Complete), diffs), `id="finding-0123456789ab"`, `data-new="18"`,
		"82 more lines", `data-new="100"`)
}

func TestHTMLWithoutTheDiffShowsExcerpts(t *testing.T) {
	inOrder(t, renderHTML(t, scattered(), nil), "may have been pruned", `id="finding-1"`, "amount = total()")
	if strings.Contains(renderHTML(t, scattered(), payDiff), "pruned") {
		t.Error("a diff that is there is said to be pruned")
	}
}

func TestHTMLSaysHowTheRunEnded(t *testing.T) {
	r := sample(pipeline.Incomplete)
	r.Scripted = true
	page := renderHTML(t, r, payDiff)
	inOrder(t, page, "<title>SCRIPTED · INCOMPLETE", `role="alert"`, scriptedNotice,
		"<h1>INCOMPLETE", "bug-review #2 failed during independent review: terminated.", "Run the same command again",
		"Diagnostics", "- error: terminated", "2 changed files, with no verdict")
	if like := regexp.MustCompile(`\d reviewers completed|files? reviewed|id="diff"`); like.MatchString(page) {
		t.Errorf("%q reads like a result", like.FindString(page))
	}
	for _, status := range []pipeline.Status{pipeline.Complete, pipeline.Incomplete, pipeline.Empty, pipeline.Planned} {
		r := sample(status)
		r.Findings = nil
		if green := strings.Contains(renderHTML(t, r, nil), ` clean"`); green != (status == pipeline.Complete) {
			t.Errorf("status %s: green is %v", status, green)
		}
	}
}

const breakout = hostile +
	`"'></pre></code></title></script><script>document.title="ran"</script><style>*{display:none}</style>`

// hostilePage has control characters and markup in every text that a change, a model or a plugin gives.
func hostilePage(t *testing.T, status pipeline.Status) string {
	r := hostileResult(status)
	r.Files[0].Path, r.Files[0].OldPath, r.Files[1].Reason, r.Summary = hostile, breakout, breakout, breakout
	m, e := &r.Stages[0].Members[0], &r.Executions[0]
	r.Stages[0].Name, m.Label, m.Model, e.Label, e.Error, e.OK = breakout, breakout+
		"2", breakout, breakout, breakout, false
	for i := range r.Failures {
		r.Failures[i].Error = breakout
	}
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Reviewers, f.Validation, f.AlsoAt, f.Body = []string{breakout}, breakout, []string{breakout}, "`"+breakout+
			"`\n```\n"+breakout+"\n```"
	}
	return renderHTML(t, r,
		map[string]string{hostile: "@@ -0,0 +1 @@\n+" + strings.ReplaceAll(breakout, "\n", "\n+") + "\n"})
}

func TestHTMLKeepsTextAsText(t *testing.T) {
	for _, status := range []pipeline.Status{pipeline.Complete, pipeline.Incomplete} {
		page := hostilePage(t, status)
		if live := regexp.MustCompile("[\x1b\r\u202e]|<img|<!--|<script>|<style>\\*").FindString(page); live != "" {
			t.Errorf("%q is live in the page", live)
		}
		inOrder(t, page, `\x1b[2J\u202e&lt;img src=x&gt;`)
	}
}

func BenchmarkLargePage(b *testing.B) {
	r, diffs := large()
	for b.Loop() {
		renderHTML(b, r, diffs)
	}
}

func BenchmarkPageOfOneLargeFile(b *testing.B) {
	r := sample(pipeline.Complete)
	for f := r.Findings[0]; f.Line < 150000; f.Line += 500 {
		r.Findings = append(r.Findings, f)
	}
	diffs := map[string]string{"pay.py": "@@ -0,0 +1,150000 @@\n" + strings.Repeat("+total += price(item)\n", 150000)}
	for b.Loop() {
		renderHTML(b, r, diffs)
	}
}
