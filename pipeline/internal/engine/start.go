package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/sdk"
)

// Start asks each agent for its model, sizes the shards and accounts for every file. It spends no tokens.
func (e *Engine) Start(ctx context.Context) (stage.State, error) {
	snap, now := e.Change.Snapshot, time.Now()
	id := strings.Replace(now.UTC().Format("20060102-150405.000"), ".", "-", 1) + strings.ToLower(rand.Text()[:3])
	state := stage.State{Open: e.Open, Result: record.Result{
		SchemaVersion: record.SchemaVersion, RunID: id, Pipeline: e.Config.Pipeline, Status: record.Planned,
		Scripted: e.Scripted(), StartedAt: now, Notes: slices.Clone(e.Notes),
		Change: record.Change{
			Snapshot: snap.ID, Description: snap.Description, Dir: snap.Dir,
			BaseCommit: snap.BaseCommit, HeadCommit: snap.HeadCommit,
		},
	}}
	for _, pack := range e.Config.Packs {
		state.Result.Packs = append(state.Result.Packs, record.Pack(pack))
	}
	status := record.Empty
	for _, f := range e.Change.Files {
		file := record.File{Path: f.Path, OldPath: f.OldPath, Change: f.Change, State: record.Skipped, Reason: f.Skip}
		if f.Skip == "" {
			file.State, status = record.Pending, record.Planned
		}
		state.Result.Files = append(state.Result.Files, file)
	}
	var agents []caller.Agent
	for _, m := range e.Members() {
		if m.Calls() && len(m.Files) > 0 && !e.DryRun {
			agents = append(agents, m.Agent)
		}
	}
	state.Models = e.Host.Probe(ctx, agents...)
	e.fingerprint(&state)
	if e.Incremental || e.Last != nil {
		if err := e.reuse(&state); err != nil {
			return state, err
		}
	}
	if err := e.Size(&state); err != nil {
		return state, err
	}
	e.listMembers(&state)
	e.estimate(&state)
	state.Result.Status = status
	return state, nil
}

func (e *Engine) listMembers(state *stage.State) {
	result := &state.Result
	for _, s := range e.Stages {
		listed := record.Stage{Name: s.Name, Kind: s.Kind.Name, Members: []record.Member{}}
		for _, m := range s.Members {
			member := record.Member{
				Label: m.Label, State: record.Pending, Executor: m.Agent.Executor, Thinking: m.Agent.Thinking,
				Model: cmp.Or(m.Agent.Model, state.Models[m.Agent.ID()].String()), Files: len(m.Pending(*state)),
				LeftOut: m.LeftOut,
			}
			if member.Files == 0 {
				member.State = record.NotNeeded
			} else if m.Reviewer != "" {
				result.Reviewers.Total++
			}
			listed.Members = append(listed.Members, member)
		}
		result.Stages = append(result.Stages, listed)
	}
}

func (e *Engine) estimate(state *stage.State) {
	var total sdk.Usage
	result, unpriced := &state.Result, ""
	for ahead := *state; ahead.Next < len(e.Stages); ahead.Next++ {
		for _, unit := range e.Plan(ahead) {
			m := e.Stages[ahead.Next].Labelled(unit.Label)
			if !m.Calls() {
				continue
			}
			price := m.Agent.PriceOf(state.Models[m.Agent.ID()])
			if price == (sdk.Price{}) {
				unpriced = m.Label
			}
			total = total.Add(budget.Estimate(e.promptSize(unit), price))
			result.Estimate.Calls++
		}
	}
	result.Estimate.Tokens, result.Estimate.CostUSD = total.Tokens(), total.CostUSD
	if !budget.Limit(e.Config.Budget).Fits(total) {
		estimate := fmt.Sprint(total.Tokens(), " tokens")
		if e.Config.Budget.MaxUSD > 0 {
			estimate += fmt.Sprintf(" or $%.2f", total.CostUSD)
		}
		result.Notes = append(result.Notes, "The estimate, "+estimate+", is over the budget. "+
			"Unless calls are already saved, the run will stop early.")
	}
	if unpriced != "" && e.Config.Budget.MaxUSD > 0 && !e.DryRun {
		result.Notes = append(result.Notes, "No price is known for the model of "+unpriced+
			", so budget.max_usd counts only what its executor reports. Set price to be sure.")
	}
}
