package review

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/access"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
)

var (
	reviews = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "empanel_reviews_total", Help: "Reviews that ended, by status."}, []string{"status"})
	reviewsOpen  = gauge("empanel_reviews_open", "Reviews whose tree this worker holds.")
	unitsRunning = gauge("empanel_units_running", "Units that are running.")
	unitSlots    = gauge("empanel_unit_slots", "The most units that may run.")
	tokens       = promauto.NewCounter(prometheus.CounterOpts{Name: "empanel_tokens_total", Help: "Tokens spent."})
	dollars      = promauto.NewCounter(prometheus.CounterOpts{
		Name: "empanel_cost_usd_total", Help: "US dollars spent, where the price is known."})
	unitSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "empanel_unit_seconds", Help: "How long units ran, by outcome.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 12)}, []string{"outcome"})
)

func gauge(name, help string) prometheus.Gauge {
	return promauto.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
}

// Options sets up a worker.
type Options struct {
	Settings *settings.Settings
	Forges   *access.Forges
	Builtins map[string][]string
	StateDir string

	Temporal client.Client
	Queue    string
	// Units is the most that run at once.
	Units int
	// Grace is how long running units get to finish when the worker stops.
	Grace time.Duration
}

// activities has one exported method for each activity. It embeds nothing that has one.
type activities struct {
	Options
	cache cache
	// swept holds, by repository, the stamps of the requests that the last sweep here found settled.
	swept sync.Map
}

func newActivities(o Options) *activities {
	return &activities{Options: o, cache: cache{spare: max(2*o.Units, 8), entries: map[string]*entry{}}}
}

// Check finds what would fail every review.
func Check(ctx context.Context, o Options) error {
	cfg, err := config.Load(ctx, o.configOptions())
	if err != nil {
		return err
	}
	if err := o.Settings.Daily.Check(cfg.Budget); err != nil {
		return err
	}
	if cfg.Executor != "" {
		cfg.Detect = nil // Or Examine would start each of those too.
	}
	// A worker without its key or its agent would take units from those that have them.
	if _, err := pipeline.Examine(ctx, pipeline.Request{Config: cfg, Builtins: o.Builtins}); err != nil {
		return err
	}
	if err := os.MkdirAll(o.StateDir, 0o700); err != nil {
		return fmt.Errorf("%w; give --state-dir a writable folder", err)
	}
	return nil
}

// Work runs reviews until ctx ends, and then stops in good order.
func Work(ctx context.Context, o Options) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	a := newActivities(o)
	defer a.cache.close()
	unitSlots.Set(float64(o.Units))
	options := worker.Options{
		MaxConcurrentActivityExecutionSize: max(o.Units, 16),
		MaxHeartbeatThrottleInterval:       o.Settings.LostAfter / beats,
		WorkerStopTimeout:                  o.Grace,
		// A large review's payloads take a while to decode on a busy machine.
		DeadlockDetectionTimeout: 8 * time.Second,
		Interceptors:             []interceptor.WorkerInterceptor{&masker{}},
		OnFatalError:             func(err error) { fail(final{err}) },
	}
	rest := worker.New(o.Temporal, o.Queue, options)
	register(rest)
	options.MaxConcurrentActivityExecutionSize, options.DisableWorkflowWorker = o.Units, true
	slots := worker.New(o.Temporal, o.Queue+unitQueue, options)

	stopDays, err := o.keepDays()
	if err != nil {
		return err
	}
	defer stopDays()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, w := range []worker.Worker{rest, slots} {
		w.RegisterActivity(a)
		if err := w.Start(); err != nil {
			return fmt.Errorf("cannot start the worker; check --namespace: %w", err)
		}
		defer stopping.Go(w.Stop)
	}
	if err := o.schedule(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	if err, fatal := errors.AsType[final](context.Cause(ctx)); fatal {
		return err
	}
	return nil
}

type registry interface {
	RegisterWorkflowWithOptions(any, workflow.RegisterOptions)
}

func register(r registry) {
	r.RegisterWorkflowWithOptions(deliver, workflow.RegisterOptions{Name: deliveryWorkflow})
	r.RegisterWorkflowWithOptions(review, workflow.RegisterOptions{Name: reviewWorkflow})
	r.RegisterWorkflowWithOptions(sweep, workflow.RegisterOptions{Name: sweepWorkflow})
	r.RegisterWorkflowWithOptions(ask, workflow.RegisterOptions{Name: askWorkflow})
	r.RegisterWorkflowWithOptions(keepDay, workflow.RegisterOptions{Name: dayWorkflow})
}
