package pi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// linger is how long Pi may take to exit once its run has ended. Tests shorten it.
var linger = 5 * time.Second

// run is one Pi process, and what it has said.
type run struct {
	transcript
	rpc     bool
	process *proc.Process
	kill    context.CancelFunc
	line    func() ([]byte, error, bool)
	release func()
	logger  hclog.Logger
	// chatter is the last output that was no event, such as a wrapper script's.
	chatter string
}

func start(ctx context.Context, command proc.Command, setup sdk.Setup) (*run, error) {
	ctx, kill := context.WithCancel(ctx)
	process, err := proc.Start(ctx, command)
	if err != nil {
		kill()
		return nil, fmt.Errorf("start Pi: %w", err)
	}
	r := &run{process: process, kill: kill, logger: hclog.FromContext(ctx)}
	r.mayCompact = setup.Write
	r.line, r.release = iter.Pull2(proc.Lines(process.Stdout))
	r.logger.Debug("started Pi", "pid", process.Pid())
	return r, nil
}

func (r *run) close() {
	r.kill()
	r.process.Close()
	r.release()
	if stderr := r.process.Stderr(); stderr != "" {
		r.logger.Debug("Pi's standard error", "text", stderr)
	}
}

// next returns the next event, or false at the end of the output.
func (r *run) next() (event, bool) {
	for {
		line, err, ok := r.line()
		if err != nil {
			r.fail(sdk.Failure{Reason: sdk.StopError, Message: err.Error()})
		}
		if !ok || err != nil {
			return event{}, false
		}
		// An event that is of no use here may have fields of other types. Those are left zero.
		var e event
		if _ = json.Unmarshal(line, &e); e.Type == "" {
			if line = bytes.TrimSpace(line); len(line) > 0 {
				r.chatter += "\n" + string(line[:min(len(line), 300)])
				r.chatter = r.chatter[max(0, len(r.chatter)-1000):]
			}
			continue
		}
		if e.Type == "extension_ui_request" { // A dialog would wait for ever.
			r.send(map[string]any{"type": "extension_ui_response", "id": e.ID, "cancelled": true})
		}
		return e, true
	}
}

// follow reads events until Pi exits, and returns the error of its exit.
func (r *run) follow(report func(sdk.Progress)) error {
	var lingered atomic.Bool
	timer := time.AfterFunc(linger, func() { lingered.Store(true); r.kill() })
	timer.Stop()
	defer timer.Stop()
	for r.failure == nil {
		e, ok := r.next()
		if !ok {
			break
		}
		wasEnded := r.ended
		if progress := r.add(e); progress != (sdk.Progress{}) {
			report(progress)
		}
		switch {
		case r.ended && !wasEnded:
			timer.Reset(linger)
		case !r.ended:
			timer.Stop()
		}
		if e.Type == "agent_settled" {
			_ = r.process.Stdin.Close()
		}
	}
	if err := r.wait(); !lingered.Load() {
		return err
	}
	return proc.ErrLingered
}

func (r *run) wait() error {
	if r.failure != nil {
		r.kill()
	}
	return r.process.Finish(linger)
}

// outcome judges the call. Pi exits 0 when the model fails, so its exit alone proves nothing.
func (r *run) outcome(ctx context.Context, exit error) sdk.Outcome {
	if r.ended && errors.Is(exit, proc.ErrLingered) {
		exit = nil
	}
	var f sdk.Failure
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		f = sdk.Failure{Reason: sdk.StopTimeout, Message: "the call passed its deadline"}
	case ctx.Err() != nil:
		f = sdk.Failure{Reason: sdk.StopAborted, Message: "the call was cancelled"}
	case r.failure != nil || proc.Killed(exit) || r.last == nil || r.writing:
		f = r.exitFailure(exit)
	case r.last.StopReason != "stop":
		f = r.last.failure()
	case exit != nil || r.rpc && !r.ended:
		f = r.exitFailure(exit)
	case strings.TrimSpace(r.last.text()) == "":
		f = sdk.Failure{Reason: sdk.StopError, Message: "the model's answer has no text"}
	default:
		return sdk.Success{Diagnostics: r.Diagnostics, Text: r.last.text()}
	}
	f.Diagnostics = r.Diagnostics
	f.PartialText, f.LastText = cmp.Or(r.firstText, r.deltas.String()), cmp.Or(r.deltas.String(), r.lastText)
	return f
}

var (
	tooOld     = regexp.MustCompile(`Unknown options?:.*--no-(approve|mcp)`)
	noLogin    = regexp.MustCompile(`No models available|No model selected|No API key found`)
	badStartup = regexp.MustCompile(`Failed to load extension|Unknown option|Model ".*" not found\.`)
)

// exitFailure explains a Pi that stopped without a finished answer.
func (r *run) exitFailure(exit error) sdk.Failure {
	if r.failure != nil {
		return *r.failure
	}
	said := strings.TrimSpace(r.process.Stderr() + r.chatter)
	f := sdk.Failure{Reason: sdk.StopError, Message: "Pi ended without a finished answer"}
	if exit != nil {
		f.Message = fmt.Sprintf("Pi failed (%v)", exit)
	}
	switch {
	case proc.Killed(exit):
		f = sdk.Failure{Reason: sdk.StopTerminated, Message: fmt.Sprintf("Pi was terminated (%v)", exit)}
	case tooOld.MatchString(said):
		return permanent("this Pi is too old for rpc mode; upgrade it with `" + install + "`, or set `options.mode: json` on the executor")
	case noLogin.MatchString(said):
		return permanent(noLogin.FindString(said) + "; " + login)
	default:
		f.Permanent = badStartup.MatchString(said) || sdk.IsPermanent(said)
	}
	if said != "" {
		f.Message += ": " + said
	}
	return f
}
