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
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/panel"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// Request says what to review, and how.
type Request struct {
	Snapshot *snapshot.Snapshot
	// Config comes from [config.Load], or is built by hand and gets the defaults of [config.Config.Complete].
	Config *config.Config
	// Builtins maps the name of each built-in plugin to the command that serves it.
	Builtins map[string][]string
	// StateDir holds saved calls and runs.
	StateDir string

	// Gate takes the guidelines and dismissals from the snapshot's Tip, so that the change has no say in its review.
	Gate bool
	// Context is shown to every call, as data.
	Context []Context
	// Recheck holds findings of an earlier run. A first stage asks whether each is fixed.
	Recheck []Finding
	// Known holds findings whose history the caller keeps. A finding that is the same as one of them,
	// or as one of Recheck, takes its id.
	Known []Finding
	// Memory, if set, names the branch or pull request under review, within the snapshot's Dir. Its open
	// findings are kept in StateDir, and stay in every result until a recheck or a dismissal closes them.
	Memory string
	// Past, if set, is what forge.Client.Recall gave: the memory that a pull request keeps on its forge. It is
	// read in place of the one that Memory names, and its findings stay open even in a Fresh review.
	Past []byte
	// Notes are put first among the result's.
	Notes []string

	// Fresh ignores saved calls and memory. What it finds is still added to both.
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
	state, err := review.engine.Start(ctx)
	if err != nil {
		return nil, err
	}
	if request.DryRun {
		return twin.Of[*Result](review.engine.Finish(state)), nil
	}
	return twin.Of[*Result](review.engine.Drive(ctx, state)), nil
}

var hostSecrets = sync.OnceValue(func() []string { return launch.Secrets(os.Environ()) })

// Mask hides the secrets of this process's environment, and credentials of well-known shapes.
func Mask(text string) string { return secret.Mask(text, hostSecrets()...) }

// finder returns what finds the request's plugins. The caller must close it.
func (r Request) finder() *panel.Finder {
	log := cmp.Or(r.Log, hclog.NewNullLogger())
	noAgent := func(problems []string) error { return &NoAgentError{problems} }
	return &panel.Finder{Config: r.Config, Builtins: r.Builtins, Log: log, Lenient: r.DryRun, NoAgent: noAgent}
}

// host returns what the request's calls share. The finder must have found their plugins.
func (r Request) host(found *panel.Finder) *caller.Host {
	host := &caller.Host{
		Snapshot: r.Snapshot, Store: store.Store(r.StateDir), Log: found.Log, Secrets: found.Secrets(), Fresh: r.Fresh,
		MaxAttempts: r.Config.Retry.MaxAttempts, RequireVerified: r.Config.RequireVerifiedModel,
	}
	if r.Events != nil {
		host.Events = func(e record.Event) { r.Events(twin.Of[Event](e)) }
	}
	return host
}

var errIncomplete = errors.New("a request needs a Snapshot, a Config and a StateDir")

// complete fills in what the request's config leaves out, and makes the state folder.
func (r *Request) complete() (err error) {
	if r.Config == nil || r.StateDir == "" {
		return errIncomplete
	}
	if r.Config, err = r.Config.Complete(); err != nil {
		return err
	}
	return store.Store(r.StateDir).Create()
}

// completeForCalls is complete for those who make calls of their own, and run no stage.
func (r *Request) completeForCalls() error {
	if r.Config != nil {
		r.Config = new(*r.Config)
		r.Config.Stages, r.Config.Reviewers = nil, nil
	}
	return r.complete()
}

func (r Request) readChange(ctx context.Context) (*change.Change, error) {
	cfg := r.Config
	o := change.Options{Guidelines: cfg.Guidelines, Expected: cfg.ExpectedGuidelines(), ConfigFiles: cfg.RepoFiles}
	o.Rules = snapshot.Rules{Exclude: cfg.Exclude, Include: cfg.Include, Gate: r.Gate}
	for _, c := range r.Context {
		o.Context = append(o.Context, prompt.Block(c))
	}
	for _, instruction := range cfg.Instructions {
		o.Instructions = append(o.Instructions, change.Instruction(instruction))
	}
	return change.Read(ctx, r.Snapshot, o)
}
