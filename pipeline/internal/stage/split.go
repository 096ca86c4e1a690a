package stage

import (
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
	for _, f := range slices.SortedStableFunc(slices.Values(candidates), finding.ByPlace) {
		f.Excerpt = nil
		piece, shown := c.Around(f.Finding, max(512, min(nearby, capacity/3)))
		cost := func(in Unit) int {
			n := candidateSize(f)
			if shown && !slices.Contains(in.Pieces, piece) {
				n += shard.Size(c.Slice(piece))
				for title, ruleSize := range c.RuleSizes(piece.File, capacity) {
					n += ruleSize - rules[title]
				}
			}
			return n
		}
		last := len(units) - 1
		if last < 0 || len(units[last].Findings) == maxCandidates || size+cost(units[last]) > capacity {
			units, size, rules = append(units, Unit{}), 0, map[string]int{}
		}
		unit := &units[len(units)-1]
		size += cost(*unit)
		unit.Findings = append(unit.Findings, f)
		if shown && !slices.Contains(unit.Pieces, piece) {
			unit.Pieces = append(unit.Pieces, piece)
			maps.Copy(rules, c.RuleSizes(piece.File, capacity))
		}
	}
	return units
}

// candidateSize is the room that a candidate takes in a prompt, with its entry in the task block.
func candidateSize(f finding.Finding) int {
	return len(prompt.Candidate{ID: f.ID, Finding: f.Finding}.String()) + len(f.Path) + len(f.Title) + 60
}

// candidates returns a batch's findings as a prompt takes them, and their ids.
func (u Unit) candidates() (candidates []prompt.Candidate, ids []string) {
	for _, f := range u.Findings {
		candidates, ids = append(candidates, prompt.Candidate{ID: f.ID, Finding: f.Finding}), append(ids, f.ID)
	}
	return candidates, ids
}

func verdictsOf(outputs []Output) (all []answer.Verdict) {
	for _, output := range outputs {
		all = append(all, output.Verdicts...)
	}
	return all
}
