package stage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
)

// summary describes each shard for the stages that follow.
var summary = &Kind{
	Name: "summary", Keys: []string{"prompt", "prompt_file"}, Staff: OneAgent, Gives: Summary,
	Plan: shards,
	Run: func(ctx context.Context, w *Work) Output {
		p := prompt.Summary(w.Label, w.material(w.Unit.Pieces), w.Prompt)
		return Output{Summary: ask(ctx, w.Caller, p, answer.Text)}
	},
	Merge: func(s *Stage, state *State, units []Unit, outputs []Output) error {
		state.Summaries = nil
		var texts []string
		for i, unit := range units {
			summary := shardSummary{Text: outputs[i].Summary}
			if s.Prompt == "" {
				summary.Purpose = strings.TrimSpace(firstSentence().FindString(summary.Text))
			}
			for _, piece := range unit.Pieces {
				summary.Files = append(summary.Files, piece.File)
			}
			state.Summaries, texts = append(state.Summaries, summary), append(texts, summary.Text)
		}
		state.Result.Summary = cmp.Or(strings.Join(texts, "\n\n"), state.Result.Summary)
		return nil
	},
}

type shardSummary struct {
	Files []int  `json:"files"`
	Text  string `json:"text"`
	// Purpose is the opening of a summary that was written to the built-in brief.
	Purpose string `json:"purpose,omitempty"`
}

// firstSentence passes over headings, and stops at 300 characters.
var firstSentence = lazy.Regexp(`(?m)^[^#\n](?:.{0,300}?(?:[.;](?:\s|$)|$)|.{300})`)

// summarised gives each unit the summaries of its own files and then, while there is room, the others.
// A model that sums up a change cannot be kept from naming its defects, so a unit that must form an
// independent opinion is told only the purpose of its own files.
func (s State) summarised(units []Unit, independent bool) []Unit {
	for i, unit := range units {
		var own, others []string
		for _, summary := range s.Summaries {
			switch {
			case !slices.ContainsFunc(summary.Files, unit.shows):
				others = append(others, summary.Text)
			case independent:
				own = append(own, cmp.Or(summary.Purpose, summary.Text))
			default:
				own = append(own, summary.Text)
			}
		}
		var text strings.Builder
		for _, part := range append(own, others...) {
			if text.Len() > 0 && text.Len()+len(part) > change.Margin(s.Capacity) {
				break
			}
			text.WriteString(part + "\n\n")
		}
		units[i].Summary = strings.TrimSpace(text.String())
	}
	return units
}
