package pipeline

import (
	"context"
	"fmt"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
)

// Fixer makes calls that edit files. All of its calls share one budget, and may run concurrently.
type Fixer struct {
	// Notes are for the user, such as which executor was detected.
	Notes []string
	// Scripted says that the fixes come from a script, not from a model.
	Scripted bool

	host   *caller.Host
	agent  caller.Agent
	ledger budget.Ledger
}

// Fix is the work of one call.
type Fix struct {
	Label, Prompt string
	Files         []string
	// Root is the folder that the agent may write to. Reset fills it anew before each attempt, so
	// that a recovery finds nothing of the attempt that failed.
	Root  string
	Reset func() error
}

// NewFixer finds the executor of loop.fixer and checks that it can write. It needs no snapshot,
// and spends no tokens.
func NewFixer(ctx context.Context, request Request) (*Fixer, error) {
	if err := request.completeForCalls(); err != nil {
		return nil, err
	}
	cfg, found, blame := request.Config, request.finder(), []string{"executor"}
	defer found.Close()
	if cfg.Loop.Fixer.Executor != "" {
		blame = []string{"loop", "fixer", "executor"}
	}
	agent, err := found.Agent(ctx, cfg.Loop.Fixer.Over(cfg.Agent), blame...)
	if err != nil {
		return nil, err
	}
	can, notes := agent.Program.Capabilities, found.Notes()
	if agent.Write = can.Writes; !can.Writes {
		return nil, fmt.Errorf("the executor %s cannot edit files; name one that can with --executor, "+
			"or for the fixes alone in loop.fixer.executor", agent.Executor)
	}
	if can.Scripted {
		notes = append(notes, "SCRIPTED: the fixes come from a script, not from a model.")
	}
	return &Fixer{notes, can.Scripted, request.host(found), agent, budget.New(budget.Limit(cfg.Budget))}, nil
}

// Run makes the call under the host's policy, and returns the agent's closing words. It succeeded
// if the last execution is OK. It is never a saved call, since its worth is in the files.
func (f *Fixer) Run(ctx context.Context, fix Fix) ([]Execution, string) {
	c := caller.Caller{
		Host: f.host, Agent: f.agent, Ledger: f.ledger, Stage: "fix", Label: fix.Label,
		Lifecycle: record.OfUnit, Reset: fix.Reset,
	}
	c.Agent.Root = fix.Root
	// Reasoning alone is no answer. With no edit, it would be taken for an objection.
	var words string
	executions, _ := c.CallUnsaved(ctx, prompt.Fix(fix.Label, fix.Prompt, fix.Files), func(text string) (err error) {
		words, err = answer.Text(text)
		return err
	})
	end := record.EventOf(UnitComplete, executions[len(executions)-1])
	for _, e := range executions[:len(executions)-1] {
		end.Usage = end.Usage.Add(e.Usage)
	}
	if end.Error != "" {
		end.Event = UnitFailed
	}
	f.host.Emit(end)
	return twin.Of[[]Execution](executions), words
}
