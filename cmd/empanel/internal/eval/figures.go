package eval

import (
	"slices"

	"github.com/empanel-dev/empanel/sdk"
)

// Known says how a pipeline did on the known defects.
type Known struct {
	Found Share `json:"found"`
	// First and High are shares of those found. A defect is first if only other known defects come before it.
	First Share `json:"first"`
	High  Share `json:"high"`
	// ByNeeds is Found, by the least that shows the defect.
	ByNeeds map[string]Share `json:"by_needs,omitempty"`
}

// Ordinary counts the findings on commits of which nothing is known.
type Ordinary struct {
	Commits       int      `json:"commits"`
	Findings      int      `json:"findings"`
	High          int      `json:"high"`
	PerCommit     *float64 `json:"findings_per_commit"`
	HighPerCommit *float64 `json:"high_per_commit"`
}

// Versus compares a pipeline with its baseline, defect by defect.
type Versus struct {
	Baseline     string `json:"baseline"`
	OnlyThis     int    `json:"only_this"`
	OnlyBaseline int    `json:"only_baseline"`
	// P is that of the exact two-sided sign test.
	P float64 `json:"p_value"`
}

// finding returns the index of the finding that matches the defect, or -1.
func (run CaseRun) finding(defect int) int {
	return slices.IndexFunc(run.Findings, func(f Finding) bool { return f.Matches != nil && *f.Matches == defect })
}

func (f Finding) high() bool { return f.Severity.Rank() >= sdk.High.Rank() }

func (run CaseRun) high() (n int) {
	for _, f := range run.Findings {
		if f.high() {
			n++
		}
	}
	return n
}

func (k *Known) add(expected []Defect, run CaseRun) {
	for d, defect := range expected {
		i := run.finding(d)
		if k.Found.add(i >= 0); i >= 0 {
			k.First.add(!slices.ContainsFunc(run.Findings[:i], func(f Finding) bool { return f.Matches == nil }))
			k.High.add(run.Findings[i].high())
		}
		if defect.Needs == "" {
			continue
		}
		if k.ByNeeds == nil {
			k.ByNeeds = map[string]Share{}
		}
		share := k.ByNeeds[defect.Needs]
		share.add(i >= 0)
		k.ByNeeds[defect.Needs] = share
	}
}

func (o *Ordinary) add(run CaseRun) {
	o.Commits++
	o.Findings += len(run.Findings)
	o.High += run.high()
	o.PerCommit, o.HighPerCommit = ratio(o.Findings, o.Commits), ratio(o.High, o.Commits)
}

// versus takes the indexes of two pipelines.
func (r *Report) versus(this, baseline int) *Versus {
	v := &Versus{Baseline: r.Pipelines[baseline].Name}
	for _, c := range r.Cases {
		for d := range c.Expected {
			switch here, there := c.Runs[this].finding(d) >= 0, c.Runs[baseline].finding(d) >= 0; {
			case !c.Compared, here == there:
			case here:
				v.OnlyThis++
			default:
				v.OnlyBaseline++
			}
		}
	}
	v.P = signTest(v.OnlyThis, v.OnlyBaseline)
	return v
}
