package review

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
)

// starts stands in for Temporal, and counts the workflows that are started.
type starts struct {
	client.Client
	count  int
	status enums.WorkflowExecutionStatus
}

func (s *starts) ExecuteWorkflow(context.Context, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun,
	error) {
	s.count++
	return nil, nil
}

func (s *starts) DescribeWorkflow(context.Context, string, string) (*client.WorkflowExecutionDescription, error) {
	described := &client.WorkflowExecutionDescription{}
	described.Status = s.status
	return described, nil
}

func TestASweepStartsOnlyTheReviewsThatAreMissing(t *testing.T) {
	l, temporal := newLab(t, "", finds), &starts{status: enums.WORKFLOW_EXECUTION_STATUS_RUNNING}
	hub := l.Settings.Forges["hub"]
	hub.SweepAge = 24 * time.Hour
	l.Settings.Forges["hub"], l.Temporal = hub, temporal
	var requests atomic.Int32
	var scarce atomic.Bool
	l.github.Set(func(s *forgetest.State) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if requests.Add(1); scarce.Load() {
				w.Header().Set("X-RateLimit-Limit", "5000")
				w.Header().Set("X-RateLimit-Remaining", "2000")
			}
			serve.ServeHTTP(w, r)
		}
	})
	env := l.suite.NewTestActivityEnvironment()
	env.RegisterActivity(l.activities)
	sweeps := func(what string, want int, change func(*forgetest.State)) {
		t.Helper()
		l.github.Set(change)
		temporal.count = 0
		requests.Store(0)
		must(env.ExecuteActivity(do.Sweep, Delivery{Pull: Pull{Forge: "hub"}}))
		equal(t, []any{what, temporal.count}, []any{what, want})
	}
	same, c := func(*forgetest.State) {}, must(l.client(l.delivery.Pull))
	aged := func(age time.Duration) func(*forgetest.State) {
		return func(s *forgetest.State) { s.Updated = time.Now().Add(-age) }
	}

	sweeps("an old one with no status", 0, aged(48*time.Hour))
	scarce.Store(true)
	sweeps("with little of the rate limit left", 0, aged(0))
	scarce.Store(false)
	sweeps("a new one with no status", 1, same)
	must(0, c.SetPending(t.Context(), l.delivery.Head))
	sweeps("one that has just begun", 0, same)
	sweeps("one that takes long", 0, aged(time.Hour))
	temporal.status = enums.WORKFLOW_EXECUTION_STATUS_TERMINATED
	sweeps("one that was terminated", 1, same)

	passed := &pipeline.Result{Status: pipeline.Complete, Change: pipeline.Change{HeadCommit: l.delivery.Head}}
	must(0, c.SetStatus(t.Context(), passed, ""))
	sweeps("one that has passed", 0, aged(48*time.Hour))
	sweeps("the same again", 0, same)
	equal(t, requests.Load(), int32(3)) // Two list the repositories, and one its requests.
	sweeps("an old one with another target", 1, func(s *forgetest.State) { s.Target = "release" })
	sweeps("a fork's with another target", 0, func(s *forgetest.State) { s.Fork = true })
	equal(t, l.forge(), "0 pending success failure")
}
