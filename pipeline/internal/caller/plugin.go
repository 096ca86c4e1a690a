package caller

import (
	"context"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
)

// Plugin holds the process of a plugin that is no executor, for one unit. Since a request to it has
// no hidden state, a failed one is recovered by sending it again to a new process.
type Plugin struct {
	caller  *Caller
	program *launch.Program
	timeout time.Duration
	late    string
	process *launch.Plugin
	attempt int
}

// Plugin returns a handle on the program, with a deadline for each request and what to say when
// that passes. Close it.
func (c *Caller) Plugin(program *launch.Program, timeout time.Duration, late string) *Plugin {
	return &Plugin{caller: c, program: program, timeout: timeout, late: late, attempt: 1}
}

// Do makes a request, and reports whether it succeeded. If not, the failure is on record.
func (p *Plugin) Do(ctx context.Context, request func(context.Context, *launch.Plugin) error) bool {
	for ; ; p.attempt++ {
		err := p.try(ctx, request)
		if err == nil {
			return true
		}
		p.Close()
		e := p.failed(ctx, err)
		if !p.caller.recoverable(e) {
			p.caller.Record(e)
			return false
		}
		p.caller.Executions = append(p.caller.Executions, e)
		p.caller.announceRecovery(e)
	}
}

func (p *Plugin) try(ctx context.Context, request func(context.Context, *launch.Plugin) error) (err error) {
	if p.process == nil {
		if p.process, err = p.caller.Host.takePlugin(ctx, p.program); err != nil {
			return err
		}
	}
	// A timer, because gRPC would pass a deadline on and the plugin's end might notice it first.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(p.timeout, func() { cancel(timedOut(p.late, p.timeout)) }).Stop()
	if err = request(ctx, p.process); err != nil {
		return failureOf(ctx, p.process.Explain(err))
	}
	return nil
}

// Fail puts on record a failure that no recovery would mend.
func (p *Plugin) Fail(ctx context.Context, err error) { p.caller.Record(p.failed(ctx, err)) }

// failed attributes a failure to the plugin itself, and to no executor or model.
func (p *Plugin) failed(ctx context.Context, err error) record.Execution {
	e := p.caller.execution("run", p.attempt)
	e.Title = p.program.Title
	p.caller.fail(&e, failureOf(ctx, err))
	return e
}

// Close ends the process.
func (p *Plugin) Close() {
	if p.process != nil {
		p.process.Close()
		p.process = nil
	}
}
