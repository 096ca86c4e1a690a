package stage

import (
	"fmt"
	"maps"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
)

// shards gives a member one unit for each shard. One that makes no call has no context to fit.
func shards(s *Stage, m *Member, state State) (units []Unit) {
	files, c := m.Pending(state), s.Pipeline.Change
	if m.Calls() {
		split, _ := c.Split(files, state.Capacity) // The start of the run has shown that every file fits.
		for _, pieces := range split {
			units = append(units, Unit{Pieces: pieces})
		}
	} else if len(files) > 0 {
		units = make([]Unit, 1)
		for _, i := range files {
			units[0].Pieces = append(units[0].Pieces, shard.Piece{File: i, To: len(c.Files[i].Diff)})
		}
	}
	return units
}

const (
	// maxCandidates keeps a batch's verdicts well within a model's output.
	maxCandidates = 80
	// nearby is how much of a large file's diff a validator is shown for one candidate. It has
	// tools for the rest.
	nearby = 12 << 10
)

// Batches packs candidates, each with the diff around it, into as few calls as hold them.
// Candidates of one file are neighbours, so that the validator can see duplicates.
func Batches(c *change.Change, candidates []finding.Finding, capacity int) (units []Unit) {
	var size int
	var rules map[string]int
	near := NewNear(c, max(512, min(nearby, capacity/3)))
	for _, f := range slices.SortedStableFunc(slices.Values(candidates), finding.ByPlace) {
		f.Excerpt = f.Parts()
		pieces := near.Pieces(f)
		// with returns the unit with the candidate added, the rules that it then has, and the room that this takes.
		with := func(unit Unit, had map[string]int) (_ Unit, rules map[string]int, cost int) {
			unit.Findings, rules, cost = append(unit.Findings, f), maps.Clone(had), candidateSize(f)
			for _, piece := range pieces {
				if slices.Contains(unit.Pieces, piece) {
					continue
				}
				unit.Pieces, cost = append(unit.Pieces, piece), cost+shard.Size(c.Slice(piece))
				for title, ruleSize := range c.RuleSizes(piece.File, capacity) {
					cost, rules[title] = cost+ruleSize-rules[title], ruleSize
				}
			}
			return unit, rules, cost
		}
		if last := len(units) - 1; last >= 0 && len(units[last].Findings) < maxCandidates {
			if unit, all, cost := with(units[last], rules); size+cost <= capacity {
				units[last], rules, size = unit, all, size+cost
				continue
			}
		}
		var unit Unit
		unit, rules, size = with(unit, map[string]int{})
		units = append(units, unit)
	}
	for _, unit := range units {
		slices.SortStableFunc(unit.Pieces, func(a, b shard.Piece) int { return a.File - b.File })
	}
	return units
}

func candidate(f finding.Finding) prompt.Candidate {
	c := prompt.Candidate{ID: f.ID, Finding: f.Finding, Unplaced: !f.Anchored && f.Place != ""}
	for _, part := range f.Parts() {
		c.Code += fmt.Sprintf("Line %d is long. At the quote it reads: %s\n", part.Number, part.Text)
	}
	return c
}

// candidateSize is the room that a candidate takes in a prompt, with its entry in the task block.
func candidateSize(f finding.Finding) int {
	return len(candidate(f).String()) + len(f.Path) + len(f.Title) + 60
}

// candidates returns a batch's findings as a prompt takes them, and their ids.
func (u Unit) candidates() (candidates []prompt.Candidate, ids []string) {
	for _, f := range u.Findings {
		candidates, ids = append(candidates, candidate(f)), append(ids, f.ID)
	}
	return candidates, ids
}

func verdictsOf(outputs []Output) (all []answer.Verdict) {
	for _, output := range outputs {
		all = append(all, output.Verdicts...)
	}
	return all
}
