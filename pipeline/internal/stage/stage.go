package stage

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
)

// Pipeline is the stages of a run, and what they all work on.
type Pipeline struct {
	Stages []*Stage
	Change *change.Change
	Past
	MaxShardTokens int
	// Gate says that the change must have no say in its review.
	Gate bool
	// StateDir is hidden from all that runs in a sandbox.
	StateDir string

	placing sync.Once
	placer  *finding.Placer
}

// Placer returns a placer for one goroutine. All those of a run share the files that they have read.
func (p *Pipeline) Placer() *finding.Placer {
	p.placing.Do(func() { p.placer = finding.NewPlacer(p.Change) })
	return p.placer.For(nil)
}

// Members returns those of every stage.
func (p *Pipeline) Members() (all []*Member) {
	for _, s := range p.Stages {
		all = append(all, s.Members...)
	}
	return all
}

// Scripted reports whether a script answers for any member.
func (p *Pipeline) Scripted() bool {
	scripted := func(m *Member) bool { return m.Calls() && m.Agent.Program.Capabilities.Scripted }
	return slices.ContainsFunc(p.Members(), scripted)
}

// Stage is a stage of the config with its plugins found.
type Stage struct {
	Pipeline     *Pipeline
	Kind         *Kind
	Name, Prompt string
	// Config is the stage as config has it. Its kind reads its own keys with [keys].
	Config  json.RawMessage
	Members []*Member
	// LeftOut says that its `when` does not hold.
	LeftOut bool

	benches benches
}

func keys[T any](s *Stage) (own T) {
	_ = json.Unmarshal(s.Config, &own) // Package config has checked them.
	return own
}

// Labelled returns the member with the label.
func (s *Stage) Labelled(label string) *Member {
	return s.Members[slices.IndexFunc(s.Members, func(m *Member) bool { return m.Label == label })]
}

// Lifecycle names the events of the stage's members.
func (s *Stage) Lifecycle() record.Lifecycle {
	if s.Kind.Staff == Reviewers {
		return record.OfReviewer
	}
	return record.OfUnit
}

// Member is a reviewer instance, or whoever does the work of a stage of another kind.
type Member struct {
	Label string
	// Plugin, if there is one, has Timeout for each request.
	Plugin  *launch.Program
	Timeout time.Duration
	// Agent is the zero value when the member makes no call.
	Agent caller.Agent
	// Files index the change's.
	Files []int
	// LeftOut says which condition of its own `when`, or its stage's, does not hold.
	LeftOut string

	// Reviewer is the name that a reviewer has in config, Brief its prompt, and Exempt lets its
	// findings skip validation.
	Reviewer, Brief string
	Exempt          bool
}

// Calls reports whether the member has an agent.
func (m *Member) Calls() bool { return m.Agent.Program != nil }

// Reusable reports whether an earlier run's result can stand for the member. Linters and other
// people's plugins always run again, since the host cannot tell when they were edited.
func (m *Member) Reusable() bool { return m.Plugin == nil || m.Calls() && m.Plugin.BuiltIn }

// Pending returns the member's files that are still to be reviewed.
func (m *Member) Pending(state State) []int {
	reused := func(i int) bool { return m.Reusable() && state.Result.Files[i].State == record.Reused }
	return slices.DeleteFunc(slices.Clone(m.Files), reused)
}
