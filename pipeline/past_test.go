package pipeline_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
	"github.com/empanel-dev/empanel/sdk"
)

// elsewhere runs a review as another machine would: with the past, and an empty state folder.
func (d *day) elsewhere(past memory.Past, fresh bool) (*pipeline.Result, memory.Past) {
	d.state = d.TempDir()
	result := d.complete(func(r *pipeline.Request) { r.Past, r.Fresh = memory.Pack(past), fresh })
	return result, past.After(twin.Of[*record.Result](result))
}

func TestAPastSparesFilesThatAreTheSameAndRechecksTheirFindings(t *testing.T) {
	d := newDay(t, at(3, "Discount"), at(5, "None"))
	first, past := d.elsewhere(memory.Past{}, false)

	d.write(map[string]string{"notes.md": "Edited.\n"})
	d.found, d.fixed = nil, []string{"None"}
	second, past := d.elsewhere(past, false)
	d.equal([]any{second.Files[1].Path, second.Files[1].State}, []any{"pay.py", pipeline.Reused})
	d.equal([]any{len(d.seen("review", "")), d.seen("review", "")[0].Files}, []any{1, []string{"notes.md"}})
	d.equal(len(d.seen("recheck", "")[0].Candidates), 2)
	d.equal(standing(second), []string{"open high pay.py:3 Discount", "fixed None"})

	fresh, _ := d.elsewhere(past, true)
	d.equal(d.seen("review", "")[0].Files, []string{"notes.md", "pay.py"})
	d.equal(standing(fresh), []string{"open high pay.py:3 Discount"})
	d.equal(fresh.Findings[0].ID, first.Findings[0].ID)
}

func TestAShrinkingPastKeepsTheWorstOpenFindingsLongest(t *testing.T) {
	past := memory.Past{Last: &record.Result{}, Dismissed: []finding.Finding{{ID: "dismissed"}}}
	for _, severity := range []sdk.Severity{sdk.Low, sdk.Critical, sdk.Medium} {
		f := finding.Finding{ID: string(severity), Finding: sdk.Finding{Severity: severity, Suggestion: "x"}}
		past.Findings = append(past.Findings, memory.Entry{Finding: f})
	}
	fixed := finding.Finding{ID: "fixed", Finding: sdk.Finding{Severity: sdk.Critical, Suggestion: "x"}}
	past.Findings = slices.Insert(past.Findings, 0, memory.Entry{Finding: fixed, Closed: true})

	var steps []string
	for lost := 0; past.Shrink(&lost); {
		var kept []string
		for _, e := range past.Findings {
			kept = append(kept, e.ID+map[bool]string{true: "*"}[e.Suggestion != ""])
		}
		steps = append(steps, fmt.Sprint(kept, " last:", past.Last != nil, " lost:", lost, " ", len(past.Dismissed)))
	}
	// A star marks a finding that is still whole. The last figure counts the dismissals.
	(&lab{T: t}).equal(steps, []string{
		"[fixed low* critical* medium*] last:true lost:0 1",
		"[fixed low* critical* medium*] last:false lost:0 1",
		"[fixed low critical medium] last:false lost:0 1",
		"[critical medium low] last:false lost:0 1",
		"[critical medium] last:false lost:1 1",
		"[critical] last:false lost:2 1",
		"[] last:false lost:3 1",
		"[] last:false lost:3 0",
	})
}
