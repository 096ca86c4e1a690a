package eval

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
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
	Model string `json:"model"`
	Spent Spent  `json:"spent"`
}

// Pipeline is one column.
type Pipeline struct {
	Name      string   `json:"name"`
	Models    []string `json:"models"`
	Completed int      `json:"completed"`
	Score
	// OnClean counts findings in cases with no defect.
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
}

// Score is summed over the compared cases. A ratio with nothing to divide by is null.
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
	Compared bool      `json:"compared"`
	Expected []Defect  `json:"expected"`
	Runs     []CaseRun `json:"runs"`
}

// CaseRun has a Problem, or else its findings.
type CaseRun struct {
	RunID    string    `json:"run_id,omitempty"`
	Problem  string    `json:"problem,omitempty"`
	Findings []Finding `json:"findings,omitzero"`
}

// Finding is a kept finding. Matches indexes the case's expected findings, and is null for a false alarm.
type Finding struct {
	Place
	Title     string   `json:"title"`
	Reviewers []string `json:"reviewers"`
	Matches   *int     `json:"matches"`
}

func (o Options) score(trials [][]trial) *Report {
	r := &Report{SchemaVersion: 1, Status: pipeline.Complete, Tolerance: o.Tolerance, dry: o.Request.DryRun}
	if r.dry {
		r.Status = pipeline.Planned
	}
	if o.Judge != nil {
		r.Judge = &Judge{Model: o.Judge.Model}
	}
	for _, column := range o.Columns {
		r.Pipelines = append(r.Pipelines, Pipeline{Name: column.Name, Models: []string{}, Reviewers: []*Reviewer{}})
	}
	for i, c := range o.Cases {
		failed := slices.ContainsFunc(trials[i], func(t trial) bool { return t.problem != nil })
		listed := CaseReport{Name: c.Name, Expected: c.Expected, Compared: !failed && !r.dry}
		if failed {
			r.Status = pipeline.Incomplete
		} else if listed.Compared {
			r.Compared++
		}
		for n, t := range trials[i] {
			listed.Runs = append(listed.Runs, r.Pipelines[n].add(t, listed))
			r.Scripted = r.Scripted || t.result != nil && t.result.Scripted
			for _, e := range t.judged {
				r.Judge.Spent.add(e.DurationMS, e)
			}
		}
		r.Cases = append(r.Cases, listed)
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
	for _, f := range kept(t.claims) {
		run.Findings = append(run.Findings,
			Finding{Place: Place{f.Path, f.Line, f.EndLine, f.Side}, Title: f.Title, Reviewers: f.Reviewers})
	}
	matches := match(kept(t.claims))
	for defect, i := range matches {
		run.Findings[i].Matches = &defect
	}
	if !c.Compared {
		p.FoundElsewhere += len(matches)
		return run
	}
	p.count(t.claims, len(c.Expected))
	p.Spent.add(t.result.DurationMS, t.result.Executions...)
	if len(c.Expected) == 0 {
		p.OnClean += len(run.Findings)
	}
	p.credit(t, len(c.Expected))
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
			known := slices.ContainsFunc(p.Reviewers, func(r *Reviewer) bool { return r.Label == m.Label })
			if stage.Kind == config.Review && !known {
				p.Reviewers = append(p.Reviewers, &Reviewer{Label: m.Label})
			}
		}
	}
}

// credit matches each reviewer's findings apart, so that none loses a defect to a colleague's duplicate.
func (p *Pipeline) credit(t trial, expected int) {
	finders := map[int][]*Reviewer{}
	for _, r := range p.Reviewers {
		ofOthers := func(c claim) bool { return !slices.Contains(c.Reviewers, r.Label) }
		own := slices.DeleteFunc(slices.Clone(t.claims), ofOthers)
		for defect := range r.count(own, expected) {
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
func (s *Score) count(claims []claim, expected int) map[int]int {
	reported := kept(claims)
	matches := match(reported)
	s.Expected += expected
	s.Reported += len(reported)
	s.Found += len(matches)
	s.Removed += len(claims) - len(reported)
	s.Lost += len(match(claims)) - len(matches)
	s.Precision, s.Recall = ratio(s.Found, s.Reported), ratio(s.Found, s.Expected)
	s.F1 = ratio(2*s.Found, s.Reported+s.Expected)
	return matches
}

func kept(claims []claim) []claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return c.dropped })
}

func ratio(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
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
