package mcpserver

import (
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
)

// verdict is the part of a result that an agent acts on. The whole would fill its context.
type verdict struct {
	Verdict  string    `json:"verdict"`
	Change   string    `json:"change" jsonschema:"What was reviewed."`
	Findings []finding `json:"findings" jsonschema:"Worst first."`
	Fixed    []finding `json:"fixed,omitempty" jsonschema:"Findings of earlier reviews that this one has closed."`
	Skipped  []string  `json:"skipped,omitempty" jsonschema:"Changed files that were not reviewed, and why."`
	Notes    []string  `json:"notes,omitempty"`
	Spent    string    `json:"spent"`
	RunID    string    `json:"run_id"`
}

type finding struct {
	ID string `json:"id"`
	sdk.Finding
	State         string `json:"state,omitempty" jsonschema:"new, or open if an earlier review reported it."`
	Recheck       string `json:"recheck,omitempty" jsonschema:"Why it is fixed, or why it is still open."`
	NeedsDecision string `json:"needs_decision,omitempty" jsonschema:"A question that only the user can answer."`
	Reproduced    bool   `json:"reproduced,omitempty" jsonschema:"A test was run that shows the defect."`
}

// verdictOf gives a list of findings only for a review that took place and finished.
func verdictOf(r *pipeline.Result, err error) (*mcp.CallToolResult, verdict, error) {
	if err != nil {
		return nil, verdict{}, safe(err)
	}
	unscripted := *r // The notice of a script would take the verdict's place.
	unscripted.Scripted = false
	v := verdict{Verdict: report.Verdict(&unscripted), Change: r.Change.Description, Notes: r.Notes, RunID: r.RunID,
		Findings: findingsOf(r.Findings), Fixed: findingsOf(r.Fixed), Spent: report.SpentBy(r.Executions...)}
	if r.Scripted {
		v.Verdict = report.Verdict(r) + " " + v.Verdict
	}
	for _, f := range r.Files {
		if f.State == pipeline.Skipped {
			v.Skipped = append(v.Skipped, f.Path+": "+f.Reason)
		}
	}
	if r.Status != pipeline.Complete {
		return nil, verdict{}, safe(errors.New(whyNone(r, v)))
	}
	usedModel := func(m pipeline.Member) bool { return m.Executor != "" && m.State != pipeline.NotNeeded }
	reused := func(f pipeline.File) bool { return f.State == pipeline.Reused }
	if !slices.ContainsFunc(r.Panel(), usedModel) && !slices.ContainsFunc(r.Files, reused) {
		v.Verdict += " NO MODEL reviewed this change: only checks that need none were run."
	}
	return nil, v, nil
}

func whyNone(r *pipeline.Result, v verdict) string {
	text := v.Verdict + "\nChange: " + v.Change + "\n"
	if r.Status == pipeline.Incomplete {
		return text + "\n" + report.Failures(r)
	}
	for _, file := range v.Skipped[:min(len(v.Skipped), 20)] {
		text += file + "\n"
	}
	return text
}

func findingsOf(all []pipeline.Finding) []finding {
	findings := []finding{}
	for _, f := range all {
		findings = append(findings, finding{f.ID, f.Finding, f.State, f.Recheck, f.NeedsDecision, f.Reproduced()})
	}
	return findings
}
