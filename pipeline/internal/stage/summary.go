package stage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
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
	Merge: func(_ *Stage, state *State, units []Unit, outputs []Output) error {
		state.Summaries = nil
		var texts []string
		for i, unit := range units {
			summary := shardSummary{Text: outputs[i].Summary}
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
}

// summarised gives each unit the summaries of its own files and then, while there is room, the others.
func (s State) summarised(units []Unit) []Unit {
	for i, unit := range units {
		var own, others []string
		for _, summary := range s.Summaries {
			if slices.ContainsFunc(summary.Files, unit.shows) {
				own = append(own, summary.Text)
			} else {
				others = append(others, summary.Text)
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
