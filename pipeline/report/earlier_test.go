package report

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// second is a review with a finding that is still open, a new one and a fixed one.
func second() *pipeline.Result {
	r := sample(pipeline.Complete)
	r.Change.Dir, r.Stages[0].Members[0].Executor = filepath.FromSlash("/shop"), "pi"
	r.Findings[0].State, r.Findings[0].Recheck = pipeline.Open, "IT-STILL-DIVIDES"
	r.Findings = append(r.Findings, pipeline.Finding{ID: "aaaaaaaaaaaa", State: pipeline.New, Anchored: true,
		Finding: sdk.Finding{Path: "src/tax.py", Line: 9, Severity: sdk.Low, Title: `Logs "rate" at 1: twice`}})
	r.Fixed = []pipeline.Finding{{ID: "bbbbbbbbbbbb", Recheck: "IT-ROUNDS-NOW", Anchored: true,
		Finding: sdk.Finding{Path: "pay.py", Line: 7, Severity: sdk.High, Title: "Loses a cent"}}}
	return r
}

func TestEveryFormatSaysWhatIsNewOpenAndFixed(t *testing.T) {
	first := sample(pipeline.Complete)
	first.Findings[0].State = pipeline.New
	for _, format := range append(Formats(), "summary") {
		write := func(r *pipeline.Result) string {
			if format == "summary" {
				return Summary(r, nil)
			}
			return render(t, r, format)
		}
		wanted := []string{"HIGH, still open", "LOW, new", "IT-ROUNDS-NOW", "IT-STILL-DIVIDES"}
		switch format {
		case "json":
			continue
		case "html":
			wanted[0], wanted[1] = ">still open<", ">new<"
		case "quickfix":
			wanted = wanted[:2]
		case "rdjson", "codequality", "sarif": // Their readers take every entry for a problem.
			wanted = slices.Delete(wanted, 2, 3)
			if strings.Contains(write(second()), "Loses a cent") {
				t.Errorf("%s lists a fixed finding", format)
			}
		}
		for _, want := range wanted {
			if got := write(second()); !strings.Contains(got, want) {
				t.Errorf("%s lacks %q:\n%s", format, want, got)
			}
		}
		if got := write(first); strings.Contains(got, ", new") || strings.Contains(got, ">new<") {
			t.Errorf("%s calls a first review's finding new:\n%s", format, got)
		}
	}
	if !strings.Contains(render(t, first, "json"), `"state": "new"`) {
		t.Error("JSON has lost the state")
	}
}

func TestTheTerminalEndsWithTheWorstAndWhatToRun(t *testing.T) {
	const want = `
  bbbbbbbbbbbb  FIXED             pay.py:7 Loses a cent (IT-ROUNDS-NOW)
  aaaaaaaaaaaa  LOW, new          src/tax.py:9 Logs "rate" at 1: twice
  0123456789ab  HIGH, still open  pay.py:3 The discount is ten times too large

Review complete: 2 findings (1 high, 1 low); 1 new, 1 still open, 1 fixed. 1 file reviewed.
Next: empanel apply 0123456789ab        # take its suggestion
      empanel ask 0123456789ab "Why?"   # ask about it
      empanel fix                       # have the findings fixed
      empanel show --unfold             # read the low findings whole
`
	if got := render(t, second(), "text"); !strings.HasSuffix(got, want) {
		t.Errorf("it ends otherwise:\n%s", got)
	}
}

func TestQuickfix(t *testing.T) {
	var out strings.Builder
	err := Write(&out, second(), Options{Format: "quickfix", Dir: filepath.FromSlash("/shop/src")})
	if want := `../pay.py:3:1: error: HIGH, still open: The discount is ten times too large (id 0123456789ab)
tax.py:9:1: note: LOW, new: Logs 'rate' at 1: twice (id aaaaaaaaaaaa)
`; err != nil || filepath.ToSlash(out.String()) != want {
		t.Errorf("%v\n%s", err, &out)
	}
	got := render(t, hostileResult(pipeline.Incomplete), "quickfix")
	if !strings.HasPrefix(got, "pay.py:1:1: error: INCOMPLETE") || strings.Count(got, "\n") != 1 {
		t.Errorf("an incomplete review is not one error:\n%s", got)
	}
}

func TestAFixedFindingWhoseLineIsGoneIsNotCalledUnconfirmed(t *testing.T) {
	r := second()
	r.Fixed[0].Anchored = false
	reports := reading(t, r)
	reports["summary"] = Summary(r, nil)
	for format, text := range reports {
		if !strings.Contains(text, "pay.py:7") || strings.Contains(text, "not confirmed") {
			t.Errorf("%s:\n%.1500s", format, text)
		}
	}
}
