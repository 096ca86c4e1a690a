package stage

import (
	"context"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
)

// validate has a sceptical agent say of each finding whether it is true and how much it matters, and
// drops those below its threshold.
var validate = &Kind{
	Name: "validate", Keys: []string{"reviewers", "prompt", "prompt_file", "threshold", "keep_severity"},
	Staff: OneAgent, Needs: Findings, Gives: Scores,
	Plan: func(s *Stage, _ *Member, state State) []Unit {
		named, members := keys[validateKeys](s).Reviewers, s.Pipeline.Members()
		unjudged := func(f finding.Finding) bool { return !judges(named, members, f) }
		candidates := slices.DeleteFunc(slices.Clone(state.Candidates), unjudged)
		return state.summarised(Batches(s.Pipeline.Change, candidates, state.Capacity), false)
	},
	Run: func(ctx context.Context, w *Work) Output {
		threshold, m := keys[validateKeys](w.Stage).Threshold, w.material(w.Unit.Pieces)
		m.Earlier = w.earlierIn()
		return Output{Verdicts: Score(ctx, w.Caller, w.Unit, m, w.Prompt, threshold)}
	},
	Merge: func(s *Stage, state *State, _ []Unit, outputs []Output) error {
		own, verdicts := keys[validateKeys](s), verdictsOf(outputs)
		for i := 0; i < len(verdicts) && own.KeepSeverity; i++ {
			verdicts[i].Severity = ""
		}
		state.Candidates = finding.Judge(state.Candidates, s.Pipeline.earlier(), verdicts, own.Threshold)
		state.drop()
		return nil
	},
}

type validateKeys struct {
	Reviewers    []string
	Threshold    int
	KeepSeverity bool `json:"keep_severity"`
}

// validates reports whether some stage will score the reviewer's findings.
func (p *Pipeline) validates(m *Member) bool {
	own := finding.Finding{Reviewers: []string{m.Label}}
	return slices.ContainsFunc(p.Stages, func(s *Stage) bool {
		return s.Kind.Gives == Scores && !s.LeftOut && judges(keys[validateKeys](s).Reviewers, []*Member{m}, own)
	})
}

// judges reports whether one of the finding's reviewers is named, if any are, and none is exempt.
func judges(named []string, members []*Member, f finding.Finding) bool {
	judged := len(named) == 0
	for _, m := range members {
		if m.Reviewer == "" || !slices.Contains(f.Reviewers, m.Label) {
			continue
		}
		if m.Exempt {
			return false
		}
		judged = judged || slices.Contains(named, m.Reviewer)
	}
	return judged
}

// Score asks for a verdict on each finding of a batch.
func Score(ctx context.Context, c *caller.Caller, u Unit, m prompt.Material, brief string, pass int) []answer.Verdict {
	candidates, ids := u.candidates()
	parse := func(text string) ([]answer.Verdict, error) { return answer.Validation(text, ids) }
	return ask(ctx, c, prompt.Validate(c.Label, m, brief, pass, candidates), parse)
}
