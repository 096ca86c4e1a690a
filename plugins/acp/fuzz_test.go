package acp

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

// The outcome comes from the rpc loop, so this covers only the updates and the ending.
func FuzzStream(f *testing.F) {
	type event struct {
		Params struct{ Update update }
		Result ending
	}
	streamtest.Fuzz(f, "agent_message_chunk", func(process *agent.Process, events []event) sdk.Outcome {
		r := &run{Process: process, gemini: true, tools: map[string]*tool{}, report: func(sdk.Progress) {}}
		for _, e := range events {
			if r.add(e.Params.Update) != nil {
				return sdk.Failure{}
			}
			r.addEnding(e.Result)
		}
		if strings.TrimSpace(r.answer.String()) == "" {
			return agent.NoText
		}
		return sdk.Success{Text: r.answer.String()}
	})
}
