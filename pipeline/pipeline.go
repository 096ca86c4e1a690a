// Package pipeline is empanel's host: it puts a snapshot through the stages of a config and
// enforces the policy on every call.
//
// [Run] does it all in one process. A driver that spreads units over machines calls [Prepare] on
// each, and then the methods of [Review].
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/budget"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// Request says what to review, and how.
type Request struct {
	Snapshot *snapshot.Snapshot
	Config   *config.Config
	// Builtins maps the name of each built-in plugin to the command that serves it.
	Builtins map[string][]string
	// StateDir holds saved calls and runs.
	StateDir string

	// Gate takes the guidelines and dismissals from the base, so that the change has no say in its review.
	Gate bool
	// Context is shown to every call, as data.
	Context []Context
	// Recheck holds findings of an earlier run. A first stage asks whether each is fixed.
	Recheck []Finding
	// Notes are put first among the result's.
	Notes []string

	// Fresh ignores saved calls.
	Fresh bool
	// Incremental reviews only the files whose change differs from that of an earlier run.
	Incremental bool
	// DryRun plans the review and makes no call.
	DryRun bool

	// Events, if set, is given each event, one at a time. It must not block for long.
	Events func(Event)
	// Log, if set, gets the logs of the host and its plugins. Wrap its output with [Mask].
	Log hclog.Logger
}

// Context is background for the reviewers, such as a plan or a pull request's description.
type Context struct{ Title, Text string }

// Run reviews the snapshot and saves the result.
//
// An error means that the request is wrong and no model was called. Once calls begin, whatever
// goes wrong, the end of ctx included, gives a result that is [Incomplete].
func Run(ctx context.Context, request Request) (*Result, error) {
	review, err := Prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	defer review.Close()
	state, err := review.Start(ctx)
	if err != nil {
		return nil, err
	}
	if request.DryRun {
		return review.Finish(state), nil
	}
	return review.drive(ctx, state), nil
}

// Review is a request whose config has been checked against its plugins. Its methods may be
// called concurrently.
type Review struct {
	request Request
	log     hclog.Logger
	store   store.Store
	ledger  *budget.Ledger
	secrets []string

	files  []snapshot.File
	stages []stage
	// context and rules are the parts of a prompt that come before the diff; rules by file.
	context []prompt.Block
	rules   [][]prompt.Block
	// dismissed holds the known false alarms.
	dismissed []Finding
	// notes come from the request and the plugins, changeNotes from the snapshot.
	notes, changeNotes []string

	agents pool
	emitMu sync.Mutex
}

func newReview(request Request) *Review {
	cfg := request.Config
	return &Review{
		request: request,
		log:     cmp.Or(request.Log, hclog.NewNullLogger()),
		store:   store.Store(request.StateDir),
		ledger:  budget.New(cfg.Budget.MaxTokens, cfg.Budget.MaxUSD),
		notes:   slices.Concat(request.Notes, cfg.Notes),
	}
}

// Prepare reads the change, and finds and checks every plugin. The caller must call Close.
func Prepare(ctx context.Context, request Request) (*Review, error) {
	if request.Snapshot == nil || request.Config == nil || request.StateDir == "" {
		return nil, errors.New("a request needs a Snapshot, a Config and a StateDir")
	}
	r := newReview(request)
	if err := r.store.Create(); err != nil {
		return nil, err
	}
	var reading sync.WaitGroup
	var readErr error
	reading.Go(func() { readErr = r.readChange(ctx) })
	if !request.DryRun && len(request.Snapshot.Changed) > 0 {
		// Made while the plugins start. If it fails, each unit tries again and reports that.
		reading.Go(func() { _, _ = request.Snapshot.Root(ctx) })
	}
	err := r.resolveStages(ctx)
	reading.Wait()
	if err := cmp.Or(readErr, err); err != nil {
		return nil, err
	}
	r.assignFiles()
	return r, nil
}

// Digest is equal for two reviews only if they have the same config, executors and diff, so that
// one can run the other's units.
func (r *Review) Digest() string {
	parts := []any{r.request.Config, r.context}
	for _, m := range r.members() {
		parts = append(parts, m.label, m.agent.Executor)
	}
	for _, f := range r.files {
		parts = append(parts, f.Path, f.Skip, len(f.Diff))
	}
	return store.Digest(parts...)[:16]
}

// Close ends the agents that were started ahead and never used.
func (r *Review) Close() { r.agents.close() }

var hostSecrets = sync.OnceValue(func() []string { return launch.Secrets(os.Environ()) })

// Mask hides the secrets of this process's environment, and credentials of well-known shapes.
func Mask(text string) string { return secret.Mask(text, hostSecrets()...) }

func (r *Review) mask(text string) string { return secret.Mask(text, r.secrets...) }
