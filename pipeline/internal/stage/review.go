package stage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/sdk"
)

// review puts each shard before each reviewer, apart from the others.
var review = &Kind{
	Name: "review", Keys: []string{"reviewers", "prompt", "prompt_file", "see_findings"},
	Staff: Reviewers, Gives: Findings,
	Plan: planReview,
	Run: func(ctx context.Context, w *Work) (out Output) {
		plugin := w.Caller.Plugin(w.Plugin, w.Timeout, "the reviewer plugin did not finish a step")
		defer plugin.Close()
		var err error
		if out.Findings, err = step(ctx, w, plugin); err != nil {
			plugin.Fail(ctx, err)
		}
		return out
	},
	Merge: func(_ *Stage, state *State, _ []Unit, outputs []Output) error {
		var found []finding.Finding
		for _, output := range outputs {
			found = append(found, output.Findings...)
		}
		state.Candidates = finding.Gather(state.Candidates, found)
		return nil
	},
}

type reviewKeys struct {
	SeeFindings bool `json:"see_findings"`
}

func planReview(s *Stage, m *Member, state State) []Unit {
	units := state.summarised(shards(s, m, state), true)
	if keys[reviewKeys](s).SeeFindings {
		for n, unit := range units {
			units[n].Findings = slices.DeleteFunc(slices.Clone(state.Candidates), func(f finding.Finding) bool {
				i, changed := s.Pipeline.Change.Index(f.Path)
				return changed && !unit.shows(i)
			})
		}
	}
	return units
}

// The limits on a reviewer plugin in one unit.
const (
	maxSteps        = 16
	maxCallsPerStep = 64
	maxFindings     = 10000
)

// step steps the reviewer plugin, and makes the calls that it asks for, until it is done. An error
// is the plugin's fault. Other failures are on record.
func step(ctx context.Context, w *Work, plugin *caller.Plugin) (_ []finding.Finding, err error) {
	in := sdk.Input{
		Label: w.Label, Files: w.material(w.Unit.Pieces).Files, Summary: w.Unit.Summary,
		Prompt: w.Brief, Options: w.Plugin.Config,
	}
	for i, f := range in.Files {
		in.Files[i].Diff = spell.Plain(f.Diff) // The marks are for models.
	}
	for _, f := range w.Unit.Findings {
		in.Earlier = append(in.Earlier, f.Finding)
	}
	snap := w.Pipeline.Change.Snapshot
	if in.Root, err = w.root(ctx); err != nil {
		return nil, err
	}
	if w.Plugin.Capabilities.Checkout {
		var release func()
		if in.Checkout, release, err = snap.Checkout(ctx); err != nil {
			return nil, err
		}
		defer release()
	}
	for range maxSteps {
		var next sdk.Next
		if !plugin.Do(ctx, func(ctx context.Context, process *launch.Plugin) (err error) {
			next, err = process.Step(ctx, in)
			return err
		}) {
			return nil, nil
		}
		switch next := next.(type) {
		case sdk.Done:
			return accept(w, in, next)
		case sdk.Ask:
			in.State = next.State
			if in.Answers, err = answerAll(ctx, w, in, next.Calls); err != nil || w.Caller.Failure != nil {
				return nil, err
			}
		}
	}
	return nil, broke("was not done after %d steps", maxSteps)
}

func broke(format string, args ...any) sdk.Failure {
	return sdk.Failure{Reason: record.StopInvalidOutput, Message: "the reviewer plugin " + fmt.Sprintf(format, args...)}
}

// accept holds a plugin's findings to the same contract as a model's, and places them.
func accept(w *Work, in sdk.Input, done sdk.Done) (findings []finding.Finding, _ error) {
	if err := answer.Coverage(in.Paths(), done.Covered); err != nil {
		message := "coverage mismatch in the reviewer plugin's result: " + err.Error()
		return nil, sdk.Failure{Reason: record.StopCoverage, Message: message}
	}
	if len(done.Findings) > maxFindings {
		return nil, broke("returned more than %d findings", maxFindings)
	}
	places := w.Pipeline.Placer().For(in.Paths(), in.Root, in.Checkout)
	for i, f := range done.Findings {
		f, err := answer.Finding(f)
		if err != nil {
			return nil, broke("returned a bad finding, number %d: %v", i+1, err)
		}
		placed, err := places.Place(f)
		if err != nil {
			return nil, err
		}
		placed.Reviewers = []string{w.Label}
		findings = append(findings, placed)
	}
	return findings, nil
}

// answerAll makes a step's calls side by side. One's failure cancels no other, so each is saved.
func answerAll(ctx context.Context, w *Work, in sdk.Input, calls []sdk.Call) ([]sdk.Answer, error) {
	if !w.Calls() || len(calls) == 0 || len(calls) > maxCallsPerStep {
		const rule = "asked for %d calls; it may ask for 1 to %d, and only if it has the calls capability"
		return nil, broke(rule, len(calls), maxCallsPerStep)
	}
	given := in.Paths()
	for _, call := range calls {
		if i := slices.IndexFunc(call.Files, func(path string) bool { return !slices.Contains(given, path) }); i >= 0 {
			return nil, broke("asked about %q, which is not one of its files", call.Files[i])
		}
	}
	root, err := w.Pipeline.Change.Snapshot.AgentRoot(ctx)
	if err != nil {
		return nil, err
	}
	answers, executions := make([]sdk.Answer, len(calls)), make([][]record.Execution, len(calls))
	var calling sync.WaitGroup
	for i, call := range calls {
		calling.Go(func() { answers[i], executions[i] = answerOne(ctx, w, root, call) })
	}
	calling.Wait()
	for _, of := range executions {
		w.Caller.Record(of...)
	}
	return answers, nil
}

func answerOne(ctx context.Context, w *Work, root string, call sdk.Call) (got sdk.Answer, _ []record.Execution) {
	c := w.Pipeline.Change
	m := w.material(slices.DeleteFunc(slices.Clone(w.Unit.Pieces), func(p shard.Piece) bool {
		return len(call.Files) > 0 && !slices.Contains(call.Files, c.Files[p.File].Path)
	}))
	for _, f := range w.Unit.Findings {
		m.Raised += fmt.Sprintf("%s:%d: %s\n", f.Path, f.Line, f.Title)
	}
	m.Dismissed = w.lessons()
	brief := strings.TrimSpace(call.Brief + "\n\n" + w.Prompt)
	if call.Text {
		executions := w.Caller.Call(ctx, prompt.Summary(w.Label, m, brief), func(text string) (err error) {
			got.Text, err = answer.Text(text)
			return err
		})
		return got, executions
	}
	p := prompt.Review(w.Label, m, brief, w.Pipeline.validates(w.Member))
	places := w.Pipeline.Placer().For(p.Task.Files, root)
	executions := w.Caller.Call(ctx, p, func(text string) (err error) {
		if got, err = answer.Review(text); err != nil {
			return err
		}
		for i, path := range got.Covered {
			got.Covered[i], _ = places.Resolve(path)
		}
		for i, f := range got.Findings {
			got.Findings[i], _ = places.Locate(f)
		}
		return answer.Coverage(p.Task.Files, got.Covered)
	})
	return got, executions
}
