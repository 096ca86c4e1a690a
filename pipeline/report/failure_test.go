package report

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func TestAFailureComesWithItsOwnAdvice(t *testing.T) {
	for want, e := range map[string]pipeline.Execution{
		"`context_window`": {Executor: "api", StopReason: sdk.StopError, Permanent: true,
			Error: "request (36017 tokens) exceeds the available context size (8192 tokens)"},
		"Mend the cause":     {Executor: "api", StopReason: sdk.StopError, Permanent: true, Error: "HTTP 401"},
		"`timeout`":          {Executor: "api", StopReason: sdk.StopTimeout},
		"ran out of room":    {Executor: "api", StopReason: sdk.StopLength},
		"`model_aliases`":    {Executor: "api", StopReason: pipeline.StopModelMismatch},
		"`budget`":           {Executor: "api", StopReason: pipeline.StopBudget},
		"use a stronger one": {Executor: "api", StopReason: pipeline.StopInvalidOutput},
		"`enabled: false`":   {StopReason: sdk.StopError},
	} {
		_, got, _ := strings.Cut(Failures(&pipeline.Result{Failures: []pipeline.Execution{e}}), "What to do next:")
		if !strings.Contains(got, want) {
			t.Errorf("no %s for %+v:%s", want, e, got)
		}
	}
}
