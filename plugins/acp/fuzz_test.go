package acp

import (
	"context"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

// The answer is the end of all that was written before the prompt's own response said end_turn.
func FuzzStream(f *testing.F) {
	type line struct {
		ID     int
		Method string
		Error  *struct{}
		Result struct{ StopReason string }
		Params struct {
			Update struct {
				SessionUpdate string
				Content       struct{ Text string }
			}
		}
	}
	streamtest.Fuzz(f, func(process *agent.Process, prompt sdk.Prompt) sdk.Outcome {
		r := &run{Process: process, tools: map[string]*tool{}}
		if _, err := r.begin(""); err != nil {
			return sdk.Failure{}
		}
		return r.prompt(context.Background(), prompt)
	}, func(lines []line, text string) bool {
		said := ""
		for _, l := range lines {
			update := l.Params.Update
			if l.Method == "session/update" && update.SessionUpdate == "agent_message_chunk" {
				said += update.Content.Text
			}
			if l.ID == 3 && l.Method == "" && l.Error == nil && l.Result.StopReason == "end_turn" &&
				strings.HasSuffix(said, text) {
				return true
			}
		}
		return false
	})
}
