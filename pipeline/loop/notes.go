package loop

import (
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// Block returns the result for a turn that cannot go on.
func Block(blocker error) Result {
	return Result{
		Status: Blocked, Notes: "Blocked: " + pipeline.Mask(blocker.Error()),
		NextStep: "Do what the notes ask: supply the missing input, " +
			"resolve the problem with the state or the review, or correct the scope. Then enter the loop again.",
	}
}

// result says where the state stands. It depends on nothing else.
func (s *State) result() Result {
	r := Result{Status: s.CurrentPhase, State: s}
	var notes []string
	say := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if s.Scripted {
		say("SCRIPTED: answers came from a script, not from a model.")
	}
	reviewers := strings.Join(s.ReviewerSet, ", ")
	if s.SavedRun != "" {
		reviewers = "those of the saved review " + s.SavedRun
	}
	say("Attempt %d of %d. Reviewers: %s. All that had files to review completed (%d/%d).",
		s.CurrentAttempt, max(s.MaxAttempts, s.CurrentAttempt), reviewers,
		s.Completed.Completed, s.Completed.Total)
	open := s.with(fixRequired)
	say("Triage: %d %s, %d %s, %d %s, %d %s.", len(open), fixRequired,
		len(s.with(verifiedFix)), verifiedFix, len(s.with(rejected)), rejected, len(s.with(deferred)), deferred)
	if len(open) > 0 {
		say("\nUnresolved findings:")
	}
	for _, f := range open {
		say("%s; files: %s", f.line(), strings.Join(f.files(), ", "))
	}

	switch s.CurrentPhase {
	case Clean:
		r.NextStep = "The review is clean. Go on to the next step of your work."
	case FixRequired:
		r.NextStep = fmt.Sprintf("Run the fix batch in state_updates.fix_groups: one fixer for each group, "+
			"with its prompt, at most %d at once, and each only after the groups in its `after`. "+
			"Then run the post-fix regression verification, and re-enter the loop with the updated review state.",
			s.MaxFixers)
		if len(s.Verify) > 0 {
			say("\nVerification required; the loop runs it when you enter again: %s", strings.Join(s.Verify, "; "))
		} else {
			say("\nVerification required: run the checks for these files yourself, " +
				`and enter again with "verification": {"passed": true, "summary": "..."}.`)
		}
	default:
		r.NextStep = `Get the user's decision on each point in the notes. Then re-enter the loop with "decisions": ` +
			`[{"id": ID, "decision": "fix", "defer" or "reject", "reason": TEXT}], or stop if the user says so.`
		say("\nDecision required:")
		if len(open) > 0 && s.CurrentAttempt >= s.MaxAttempts {
			say("- The attempts are used up. " +
				"For each unresolved finding: fix it (which grants one more attempt), defer it or reject it?")
		}
		for _, f := range s.questions() {
			say("%s: %s Fix, defer or reject it? The reason that you give reaches the fixer.",
				f.line(), f.NeedsDecision)
		}
	}
	settled := slices.Concat(s.with(verifiedFix), s.with(deferred), s.with(rejected))
	if settled = slices.DeleteFunc(settled, func(f Finding) bool { return f.Postponed }); len(settled) > 0 {
		say("\nPrior review context, which every later review and fix is given:\n%s",
			strings.TrimSpace(history(settled)))
	}
	if len(s.Observations) > 0 {
		say("\nNon-blocking observations:\n- %s", strings.Join(s.Observations, "\n- "))
	}
	if left := s.postponed(); len(left) > 0 {
		say("\nStill open, since --only did not choose them:\n%s", strings.TrimSpace(history(left)))
	}
	r.Notes = strings.Join(notes, "\n")
	return r
}
