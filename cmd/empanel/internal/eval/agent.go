package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/config"
)

// bareName is the preset that others are measured against.
const bareName = "bare"

// reviewingAgents returns the agent of each reviewer that is a prompt.
func reviewingAgents(cfg *config.Config) (agents []config.Agent) {
	for _, s := range cfg.Stages {
		for _, name := range s.Reviewers {
			if r := cfg.Reviewers[name]; s.Kind == config.Review && r.Plugin == "prompt" {
				agents = append(agents, r.Over(s.Over(cfg.Agent)))
			}
		}
	}
	return agents
}

// agentOf is the config's own agent, unless no reviewer uses that.
func agentOf(cfg *config.Config) config.Agent {
	agents := reviewingAgents(cfg)
	if len(agents) == 0 || slices.ContainsFunc(agents, func(a config.Agent) bool { return sameAgent(a, cfg.Agent) }) {
		return cfg.Agent
	}
	return agents[0]
}

func sameAgent(a, b config.Agent) bool {
	return a.Executor == b.Executor && a.Model == b.Model && a.Thinking == b.Thinking
}

// answeredAlike also compares what the executor's name stands for, since two files may each define it.
func answeredAlike(a, b *config.Config) bool {
	x, y := a.Executors[a.Executor], b.Executors[b.Executor]
	plugin := cmp.Or(x.Plugin, a.Executor)
	return sameAgent(a.Agent, b.Agent) && reflect.DeepEqual(x, y) &&
		reflect.DeepEqual(a.Plugins[plugin], b.Plugins[plugin])
}

// bareWith gives the preset the agent of cfg, its limits and its choice of files, and nothing that a reviewer reads.
func bareWith(bare config.Config, cfg *config.Config) *config.Config {
	bare.Agent, bare.Detect, bare.RequireVerifiedModel = agentOf(cfg), cfg.Detect, cfg.RequireVerifiedModel
	bare.Executors, bare.Plugins, bare.Packs = cfg.Executors, cfg.Plugins, cfg.Packs
	bare.Exclude, bare.Include = cfg.Exclude, cfg.Include
	bare.Retry, bare.Budget, bare.State, bare.Loop = cfg.Retry, cfg.Budget, cfg.State, cfg.Loop
	bare.MaxConcurrent, bare.MaxShardTokens = cfg.MaxConcurrent, cfg.MaxShardTokens
	return &bare
}

// WithBaselines sets each column's Baseline to a column that runs the preset bare on the same agent,
// and adds those that are missing.
func WithBaselines(ctx context.Context, columns []Column) ([]Column, error) {
	preset, err := config.Load(ctx, config.Options{Pipeline: bareName}) // No file and no variable has a say.
	if err != nil {
		return nil, err
	}
	columns = slices.Clone(columns)
	named := len(columns)
	var bares []*config.Config
	for i, c := range columns {
		bares = append(bares, bareWith(*preset, c.Config))
		own, _ := json.Marshal(c.Config) // Both were read from JSON.
		pure, _ := json.Marshal(bares[i])
		if c.Preset == bareName || slices.Equal(own, pure) {
			columns[i].Config, columns[i].Baseline = bares[i], c.Name
		}
	}
	for i := range named {
		if columns[i].Baseline != "" {
			continue
		}
		at := slices.IndexFunc(columns, func(c Column) bool {
			return c.Baseline == c.Name && answeredAlike(c.Config, bares[i])
		})
		if at < 0 {
			name := bareName
			if slices.ContainsFunc(columns, func(c Column) bool { return c.Name == bareName }) {
				name += " for " + columns[i].Name
			}
			at, columns = len(columns), append(columns, Column{Name: name, Config: bares[i], Baseline: name})
		}
		columns[i].Baseline = columns[at].Name
	}
	return columns, nil
}

// JudgeFrom returns the config of a judge on the executor as a column defines it, or nil if none does.
// What the judge leaves out comes from that column's agent, if that runs on the same executor.
func JudgeFrom(columns []Column, judge config.Agent) *config.Config {
	for _, c := range columns {
		cfg, own := *c.Config, agentOf(c.Config)
		_, isExecutor := cfg.Executors[judge.Executor]
		if _, isPlugin := cfg.Plugins[judge.Executor]; !isExecutor && !isPlugin {
			continue
		}
		if own.Executor != judge.Executor {
			own = config.Agent{Timeout: own.Timeout}
		}
		cfg.Agent = judge.Over(own)
		return &cfg
	}
	return nil
}

// standIn returns the judge for when the user names none. One serves all columns, so that they are marked alike.
func standIn(columns []Column) (name string, judge *config.Config) {
	c := columns[max(0, slices.IndexFunc(columns, func(c Column) bool { return len(reviewingAgents(c.Config)) > 0 }))]
	judge = new(*c.Config)
	judge.Agent = agentOf(c.Config)
	return c.Name, judge
}
