package pipeline_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
)

func TestAFindingWithNoPlaceIsJudgedAndReported(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.write(map[string]string{"a/index.ts": "first()\n", "b/index.ts": "second()\n", "c.ts": "third(quoted)\n"})
	lost := func(title, path string, line int, quote string) sdk.Finding {
		return sdk.Finding{Title: title, Path: path, Line: line, Evidence: quote, Severity: sdk.High, Confidence: 90}
	}
	l.script = says(map[string][]sdk.Finding{"quick-review": {
		lost("Ambiguous", "./index.ts", 1, "misquoted()"), lost("Unknown", "/srv/app.ts", 1, "third(quoted)"),
		lost("Beyond", "notes.md", 900, ""),
	}})
	result := l.complete()
	l.equal(titles(result.Findings), []string{"Ambiguous", "Beyond", "Unknown"})
	l.contains(l.seen("validate", "")[0].Text, "1+ first()", "1+ second()", "1+ third(quoted)", "1+ Discounts are",
		"index.ts:1 (place not confirmed)", "That alone does not disprove it")
	for _, format := range report.Formats() {
		var out strings.Builder
		must(0, report.Write(&out, result, report.Options{Format: format}))
		l.contains(out.String(), "Ambiguous", "Beyond", "Unknown")
	}

	l.script = says(nil)
	l.write(map[string]string{"other.py": "x = 1\n"})
	again := l.complete(func(r *pipeline.Request) { r.Incremental = true })
	l.equal(titles(again.Findings), titles(result.Findings))
}

func TestTheQuotedPartOfAVeryLongLineIsShown(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	var filler strings.Builder
	for n := 0; filler.Len() < 50000; n++ {
		fmt.Fprintf(&filler, "é%d=f();", n)
	}
	const quote = "total=price*quantity_of_the_item/0;"
	before := "farBefore();" + strings.Repeat("pad();", 50)
	l.write(map[string]string{"app.py": strings.Repeat("short()\n", 999) + filler.String() + before + quote +
		filler.String() + "\n"})
	l.script = says(map[string][]sdk.Finding{"quick-review": {
		{Title: "Divides by zero", Path: "app.py", Line: 1000, Evidence: quote, Severity: sdk.High, Confidence: 90},
	}})
	result := l.complete()
	l.contains(l.seen("validate", "")[0].Text, before+quote, "Line 1000 is long")
	l.contains(text(result), "> 1000 | …"+strings.Repeat("pad();", 10)+quote)
}
