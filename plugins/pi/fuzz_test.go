package pi

import (
	"context"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

// The answer is the last message, which ended with "stop" and came after no compaction.
func FuzzStream(f *testing.F) {
	type line struct {
		Type    string
		Message struct {
			Role, StopReason string
			Content          []struct{ Type, Text string }
		}
	}
	streamtest.Fuzz(f, func(process *agent.Process, prompt sdk.Prompt) sdk.Outcome {
		r := &run{Process: process}
		return r.outcome(context.Background(), r.follow(context.Background(), prompt))
	}, func(lines []line, text string) (whole bool) {
		compacted := false
		for _, l := range lines {
			compacted = compacted || l.Type == "compaction_start"
			if l.Message.Role != "assistant" || l.Type != "message_start" && l.Type != "message_end" {
				continue
			}
			said := ""
			for _, part := range l.Message.Content {
				if part.Type == "text" {
					said += part.Text
				}
			}
			whole = l.Type == "message_end" && l.Message.StopReason == "stop" && said == text && !compacted
		}
		return whole
	})
}
