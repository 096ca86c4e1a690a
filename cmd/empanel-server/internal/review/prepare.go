package review

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.temporal.io/sdk/activity"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// prepared is a job as this worker has rebuilt it.
type prepared struct {
	*pipeline.Review
	config *config.Config
	digest string
	// meters holds a *meter for each running unit, by its meterKey.
	meters sync.Map
	// finished says that it is not to be kept once it is idle.
	finished atomic.Bool
	closers  []func()
}

func (p *prepared) close() {
	for _, close := range slices.Backward(p.closers) {
		close()
	}
}

// open returns the job's review, unless this worker would not give the one that was planned.
func (a *activities) open(ctx context.Context, j job) (*prepared, func(), error) {
	runID := activity.GetInfo(ctx).WorkflowExecution.RunID
	p, release, err := a.cache.get(ctx, runID, func() (*prepared, error) { return a.prepare(ctx, j) })
	// A review that began under an earlier release has a shorter digest, and one that has not begun has none.
	if err == nil && !strings.HasPrefix(p.digest, j.Digest) {
		release()
		return nil, nil, fmt.Errorf("a worker's config or executors differ from those that began the review "+
			"(%s, not %s); give all workers the same", p.digest, j.Digest)
	}
	return p, release, err
}

func (a *activities) prepare(ctx context.Context, j job) (_ *prepared, err error) {
	p := &prepared{}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	// The snapshot outlives this activity.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	keep := context.AfterFunc(ctx, end)
	p.closers = append(p.closers, end)
	request, err := a.request(life, j, p)
	if err != nil {
		return nil, err
	}
	request.Past, request.Fresh, request.Events = j.Past, j.Fresh, p.event
	if p.config = request.Config; j.NoProofs {
		withoutProofs(p.config)
	}
	if p.Review, err = pipeline.Prepare(life, request); err != nil {
		return nil, err
	}
	p.closers, p.digest = append(p.closers, p.Close), p.Digest()
	if !keep() {
		return nil, ctx.Err()
	}
	return p, nil
}

// request takes the job's snapshot and loads its config. What must be closed is added to p.
func (a *activities) request(ctx context.Context, j job, p *prepared) (r pipeline.Request, err error) {
	c, err := a.client(j.Pull)
	if err != nil {
		return r, err
	}
	// All repositories share the state folder, so that one limit bounds it. Each has its own mirror,
	// and a saved call is found only by the content of both trees and the whole prompt.
	mirror, err := c.Fetch(ctx, a.StateDir, j.Base, j.Head)
	if err != nil {
		return r, passing{err}
	}
	p.closers = append(p.closers, func() { _ = mirror.Close() })
	snap, err := snapshot.Take(ctx, snapshot.Target{Dir: mirror.Dir, StateDir: a.StateDir, Base: j.Base, Head: j.Head})
	if err != nil {
		return r, err
	}
	p.closers = append(p.closers, func() { _ = snap.Close() })
	snap.Branch = j.Branch
	snap.Description = fmt.Sprintf("%s#%d (%.7s) since %.7s", j.Repo, j.Number, snap.HeadCommit, snap.BaseCommit)
	r = pipeline.Request{Snapshot: snap, Builtins: a.Builtins, StateDir: a.StateDir, Gate: true, Context: j.Context}
	r.Config, err = config.Load(ctx, a.configOptions().ForGate(snap))
	return r, err
}

func withoutProofs(cfg *config.Config) {
	all := len(cfg.Stages)
	cfg.Stages = slices.DeleteFunc(cfg.Stages, func(s config.Stage) bool { return s.Kind == config.Prove })
	if len(cfg.Stages) < all {
		cfg.Notes = append(cfg.Notes, "No proof was run, as this is a fork's request and prove_forks is off.")
	}
}

// configOptions leaves out the environment and the user's own config, which differ between machines.
func (o Options) configOptions() config.Options {
	file := o.Settings.Config
	return config.Options{Dir: filepath.Dir(file), File: file, StateDir: o.StateDir, Tune: true}
}
