package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// Linger is how long an agent may take to exit once it has said its last.
const Linger = 5 * time.Second

// Process is a running agent that writes a JSON object on each line.
type Process struct {
	*proc.Process
	// Kill may be called from any goroutine.
	Kill context.CancelFunc

	title   string
	line    func() ([]byte, error, bool)
	release func()
	logger  hclog.Logger
	// chatter is the last output that was no JSON object, such as a wrapper script's.
	chatter string
}

// Start starts the agent. The caller must call Close.
func Start(ctx context.Context, title string, command proc.Command) (*Process, error) {
	ctx, kill := context.WithCancel(ctx)
	process, err := proc.Start(ctx, command)
	if err != nil {
		kill()
		return nil, Permanent(fmt.Sprintf("start %s: %v", title, err))
	}
	p := &Process{Process: process, Kill: kill, title: title, logger: hclog.FromContext(ctx)}
	p.line, p.release = iter.Pull2(proc.Lines(process.Stdout))
	p.logger.Debug("started "+title, "pid", process.Pid())
	return p, nil
}

// Close ends the agent and all that it started.
func (p *Process) Close() {
	p.Kill()
	p.Process.Close()
	p.release()
	if stderr := p.Stderr(); stderr != "" {
		p.logger.Debug(p.title+"'s standard error", "text", stderr)
	}
}

// Next decodes the next object into event. It returns false at the end of the output. An event
// that is of no use to the caller may have fields of other types, and those are left as they are.
func (p *Process) Next(event any) (bool, error) {
	for {
		line, err, ok := p.line()
		if !ok || err != nil {
			return false, err
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if line[0] == '{' && json.Valid(line) {
			_ = json.Unmarshal(line, event)
			return true, nil
		}
		p.chatter += "\n" + string(line[:min(len(line), 300)])
		p.chatter = p.chatter[max(0, len(p.chatter)-1000):]
	}
}

// Tell writes each message as a line of JSON. It does not block, because the agent may want its
// output read before it reads any more. An agent that is gone shows in its exit.
func (p *Process) Tell(messages ...any) {
	go func() {
		for _, message := range messages {
			_ = json.NewEncoder(p.Stdin).Encode(message)
		}
	}()
}

// Said returns the last that the agent wrote besides its events.
func (p *Process) Said() string { return strings.TrimSpace(p.Stderr() + p.chatter) }

// Unfinished explains an agent that exited without a finished answer.
func (p *Process) Unfinished(exit error) sdk.Failure {
	said := p.Said()
	f := sdk.Failure{Reason: sdk.StopError, Message: p.title + " ended without a finished answer", Permanent: sdk.IsPermanent(said)}
	if proc.Killed(exit) {
		f = sdk.Failure{Reason: sdk.StopTerminated, Message: fmt.Sprintf("%s was terminated (%v)", p.title, exit)}
	} else if exit != nil {
		f.Message = fmt.Sprintf("%s failed (%v)", p.title, exit)
	}
	if said != "" {
		f.Message += ": " + said
	}
	return f
}
