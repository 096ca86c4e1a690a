package pi

import (
	"context"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/plugins/internal/streamtest"
	"github.com/empanel-dev/empanel/sdk"
)

func FuzzStream(f *testing.F) {
	streamtest.Fuzz(f, `"stop"`, func(process *agent.Process, events []event) sdk.Outcome {
		r := &run{Process: process}
		for _, e := range events {
			r.add(e)
		}
		return r.outcome(context.Background(), nil)
	})
}
