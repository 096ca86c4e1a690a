package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// Job says what [Fix] is to work on.
type Job struct {
	// Target chooses the base and the files. It is their version in the work tree that is reviewed
	// and edited, so a commit must be checked out, and a patch applied.
	Target snapshot.Target
	// Plan, if set, is the path of the plan that the change carries out.
	Plan string
	// Verify, if not empty, replaces loop.verify.
	Verify []string
	// Only, if not empty, chooses the findings to fix, each by its id or the start of it. The others are deferred.
	Only []string
	// Decisions answer an earlier run, each as ID=fix, ID=defer or ID=reject, and then :REASON if there is one.
	Decisions []string
	// Ask, if set, puts a question to the user. An empty answer leaves it open.
	Ask func(question string) string
	// Say, if set, is told of each step.
	Say func(line string)
}

// driver is one run of [Fix].
type driver struct {
	Host
	*workspace
	job    Job
	in     input
	config *config.Config
	fixer  *pipeline.Fixer
	// state is the loop's, as last seen.
	state *State
	// notes say what the rounds did.
	notes []string
	// checked is how the verification commands ended on the work tree as it is, if this run knows.
	checked results
	usage   Usage
}

// Fix drives the loop to its end, and makes the fixes with the config's fixer. The status is never
// [FixRequired]. After a kill, the same job goes on where it stopped.
//
// An error means that the job, the config or git's state is wrong, and that no model was called.
func Fix(ctx context.Context, host Host, job Job) (Result, error) {
	w, err := openWorkspace(ctx, host.Request.StateDir, job.Target.Dir)
	if err != nil {
		return Result{}, err
	}
	defer w.close()
	d := &driver{Host: host, workspace: w, job: job}
	var result Result
	switch err = d.prepare(ctx); {
	case err == nil:
		result, err = d.drive(ctx)
		if refused, ok := errors.AsType[refusal](err); ok && ctx.Err() == nil && d.usage.Calls == 0 {
			return Result{}, refused.error
		}
	case errors.Is(err, errNoChange):
		return Result{Status: Clean, Notes: "There is no change, so nothing was reviewed or fixed.",
			NextStep: "To take another change, name it with --base or --commit.", Usage: &d.usage}, nil
	case ctx.Err() == nil && !errors.Is(err, errRestart):
		return Result{}, err
	}
	if err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		if result = Block(err); d.state != nil && d.state.CurrentAttempt > 0 {
			result.State = d.state
		}
	}
	if d.fixer != nil {
		d.notes = append(d.fixer.Notes, d.notes...)
		if len(d.config.Loop.Verify) == 0 {
			d.notes = append(d.notes,
				"Nothing was verified: no test or build ran. Pass --verify CMD, or set loop.verify.")
		} else if result.Status == Clean && result.State.CurrentAttempt == 1 && d.checked == nil {
			d.notes = append(d.notes, "No fix was made, so the verification commands did not run.")
		}
	}
	result.Usage = &d.usage
	result.Notes = pipeline.Mask(strings.Join(d.notes, "\n")+"\n\n") + result.Notes
	return forPeople(result), nil
}

// forPeople replaces the next step, which is written for a caller of [Enter].
func forPeople(r Result) Result {
	const anew = " To drop this loop and start anew, add --restart."
	switch r.Notes = strings.TrimSpace(r.Notes); {
	case r.Status == Clean && len(r.State.postponed()) > 0:
		r.NextStep = "Only the chosen findings were taken up. Still open: " +
			strings.Join(ids(r.State.postponed()), ", ") + ". `empanel fix` without --only goes on with them."
	case r.Status == Clean && r.State.CurrentAttempt == 1:
		r.NextStep = "Nothing is left to fix."
	case r.Status == Clean:
		r.NextStep = "Look over any edits and commit them. `empanel fix --undo` takes back the last round."
	case r.Status == UserDecisionRequired:
		r.NextStep = "Run the same command with --decide ID=fix, ID=defer or ID=reject for each of " +
			strings.Join(ids(r.State.undecided()), ", ") + ". A reason may follow, as in ID=fix:REASON." + anew
	case r.State != nil:
		r.NextStep = "Mend what blocked it and run the same command, which goes on from here." + anew
	default:
		r.NextStep = "Mend what blocked it and run the command again."
	}
	return r
}

func (d *driver) drive(ctx context.Context) (result Result, err error) {
	if d.last.answers(d.state) { // The run that made it may have been killed before it could say so.
		d.notes = append(d.notes, d.describe(d.last)...)
	}
	for {
		if d.last.underWay() {
			if err := d.finishRound(ctx); err != nil {
				return result, err
			}
		}
		d.in.untried, d.in.round = !d.last.answers(d.state), d.last
		result, err = enter(ctx, d.Host, d.in)
		if refused, ok := errors.AsType[refusal](err); ok && result.State == nil {
			return result, refused
		}
		d.state, d.in.Decisions, d.in.checked = result.State, nil, false
		if result.Status == UserDecisionRequired && d.job.Ask != nil {
			if d.in.Decisions = d.ask(); len(d.in.Decisions) > 0 {
				continue
			}
		}
		if result.Status == Clean {
			if err := d.confirm(ctx); ctx.Err() != nil {
				return result, err
			} else if err != nil {
				result.Status, result.Notes = Blocked, result.Notes+"\n\n"+Block(err).Notes
			}
		}
		if result.Status != FixRequired {
			return result, nil
		}
		if d.state.SavedRun != "" {
			d.say("Starting from the findings of the saved review %s", d.state.SavedRun)
		}
		if err := d.startRound(d.state); err != nil {
			return result, err
		}
	}
}

func (d *driver) spend(executions []pipeline.Execution) {
	for _, e := range executions {
		if e.Prompted && !e.Cached {
			d.usage = Usage{d.usage.Calls + 1, d.usage.Add(e.Usage)}
		}
	}
}

func (d *driver) say(format string, args ...any) {
	if d.job.Say != nil {
		d.job.Say(pipeline.Mask(fmt.Sprintf(format, args...)))
	}
}

// undecided returns the findings that wait for the user.
func (s *State) undecided() []Finding {
	if s.CurrentAttempt >= s.MaxAttempts {
		return slices.Concat(s.questions(), s.with(fixRequired))
	}
	return s.questions()
}

func ids(findings []Finding) (all []string) {
	for _, f := range findings {
		all = append(all, f.ID)
	}
	return all
}

// ask gathers decisions, until the user leaves one open.
func (d *driver) ask() (decisions []decision) {
	for _, f := range d.state.undecided() {
		question := f.NeedsDecision
		if question == "" {
			question = "The attempts are used up, and this is not fixed. To fix it grants one more."
		}
		for prompt := f.line() + "\n" + f.Body + "\n" + question + "\n"; ; prompt = "" {
			answer := d.job.Ask(prompt + "fix, defer or reject, then `: reason` if you like (Enter stops): ")
			if answer == "" {
				// What was answered is kept, and the user is not asked again in this run.
				d.job.Ask = nil
				return decisions
			}
			if decided, err := parseDecision(f.ID + "=" + answer); err == nil {
				decisions = append(decisions, decided)
				break
			}
		}
	}
	return decisions
}

func parseDecision(text string) (decision, error) {
	id, rest, _ := strings.Cut(text, "=")
	choice, reason, _ := strings.Cut(rest, ":")
	choice = strings.ToLower(strings.TrimSpace(choice))
	d := decision{ID: strings.TrimSpace(id), Decision: choice, Reason: strings.TrimSpace(reason)}
	if triageOf[choice] == "" {
		return d, fmt.Errorf("--decide %q is not ID=fix, ID=defer or ID=reject", text)
	}
	return d, nil
}
