package claude

import (
	"context"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

func FuzzStream(f *testing.F) {
	streamtest.Fuzz(f, `end_turn`, func(process *agent.Process, events []event) sdk.Outcome {
		r := &run{Process: process}
		r.Model = &sdk.Model{ID: "claude-sonnet-5-6"}
		for _, e := range events {
			r.add(e)
		}
		return r.outcome(context.Background(), nil)
	})
}
