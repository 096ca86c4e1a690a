package pi

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// linger is how long Pi may take to exit once its run has ended. Tests shorten it.
var linger = agent.Linger

// run is one Pi process, and what it has said.
type run struct {
	*agent.Process
	transcript
	rpc bool
}

func start(ctx context.Context, command proc.Command, setup sdk.Setup) (*run, error) {
	process, err := agent.Start(ctx, "Pi", setup, command)
	if err != nil {
		return nil, err
	}
	return &run{Process: process, transcript: transcript{Transcript: agent.Transcript{MayCompact: setup.Write}}}, nil
}

// next returns the next event, or false at the end of the output.
func (r *run) next() (event, bool) {
	var e event
	ok, err := r.Next(&e)
	if err != nil {
		r.Fail(agent.Failed("%v", err))
	}
	if e.Type == "extension_ui_request" && e.Title != resumeTitle { // A dialog would wait for ever.
		r.Tell(map[string]any{"type": "extension_ui_response", "id": e.ID, "cancelled": true})
	}
	return e, ok
}

// follow reads events until Pi exits, and returns the error of its exit.
func (r *run) follow(ctx context.Context, prompt sdk.Prompt) error {
	var lingered atomic.Bool
	timer := time.AfterFunc(linger, func() { lingered.Store(true); r.Kill() })
	timer.Stop()
	defer timer.Stop()
	for r.Failure == nil {
		e, ok := r.next()
		if !ok {
			break
		}
		wasEnded := r.ended
		if progress := r.add(e); progress != (sdk.Progress{}) {
			prompt.Report(progress)
		}
		if e.Type == "extension_ui_request" && e.Title == resumeTitle {
			timer.Stop() // Pi is waiting for the answer.
			wasEnded = false
			r.answerResume(ctx, prompt, e)
		}
		switch {
		case r.ended && !wasEnded:
			timer.Reset(linger)
		case !r.ended:
			timer.Stop()
		}
		if e.Type == "agent_settled" {
			_ = r.Stdin.Close()
		}
	}
	if err := r.wait(); !lingered.Load() {
		return err
	}
	return agent.ErrLingered
}

func (r *run) wait() error {
	if r.Failure != nil {
		r.Kill()
	}
	return r.Finish(linger)
}

// outcome judges the call. Pi exits 0 when the model fails, so its exit alone proves nothing.
func (r *run) outcome(ctx context.Context, exit error) sdk.Outcome {
	if r.ended && errors.Is(exit, agent.ErrLingered) {
		exit = nil
	}
	var f sdk.Failure
	switch {
	case ctx.Err() != nil:
		f = agent.Stopped(ctx)
	case r.Failure != nil || proc.Killed(exit) || r.last == nil || r.writing:
		f = r.exitFailure(exit)
	case r.last.StopReason != "stop":
		f = r.last.failure()
	case exit != nil || r.rpc && !r.ended:
		f = r.exitFailure(exit)
	case strings.TrimSpace(r.last.text()) == "":
		f = agent.NoText
	case r.last.cut():
		f = agent.Failed("the model's stream ended with no count of tokens, which is all that this Pi shows of a cut; "+
			"if the server never counts them, upgrade with `%s`", install)
	default:
		return sdk.Success{Diagnostics: r.Diagnostics, Text: r.last.text()}
	}
	r.Wrote(r.deltas.String())
	return r.Diagnose(f)
}

var (
	tooOld     = regexp.MustCompile(`Unknown options?:.*--no-(approve|mcp)`)
	noLogin    = regexp.MustCompile(`No models available|No model selected|No API key found`)
	badStartup = regexp.MustCompile(`Failed to load extension|Unknown option|Model ".*" not found\.`)
)

// exitFailure explains a Pi that stopped without a finished answer.
func (r *run) exitFailure(exit error) sdk.Failure {
	if r.Failure != nil {
		return *r.Failure
	}
	f := r.Unfinished(exit)
	switch said := r.Said(); {
	case proc.Killed(exit):
	case tooOld.MatchString(said):
		return agent.Permanentf("this Pi is too old for rpc mode; upgrade it with `%s`, "+
			"or set `options.mode: json` on the executor", install)
	case noLogin.MatchString(said):
		return agent.Permanent(noLogin.FindString(said) + "; " + login)
	case badStartup.MatchString(said):
		f.Permanent = true
	}
	return f
}
