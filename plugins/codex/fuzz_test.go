package codex

import (
	"context"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

// The answer is the last message of a turn that completed, and no command came after it.
func FuzzStream(f *testing.F) {
	type line struct {
		Type string
		Item struct{ Type, Text string }
	}
	streamtest.Fuzz(f, func(process *agent.Process, prompt sdk.Prompt) sdk.Outcome {
		return (&run{Process: process}).prompt(context.Background(), prompt)
	}, func(lines []line, text string) (last bool) {
		for _, l := range lines {
			switch {
			case l.Type == "turn.completed" || l.Type == "turn.failed":
				return last && l.Type == "turn.completed"
			case l.Type == "item.completed" && (l.Item.Type == "agent_message" || l.Item.Type == "command_execution"):
				last = l.Item.Type == "agent_message" && l.Item.Text == text
			}
		}
		return false
	})
}
