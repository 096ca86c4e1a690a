package report

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func TestLowFindingsAreFolded(t *testing.T) {
	r := sample(pipeline.Complete)
	f := &r.Findings[0]
	f.Severity, f.Title, f.Body = sdk.Low, "A </code>@slip", "THE-BODY"
	if text := render(t, r, "text"); strings.Contains(text, f.Body) || strings.Count(text, "slip") != 1 ||
		!strings.Contains(text, "\n  0123456789ab  LOW    pay.py:3 A </code>@slip\n") {
		t.Errorf("the terminal has not one line for it:\n%s", text)
	}
	var whole strings.Builder
	if err := Write(&whole, r, Options{Format: "text", Unfold: true}); err != nil ||
		!strings.Contains(whole.String(), f.Body) {
		t.Errorf("unfolded: %v\n%s", err, &whole)
	}
	const line = "<details><summary><b>LOW</b> <code>pay.py:3 A &lt;/code&gt;@slip</code></summary>\n"
	for _, text := range []string{render(t, r, "markdown"), Summary(r, nil)} {
		before, after, _ := strings.Cut(text, line)
		if strings.Contains(before, "slip") || !strings.Contains(after, f.Body) {
			t.Errorf("it is not folded:\n%s", text)
		}
	}
}

func TestUnconfirmedCandidatesAreListedApart(t *testing.T) {
	r := sample(pipeline.Complete)
	r.Dropped = append(r.Dropped, pipeline.Finding{
		Finding: sdk.Finding{Path: "pay.py", Severity: sdk.High, Title: "MAYBE", Confidence: 60},
		Reason:  "confidence 60 is below 80", Validated: true, Unconfirmed: true,
	})
	for format, heads := range map[string][2]string{
		"text": {unconfirmedTitle, "Dropped ("}, "markdown": {unconfirmedTitle, "Dropped: 1 finding"},
		"html": {`<h2 id="unconfirmed">`, `<h2 id="dropped">`},
	} {
		_, rest, _ := strings.Cut(render(t, r, format), heads[0])
		open, rejected, _ := strings.Cut(rest, heads[1])
		if !strings.Contains(open, "MAYBE") || strings.Contains(open, "Rounding") ||
			strings.Contains(rejected, "MAYBE") || !strings.Contains(rejected, "Rounding") {
			t.Errorf("%s mixes them:\n%s", format, rest)
		}
	}
	if text := Summary(r, nil); !strings.Contains(text, "MAYBE") || strings.Contains(text, "Rounding") {
		t.Errorf("a pull request should list the unconfirmed one alone:\n%s", text)
	}
}
