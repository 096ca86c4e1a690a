package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
)

// Plan returns the units of the next stage, which may be none. The same state gives the same units.
func (r *Review) Plan(state State) []Unit {
	if state.Done() {
		return nil
	}
	s := r.stages[state.next]
	var units []Unit
	for _, m := range s.members {
		var own []Unit
		switch s.Kind {
		case recheck:
			own = r.batches(slices.Clone(r.request.Recheck), state.capacity)
		case config.Validate:
			own = r.batches(slices.DeleteFunc(slices.Clone(state.candidates), func(f Finding) bool { return !r.validates(s, f) }), state.capacity)
		default:
			own = r.shards(state, s, m)
		}
		for i, unit := range own {
			unit.Stage, unit.Label, unit.Shard, unit.Shards = state.next, m.label, i+1, len(own)
			unit.margin = sideNote(state.capacity)
			if s.Kind != config.Summary {
				unit.summary = state.summaryFor(unit)
			}
			if m.agent.Model == "" {
				unit.defaultModel = state.models[m.agent.id()].String()
			}
			units = append(units, unit)
		}
	}
	// Units that share a prompt prefix run side by side, while the provider has it cached.
	slices.SortStableFunc(units, func(a, b Unit) int { return a.Shard - b.Shard })
	r.share(state, units)
	return units
}

// share divides what is left of the budget among the units, by the size of their prompts.
func (r *Review) share(state State, units []Unit) {
	limit, spent, total := r.request.Config.Budget, state.Result.Usage, 0
	if limit == (config.Budget{}) {
		return
	}
	for _, unit := range units {
		total += r.promptSize(unit)
	}
	for i, unit := range units {
		part := float64(r.promptSize(unit)) / float64(max(total, 1))
		// Never zero, which would be no limit.
		if limit.MaxTokens > 0 {
			units[i].Share.MaxTokens = max(1, int(part*float64(limit.MaxTokens-spent.Tokens())))
		}
		if limit.MaxUSD > 0 {
			units[i].Share.MaxUSD = max(1e-9, part*(limit.MaxUSD-spent.CostUSD))
		}
	}
}

// promptSize is about the size of the unit's first prompt, or 0 if it makes no call.
func (r *Review) promptSize(unit Unit) int {
	s := r.stages[unit.Stage]
	m := s.member(unit.Label)
	if m.agent.executor == nil {
		return 0
	}
	size := r.fixedSize(s, m)
	for _, piece := range unit.pieces {
		size += shard.Size(shard.Slice(r.files[piece.File].File, piece))
	}
	return size
}

// shards gives a member one unit for each shard. One that makes no call has no context to fit.
func (r *Review) shards(state State, s stage, m *member) (units []Unit) {
	files := r.pending(state, m)
	var shards [][]shard.Piece
	if m.agent.executor != nil {
		shards, _ = r.split(files, state.capacity) // Start has shown that every file fits.
	} else if len(files) > 0 {
		shards = [][]shard.Piece{nil}
		for _, i := range files {
			shards[0] = append(shards[0], shard.Piece{File: i, To: len(r.files[i].Diff)})
		}
	}
	for _, pieces := range shards {
		unit := Unit{pieces: pieces}
		for _, f := range state.candidates {
			i, changed := r.fileIndex(f.Path)
			if s.SeeFindings && (!changed || slices.ContainsFunc(pieces, func(p shard.Piece) bool { return p.File == i })) {
				unit.findings = append(unit.findings, f)
			}
		}
		units = append(units, unit)
	}
	return units
}

// validates reports whether the stage judges the finding: one of its reviewers is named, if the
// stage names any, and none is exempt from validation.
func (r *Review) validates(s stage, f Finding) bool {
	named := len(s.Reviewers) == 0
	for _, m := range r.members() {
		if m.name == "" || !slices.Contains(f.Reviewers, m.label) {
			continue
		}
		if validate := r.request.Config.Reviewers[m.name].Validate; validate != nil && !*validate {
			return false
		}
		named = named || slices.Contains(s.Reviewers, m.name)
	}
	return named
}

const (
	// maxCandidates keeps a batch's verdicts well within a model's output.
	maxCandidates = 80
	// nearby is how much of a large file's diff a validator is shown for one candidate. It has
	// tools for the rest.
	nearby = 12 << 10
)

// batches packs candidates, each with the diff around it, into as few calls as hold them.
// Candidates of one file are neighbours, so that the validator can see duplicates.
func (r *Review) batches(candidates []Finding, capacity int) (units []Unit) {
	slices.SortStableFunc(candidates, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.Path, b.Path), a.Line-b.Line) })
	var size int
	var rules map[string]int
	for _, f := range candidates {
		f.Excerpt = nil
		piece, shown := r.around(f, max(512, min(nearby, capacity/3)))
		cost := func(in Unit) int {
			n := len(prompt.Candidate{ID: f.ID, Finding: f.Finding}.String()) + len(f.Path) + len(f.Title) + 60
			if shown && !slices.Contains(in.pieces, piece) {
				n += shard.Size(shard.Slice(r.files[piece.File].File, piece))
				for title, ruleSize := range r.ruleSizes(piece.File) {
					n += ruleSize - rules[title]
				}
			}
			return n
		}
		if last := len(units) - 1; last < 0 || len(units[last].findings) == maxCandidates || size+cost(units[last]) > capacity {
			units, size, rules = append(units, Unit{}), 0, map[string]int{}
		}
		unit := &units[len(units)-1]
		size += cost(*unit)
		unit.findings = append(unit.findings, f)
		if shown && !slices.Contains(unit.pieces, piece) {
			unit.pieces = append(unit.pieces, piece)
			maps.Copy(rules, r.ruleSizes(piece.File))
		}
	}
	return units
}

// around returns the piece of diff that holds the finding's line, or is the first one after it.
func (r *Review) around(f Finding, room int) (piece shard.Piece, shown bool) {
	i, changed := r.fileIndex(f.Path)
	if !changed || r.files[i].Skip != "" {
		return piece, false
	}
	for _, piece = range shard.Cut(i, r.files[i].File, room) {
		for line := range shard.Slice(r.files[i].File, piece).Lines() {
			if f.Side == "old" && line.Old >= f.Line || f.Side == "" && line.New >= f.Line {
				return piece, true
			}
		}
	}
	return piece, true
}

// summaryFor joins the summaries of the unit's own files and then, while there is room, the others.
func (s State) summaryFor(unit Unit) string {
	var own, others []string
	for _, summary := range s.summaries {
		if slices.ContainsFunc(unit.pieces, func(p shard.Piece) bool { return slices.Contains(summary.Files, p.File) }) {
			own = append(own, summary.Text)
		} else {
			others = append(others, summary.Text)
		}
	}
	var text strings.Builder
	for _, part := range append(own, others...) {
		if text.Len() > 0 && text.Len()+len(part) > unit.margin {
			break
		}
		text.WriteString(part + "\n\n")
	}
	return strings.TrimSpace(text.String())
}
