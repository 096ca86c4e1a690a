package pipeline

import (
	"context"
	"fmt"
	"os"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
)

// Fixer makes calls that edit files. All of its calls share one budget, and may run concurrently.
type Fixer struct {
	// Notes are for the user, such as which executor was detected.
	Notes []string

	review *Review
	agent  agent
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
	cfg, r := request.Config, newReview(request)
	if err := r.store.Create(); err != nil {
		return nil, err
	}
	f := r.finder()
	defer f.close()
	blame := []string{"executor"}
	if cfg.Loop.Fixer.Executor != "" {
		blame = []string{"loop", "fixer", "executor"}
	}
	var m member
	if err := f.resolve(ctx, &m, cfg.Loop.Fixer.Over(cfg.Agent), blame); err != nil {
		return nil, err
	}
	can := m.agent.executor.Capabilities
	if !can.Writes {
		return nil, fmt.Errorf("the executor %s cannot edit files; name one that can with --executor, or for the fixes alone in loop.fixer.executor", m.agent.Executor)
	}
	if can.Scripted {
		f.note("SCRIPTED: the fixes come from a script, not from a model.")
	}
	r.secrets = launch.Secrets(append(os.Environ(), m.agent.executor.named...))
	m.agent.write = true
	return &Fixer{Notes: f.notes, review: r, agent: m.agent}, nil
}

// Run makes the call under the host's policy, and returns the agent's closing words. It succeeded
// if the last execution is OK. It is never a saved call, since its worth is in the files.
func (f *Fixer) Run(ctx context.Context, fix Fix) (executions []Execution, text string) {
	u := &unitRun{Review: f.review, ledger: f.review.ledger, member: &member{label: fix.Label, agent: f.agent}, reset: fix.Reset}
	u.stage.Name, u.agent.root = "fix", fix.Root
	executions, text = u.insist(ctx, prompt.Fix(fix.Label, fix.Prompt, fix.Files), func(string) error { return nil })
	end := u.event("unit-complete", executions[len(executions)-1])
	for _, e := range executions[:len(executions)-1] {
		end.Usage = end.Usage.Add(e.Usage)
	}
	if end.Error != "" {
		end.Event = "unit-failed"
	}
	u.emit(end)
	return executions, text
}
