package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/sdk"
)

// The limits on a reviewer plugin in one unit.
const (
	maxSteps        = 16
	maxCallsPerStep = 64
	maxFindings     = 10000
)

// review steps the reviewer plugin, and makes the calls that it asks for, until it is done.
func (u *unitRun) review(ctx context.Context) {
	in := sdk.Input{
		Label: u.label, Files: u.material(u.unit, u.unit.pieces).Files, Summary: u.unit.summary,
		Prompt: u.request.Config.Reviewers[u.name].Prompt, Earlier: plain(u.unit.findings), Options: u.reviewer.options,
	}
	plugin := &stepper{unitRun: u, attempt: 1}
	defer plugin.close()
	var err error
	if in.Root, err = u.request.Snapshot.Root(ctx); err == nil && u.reviewer.Capabilities.Checkout {
		var release func()
		if in.Checkout, release, err = u.request.Snapshot.Checkout(ctx); err == nil {
			defer release()
		}
	}
	if err != nil {
		u.record([]Execution{plugin.failed(failureOf(ctx, err))})
		return
	}
	for range maxSteps {
		switch next := plugin.step(ctx, in).(type) {
		case sdk.Done:
			err = u.accept(in, next)
		case sdk.Ask:
			in.State = next.State
			if in.Answers, err = u.answerAll(ctx, in, next.Calls); err == nil && u.result.Failure == nil {
				continue
			}
		}
		if err != nil {
			u.record([]Execution{plugin.failed(failureOf(ctx, err))})
		}
		return
	}
	u.record([]Execution{plugin.failed(broke("was not done after %d steps", maxSteps))})
}

func broke(format string, args ...any) sdk.Failure {
	return sdk.Failure{Reason: StopInvalidOutput, Message: "the reviewer plugin " + fmt.Sprintf(format, args...)}
}

// accept holds a plugin's findings to the same contract as a model's, and places them.
func (u *unitRun) accept(in sdk.Input, done sdk.Done) error {
	if err := answer.Coverage(in.Paths(), done.Covered); err != nil {
		return sdk.Failure{Reason: StopCoverage, Message: "coverage mismatch in the reviewer plugin's result: " + err.Error()}
	}
	if len(done.Findings) > maxFindings {
		return broke("returned more than %d findings", maxFindings)
	}
	places := u.placer(in.Root, in.Checkout)
	for i, f := range done.Findings {
		f, err := answer.Finding(f)
		if err != nil {
			return broke("returned a bad finding, number %d: %v", i+1, err)
		}
		placed, err := places.place(f)
		if err != nil {
			return err
		}
		placed.Reviewers = []string{u.label}
		u.result.findings = append(u.result.findings, placed)
	}
	return nil
}

// answerAll makes a step's calls side by side. One's failure cancels no other, so each is saved.
func (u *unitRun) answerAll(ctx context.Context, in sdk.Input, calls []sdk.Call) ([]sdk.Answer, error) {
	if u.agent.executor == nil || len(calls) == 0 || len(calls) > maxCallsPerStep {
		return nil, broke("asked for %d calls; it may ask for 1 to %d, and only if it has the calls capability", len(calls), maxCallsPerStep)
	}
	given := in.Paths()
	for _, call := range calls {
		if i := slices.IndexFunc(call.Files, func(path string) bool { return !slices.Contains(given, path) }); i >= 0 {
			return nil, broke("asked about %q, which is not one of its files", call.Files[i])
		}
	}
	answers, executions := make([]sdk.Answer, len(calls)), make([][]Execution, len(calls))
	var calling sync.WaitGroup
	for i, call := range calls {
		calling.Go(func() { answers[i], executions[i] = u.answer(ctx, in.Root, call) })
	}
	calling.Wait()
	for _, of := range executions {
		u.record(of)
	}
	return answers, nil
}

func (u *unitRun) answer(ctx context.Context, root string, call sdk.Call) (got sdk.Answer, _ []Execution) {
	m := u.material(u.unit, slices.DeleteFunc(slices.Clone(u.unit.pieces), func(p shard.Piece) bool {
		return len(call.Files) > 0 && !slices.Contains(call.Files, u.Review.files[p.File].Path)
	}))
	brief := strings.TrimSpace(call.Brief + "\n\n" + u.stage.Prompt)
	if call.Text {
		executions := u.call(ctx, prompt.Summary(u.label, m, brief), func(text string) (err error) {
			got.Text, err = answer.Text(text)
			return err
		})
		return got, executions
	}
	p, places := prompt.Review(u.label, m, brief), u.placer(root)
	executions := u.call(ctx, p, func(text string) (err error) {
		if got, err = answer.Review(text); err != nil {
			return err
		}
		for i, path := range got.Covered {
			got.Covered[i], _ = places.resolve(path)
		}
		for i, f := range got.Findings {
			got.Findings[i].Path, _ = places.resolve(f.Path)
		}
		return answer.Coverage(p.Task.Files, got.Covered)
	})
	return got, executions
}

// stepper holds a reviewer plugin's process for one unit. Since a step has no hidden state, a
// failed one is recovered by sending it again to a new process.
type stepper struct {
	*unitRun
	process *launch.Plugin
	attempt int
}

// step returns nil when the unit has failed.
func (s *stepper) step(ctx context.Context, in sdk.Input) sdk.Next {
	for ; ; s.attempt++ {
		next, err := s.try(ctx, in)
		if err == nil {
			return next
		}
		s.close()
		e := s.failed(failureOf(ctx, err))
		if !s.recoverable(e) {
			s.record([]Execution{e})
			return nil
		}
		s.result.Executions = append(s.result.Executions, e)
		s.announceRecovery(e)
	}
}

func (s *stepper) try(ctx context.Context, in sdk.Input) (next sdk.Next, err error) {
	if s.process == nil {
		if s.process, err = s.agents.takeReviewer(ctx, s.member); err != nil {
			return nil, err
		}
	}
	cfg := s.request.Config
	limit := time.Duration(cfg.Reviewers[s.name].Over(s.stage.Over(cfg.Agent)).Timeout)
	// A timer, because gRPC would pass a deadline on and the plugin's end might notice it first.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(limit, func() { cancel(timedOut("the reviewer plugin did not finish a step", limit)) }).Stop()
	if next, err = s.process.Step(ctx, in); err != nil {
		return nil, failureOf(ctx, s.process.Explain(err))
	}
	return next, nil
}

// failed attributes a failure to the plugin itself, and to no executor or model.
func (s *stepper) failed(failure sdk.Failure) Execution {
	e := s.execution("run", s.attempt)
	e.Executor, e.RequestedModel, e.Thinking, e.Title = "", "", "", s.reviewer.Title
	s.fail(&e, failure)
	return e
}

func (s *stepper) close() {
	if s.process != nil {
		s.process.Close()
		s.process = nil
	}
}
