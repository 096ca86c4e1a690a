package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// Start asks each agent for its model, sizes the shards and accounts for every file. It spends no tokens.
func (r *Review) Start(ctx context.Context) (State, error) {
	snap, now := r.request.Snapshot, time.Now()
	state := State{Result: Result{
		SchemaVersion: schemaVersion, Pipeline: r.request.Config.Pipeline, Status: Planned, StartedAt: now, Notes: slices.Concat(r.notes, r.changeNotes),
		RunID:  strings.Replace(now.UTC().Format("20060102-150405.000"), ".", "-", 1) + strings.ToLower(rand.Text()[:3]),
		Change: Change{Snapshot: snap.ID, Description: snap.Description, Dir: snap.Dir, BaseCommit: snap.BaseCommit, HeadCommit: snap.HeadCommit},
	}}
	for _, f := range r.files {
		file := File{Path: f.Path, OldPath: f.OldPath, Change: f.Change, State: Pending, Reason: f.Skip}
		if f.Skip != "" {
			file.State = Skipped
		}
		state.Result.Files = append(state.Result.Files, file)
	}
	state.models = r.probe(ctx)
	r.fingerprint(&state)
	if r.request.Incremental && !r.request.Fresh {
		if err := r.reuse(&state); err != nil {
			return state, err
		}
	}
	if err := r.size(&state); err != nil {
		return state, err
	}
	r.seat(&state)
	r.estimate(&state)
	if !slices.ContainsFunc(r.files, func(f snapshot.File) bool { return f.Skip == "" }) {
		state.Result.Status = Empty
	}
	return state, nil
}

// probe opens one session of each agent and leaves it for the first call. An agent that fails
// here fails that call in the same way, where the failure can be attributed and recovered.
func (r *Review) probe(ctx context.Context) map[string]sdk.Model {
	sessions := map[string]*session{}
	for _, m := range r.members() {
		if m.agent.executor != nil && len(m.files) > 0 && !r.request.DryRun {
			sessions[m.agent.id()] = r.warm(m.agent, 1)
		}
	}
	models := map[string]sdk.Model{}
	for id, s := range sessions {
		if s.wait(ctx) == nil && s.Model != nil {
			models[id] = *s.Model
		}
	}
	return models
}

const (
	// defaultWindow is assumed for a model whose context neither config nor its executor gives.
	defaultWindow = 128000
	// bytesPerToken is low for code, so that a shard errs on the small side.
	bytesPerToken = 3
	// promptShare is the percentage of the context that a prompt may fill. The rest is for what
	// the agent reads, thinks and answers.
	promptShare = 60
)

// size finds the capacity that fits the smallest context on the panel.
func (r *Review) size(state *State) error {
	cfg := r.request.Config
	state.capacity = cfg.MaxShardTokens * bytesPerToken
	advice := "raise max_shard_tokens"
	var files []int
	for _, s := range r.stages {
		for _, m := range s.members {
			if m.agent.executor == nil || len(m.files) == 0 {
				continue
			}
			files = append(files, m.files...)
			window := cmp.Or(m.agent.ContextWindow, state.models[m.agent.id()].ContextWindow, defaultWindow)
			room := window*bytesPerToken*promptShare/100 - r.fixedSize(s, m)
			if room -= 2 * sideNote(room); room < state.capacity {
				state.capacity = room
				advice = fmt.Sprintf("%s has a context of %d tokens; use a model with a larger one, or correct context_window", m.label, window)
			}
		}
	}
	if _, err := r.split(slices.Compact(slices.Sorted(slices.Values(files))), state.capacity); err != nil {
		return fmt.Errorf("%w: %s", err, advice)
	}
	return nil
}

// fixedSize is the size of a member's prompt before any file is put in.
func (r *Review) fixedSize(s stage, m *member) int {
	brief := r.request.Config.Reviewers[m.name].Prompt + s.Prompt
	return len(prompt.System(false)) + len(prompt.Review(m.label, prompt.Material{Context: r.context}, brief).String())
}

// seat lists the members of every stage in the result.
func (r *Review) seat(state *State) {
	result := &state.Result
	for _, s := range r.stages {
		listed := Stage{Name: s.Name, Kind: s.Kind, Members: []Member{}}
		for _, m := range s.members {
			seat := Member{
				Label: m.label, State: Pending, Executor: m.agent.Executor, Thinking: m.agent.Thinking, Files: len(r.pending(*state, m)),
				Model: cmp.Or(m.agent.Model, state.models[m.agent.id()].String()),
			}
			if seat.Files == 0 {
				seat.State = NotNeeded
			} else if s.Kind == config.Review {
				result.Reviewers.Total++
			}
			result.Scripted = result.Scripted || m.agent.executor != nil && m.agent.executor.Capabilities.Scripted
			listed.Members = append(listed.Members, seat)
		}
		result.Stages = append(result.Stages, listed)
	}
}

// pending returns the member's files that are still to be reviewed.
func (r *Review) pending(state State, m *member) []int {
	reusable := r.reusable(m)
	return slices.DeleteFunc(slices.Clone(m.files), func(i int) bool { return reusable && state.Result.Files[i].State == Reused })
}

func (r *Review) estimate(state *State) {
	var total sdk.Usage
	ahead, unpriced := *state, ""
	for ; ahead.next < len(r.stages); ahead.next++ {
		s := r.stages[ahead.next]
		for _, unit := range r.Plan(ahead) {
			m := s.member(unit.Label)
			if m.agent.executor == nil {
				continue
			}
			price := cmp.Or(sdk.Price(m.agent.Price), state.models[m.agent.id()].Price)
			if price == (sdk.Price{}) {
				unpriced = m.label
			}
			total = total.Add(budget.Estimate(r.promptSize(unit), price))
			state.Result.Estimate.Calls++
		}
	}
	state.Result.Estimate.Tokens, state.Result.Estimate.CostUSD = total.Tokens(), total.CostUSD
	if !r.ledger.Fits(total) {
		state.Result.Notes = append(state.Result.Notes, fmt.Sprintf("The estimate, %d tokens, is over the budget. Unless calls are already saved, the run will stop early.", total.Tokens()))
	}
	if unpriced != "" && r.request.Config.Budget.MaxUSD > 0 && !r.request.DryRun {
		state.Result.Notes = append(state.Result.Notes, "No price is known for the model of "+unpriced+", so budget.max_usd counts only what its executor reports. Set price to be sure.")
	}
}
