package claude

import (
	"context"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

// The answer ends with the first result, which is no error, ends the turn and came after no compaction.
func FuzzStream(f *testing.F) {
	type line struct {
		Type, Subtype, Result string
		IsError               bool   `json:"is_error"`
		StopReason            string `json:"stop_reason"`
	}
	streamtest.Fuzz(f, func(process *agent.Process, prompt sdk.Prompt) sdk.Outcome {
		r := &run{Process: process}
		r.Model = &sdk.Model{ID: "claude-sonnet-5-6"}
		return r.prompt(context.Background(), prompt)
	}, func(lines []line, text string) bool {
		for _, l := range lines {
			if l.Type == "result" || l.Type == "system" && l.Subtype == "compact_boundary" {
				return l.Type == "result" && !l.IsError && l.StopReason == "end_turn" &&
					strings.HasSuffix(text, l.Result)
			}
		}
		return false
	})
}
