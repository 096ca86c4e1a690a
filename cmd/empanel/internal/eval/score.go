package eval

import (
	"cmp"
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// Report is the scores. docs/eval.md explains its JSON.
type Report struct {
	SchemaVersion int             `json:"schema_version"`
	Status        pipeline.Status `json:"status"`
	Scripted      bool            `json:"scripted"`
	Tolerance     int             `json:"tolerance"`
	Judge         *Judge          `json:"judge,omitempty"`
	// Compared counts the cases that every pipeline completed. Only they are scored.
	Compared  int          `json:"compared"`
	Pipelines []Pipeline   `json:"pipelines"`
	Cases     []CaseReport `json:"cases"`

	dry bool
}

// Judge says who judged the matches, and what that cost.
type Judge struct {
	Model    string `json:"model"`
	Executor string `json:"executor,omitempty"`
	// AgentOf names the column whose agent judged, if the user named no judge.
	AgentOf string `json:"agent_of,omitempty"`
	Spent   Spent  `json:"spent"`
}

// Pipeline is one column.
type Pipeline struct {
	Name      string   `json:"name"`
	Models    []string `json:"models"`
	Completed int      `json:"completed"`
	Score
	Known           Known    `json:"known"`
	FindingsPerCase *float64 `json:"findings_per_case"`
	Ordinary        Ordinary `json:"ordinary"`
	IsBaseline      bool     `json:"is_baseline,omitempty"`
	Versus          *Versus  `json:"against_baseline,omitempty"`
	// OnClean counts findings in cases that are known to have no defect.
	OnClean int `json:"on_clean"`
	// FoundElsewhere counts the defects found in cases that only other pipelines failed.
	FoundElsewhere int `json:"found_elsewhere"`
	// Total is what all cases cost, scored or not.
	Total     Spent             `json:"total"`
	Estimate  pipeline.Estimate `json:"estimate"`
	Reviewers []*Reviewer       `json:"reviewers"`
}

// Reviewer is one reviewer instance, scored on the findings that name it.
type Reviewer struct {
	Label string `json:"label"`
	Score
	// Only counts the defects that no other reviewer found.
	Only int `json:"only"`
	// Alone counts the kept findings that no other reviewer raised.
	Alone int `json:"alone"`
}

// Score is summed over the compared cases. A ratio with nothing to divide by is null.
// Precision and F1 count only the cases that list all their defects.
type Score struct {
	Expected  int      `json:"expected"`
	Reported  int      `json:"reported"`
	Found     int      `json:"found"`
	Precision *float64 `json:"precision"`
	Recall    *float64 `json:"recall"`
	F1        *float64 `json:"f1"`
	// Removed counts the findings that validation removed, and Lost the defects missed for it.
	Removed int   `json:"removed"`
	Lost    int   `json:"lost"`
	Spent   Spent `json:"spent"`

	labelled struct{ expected, reported, found int }
}

// Spent is cost and time. A saved call adds to neither.
type Spent struct {
	Usage      sdk.Usage `json:"usage"`
	DurationMS int64     `json:"duration_ms"`
	Calls      int       `json:"calls"`
	SavedCalls int       `json:"saved_calls"`
	// UnpricedCalls were answered by a model, and came with no cost.
	UnpricedCalls int `json:"unpriced_calls"`
}

// CaseReport is one case, with a run for each pipeline.
type CaseReport struct {
	Name     string    `json:"name"`
	Kind     kind      `json:"kind,omitempty"`
	Compared bool      `json:"compared"`
	Expected []Defect  `json:"expected"`
	Runs     []CaseRun `json:"runs"`
}

// CaseRun has a Problem, or else its findings.
type CaseRun struct {
	RunID    string    `json:"run_id,omitempty"`
	Problem  string    `json:"problem,omitempty"`
	Findings []Finding `json:"findings,omitzero"`
	// Lost counts the defects that only a finding which validation removed matched.
	Lost int `json:"lost,omitempty"`
}

// Finding is a kept finding. Matches indexes the case's expected findings, and is null if it matches none.
type Finding struct {
	Place
	// Rank counts from 1, in the result's order.
	Rank      int          `json:"rank"`
	Severity  sdk.Severity `json:"severity"`
	Title     string       `json:"title"`
	Reviewers []string     `json:"reviewers"`
	Matches   *int         `json:"matches"`
}

func (o Options) score(trials [][]trial, judged []pipeline.Execution) *Report {
	r := &Report{SchemaVersion: 1, Status: pipeline.Complete, Tolerance: o.Tolerance, dry: o.Request.DryRun}
	if r.dry {
		r.Status = pipeline.Planned
	}
	if o.Judge != nil {
		r.Judge = &Judge{Model: o.Judge.Model, Executor: o.Judge.Executor, AgentOf: o.standIn}
	}
	for _, e := range judged {
		r.Judge.Spent.add(e.DurationMS, e)
		r.Judge.Executor = cmp.Or(r.Judge.Executor, e.Executor)
	}
	for _, column := range o.Columns {
		r.Pipelines = append(r.Pipelines, Pipeline{Name: column.Name, Models: []string{}, Reviewers: []*Reviewer{}})
	}
	for i, c := range o.Cases {
		failed := slices.ContainsFunc(trials[i], func(t trial) bool { return t.problem != nil })
		listed := CaseReport{Name: c.Name, Kind: c.kind, Expected: c.Expected, Compared: !failed && !r.dry}
		if failed {
			r.Status = pipeline.Incomplete
		} else if listed.Compared {
			r.Compared++
		}
		for n, t := range trials[i] {
			listed.Runs = append(listed.Runs, r.Pipelines[n].add(t, listed))
			r.Scripted = r.Scripted || t.result != nil && t.result.Scripted
		}
		r.Cases = append(r.Cases, listed)
	}
	for n, column := range o.Columns {
		p := &r.Pipelines[n]
		p.FindingsPerCase = ratio(p.Reported, r.Compared)
		baseline := slices.IndexFunc(o.Columns, func(c Column) bool { return c.Name == column.Baseline })
		if p.IsBaseline = baseline == n; baseline >= 0 && !p.IsBaseline && r.Compared > 0 {
			p.Versus = r.versus(n, baseline)
		}
	}
	return r
}

func (p *Pipeline) add(t trial, c CaseReport) (run CaseRun) {
	if t.result != nil {
		p.account(t.result)
	}
	if t.result != nil && t.result.Status != pipeline.Planned {
		run.RunID = t.result.RunID
	}
	if t.problem != nil {
		run.Problem = pipeline.Mask(t.problem.Error())
	}
	if t.problem != nil || t.result.Status == pipeline.Planned {
		return run
	}
	p.Completed++
	run.Findings = []Finding{}
	for i, f := range kept(t.claims) {
		run.Findings = append(run.Findings, Finding{
			Place: Place{f.Path, f.Line, f.EndLine, f.Side}, Rank: i + 1, Severity: f.Severity,
			Title: f.Title, Reviewers: f.Reviewers,
		})
	}
	matches := match(kept(t.claims))
	run.Lost = len(match(t.claims)) - len(matches)
	for defect, i := range matches {
		run.Findings[i].Matches = &defect
	}
	if !c.Compared {
		p.FoundElsewhere += len(matches)
		return run
	}
	p.count(t.claims, c)
	p.Known.add(c.Expected, run)
	p.Spent.add(t.result.DurationMS, t.result.Executions...)
	if c.Kind == ordinary {
		p.Ordinary.add(run)
	} else if len(c.Expected) == 0 {
		p.OnClean += len(run.Findings)
	}
	p.credit(t, c)
	return run
}

// account adds what is known of a run, however it ended.
func (p *Pipeline) account(result *pipeline.Result) {
	if result.Status != pipeline.Planned {
		p.Total.add(result.DurationMS, result.Executions...)
	}
	p.Estimate.Calls += result.Estimate.Calls
	p.Estimate.Tokens += result.Estimate.Tokens
	p.Estimate.CostUSD += result.Estimate.CostUSD
	for _, stage := range result.Stages {
		for _, m := range stage.Members {
			if m.Model != "" && !slices.Contains(p.Models, m.Model) {
				p.Models = append(p.Models, m.Model)
			}
		}
	}
	for _, m := range result.Panel() {
		if !slices.ContainsFunc(p.Reviewers, func(r *Reviewer) bool { return r.Label == m.Label }) {
			p.Reviewers = append(p.Reviewers, &Reviewer{Label: m.Label})
		}
	}
}

// credit matches each reviewer's findings apart, so that none loses a defect to a colleague's duplicate.
func (p *Pipeline) credit(t trial, c CaseReport) {
	finders := map[int][]*Reviewer{}
	for _, r := range p.Reviewers {
		ofOthers := func(c claim) bool { return !slices.Contains(c.Reviewers, r.Label) }
		own := slices.DeleteFunc(slices.Clone(t.claims), ofOthers)
		for _, f := range kept(own) {
			if len(f.Reviewers) == 1 {
				r.Alone++
			}
		}
		for defect := range r.count(own, c) {
			finders[defect] = append(finders[defect], r)
		}
		for _, e := range t.result.Executions {
			if e.Label == r.Label {
				r.Spent.add(e.DurationMS, e)
			}
		}
	}
	for _, reviewers := range finders {
		if len(reviewers) == 1 {
			reviewers[0].Only++
		}
	}
}

// count adds one case, and returns its matches.
func (s *Score) count(claims []claim, c CaseReport) map[int]int {
	reported := kept(claims)
	matches := match(reported)
	s.Expected += len(c.Expected)
	s.Reported += len(reported)
	s.Found += len(matches)
	s.Removed += len(claims) - len(reported)
	s.Lost += len(match(claims)) - len(matches)
	l := &s.labelled
	if c.Kind == labelled {
		l.expected, l.reported, l.found = l.expected+len(c.Expected), l.reported+len(reported), l.found+len(matches)
	}
	s.Precision, s.Recall = ratio(l.found, l.reported), ratio(s.Found, s.Expected)
	s.F1 = ratio(2*l.found, l.reported+l.expected)
	return matches
}

func kept(claims []claim) []claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return c.dropped })
}

func (s *Spent) add(durationMS int64, executions ...pipeline.Execution) {
	s.DurationMS += durationMS
	for _, e := range executions {
		s.Usage = s.Usage.Add(e.Usage)
		s.Calls++
		if e.Cached {
			s.SavedCalls++
		} else if e.Usage.CostUSD == 0 && (e.OK || e.Usage.Tokens() > 0) {
			s.UnpricedCalls++
		}
	}
}
