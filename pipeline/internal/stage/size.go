package stage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// defaultWindow is assumed for a model whose context neither config nor its executor gives.
	defaultWindow = 128000
	// BytesPerToken is low for code, so that a shard errs on the small side.
	BytesPerToken = 3
	// promptShare is the percentage of the context that a prompt may fill. The rest is for what
	// the agent reads, thinks and answers.
	promptShare = 60
)

// Size sets the capacity that fits the smallest context on the panel, and checks that every file fits it.
func (p *Pipeline) Size(state *State) error {
	state.Capacity = p.MaxShardTokens * BytesPerToken
	advice := "raise max_shard_tokens"
	var files []int
	for _, s := range p.Stages {
		for _, m := range s.Members {
			if !m.Calls() || len(m.Files) == 0 {
				continue
			}
			files = append(files, m.Files...)
			room, window := Room(m.Agent, state.Models[m.Agent.ID()], s.FixedSize(m, state.Context))
			if room < state.Capacity {
				const small = "%s has a context of %d tokens; use a model with a larger one, or correct context_window"
				state.Capacity, advice = room, fmt.Sprintf(small, m.Label, window)
			}
		}
	}
	if _, err := p.Change.Split(slices.Compact(slices.Sorted(slices.Values(files))), state.Capacity); err != nil {
		return fmt.Errorf("%w: %s", err, advice)
	}
	note := p.Change.CutNote(state.Capacity)
	if note != "" && len(files) > 0 && !slices.Contains(state.Result.Notes, note) {
		state.Result.Notes = append(slices.Clip(state.Result.Notes), note)
	}
	return nil
}

// Room returns the bytes that the agent's context leaves for a diff after the fixed part of a prompt.
func Room(a caller.Agent, resolved sdk.Model, fixed int) (room, window int) {
	window = cmp.Or(a.Window(resolved), defaultWindow)
	room = window*BytesPerToken*promptShare/100 - fixed
	return room - 2*change.Margin(room), window
}

// FixedSize is the size of a member's prompt before any file is put in.
func (s *Stage) FixedSize(m *Member, context []prompt.Block) int {
	context = slices.Concat(s.Pipeline.Change.Context, context)
	empty := prompt.Review(m.Label, prompt.Material{Context: context}, m.Brief+s.Prompt, true)
	return len(prompt.System(false)) + len(empty.String())
}
