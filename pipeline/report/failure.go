package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// Failures returns a block for each reviewer that failed in a stage, then all the failures of any that
// failed more than once, then what to do next. Scripts read the blocks, so their form is fixed.
func Failures(r *pipeline.Result) string {
	var out, units strings.Builder
	reviewer := func(e pipeline.Execution) [2]string { return [2]string{e.Stage, e.Label} }
	for _, failures := range groupBy(withCauses(r).Failures, reviewer) {
		e := mostTelling(failures)
		if len(failures) > 1 {
			fmt.Fprintf(&units, "All failures of %s during %s:\n%s\n", Line(e.Label), Line(e.Stage), byCause(failures))
		}
		model, thinking := e.RequestedModel, e.Thinking
		if e.ResolvedModel != nil {
			model, thinking = cmp.Or(model, e.ResolvedModel.String()), cmp.Or(thinking, e.ResolvedModel.Thinking)
		}
		unset := "default"
		if e.Executor == "" {
			unset = "none"
		}
		fmt.Fprintf(&out, `Review incomplete during %s
- reviewer: %s
- model: %s
- thinking: %s
- attempt: %d
- stop reason: %s
- %s retry attempts: %d
- error: %s
- reviewers completed: %d/%d
- failed reviewer output excluded from review results

`, Line(e.Stage), Line(e.Label), Line(cmp.Or(model, unset)), Line(cmp.Or(thinking, unset)), e.Attempt,
			e.StopReason, Line(e.Title), e.ExecutorRetries, Line(e.Error), r.Reviewers.Completed, r.Reviewers.Total)
	}
	return out.String() + units.String() + "What to do next:\n- " + strings.Join(nextSteps(r), "\n- ") + "\n"
}

// causes says in a sentence for each cause who failed of it.
func causes(r *pipeline.Result) (sentences []string) {
	cause := func(e pipeline.Execution) [2]string { return [2]string{e.Stage, e.Error} }
	for _, alike := range groupBy(r.Failures, cause) {
		var who []string
		for _, e := range alike {
			if !slices.Contains(who, e.Label) {
				who = append(who, e.Label)
			}
		}
		e, failed := alike[0], strings.Join(who, ", ")+" failed"
		if len(who) == 1 && e.Label == e.Stage {
			failed = "The " + e.Stage + " stage failed"
		} else if e.Stage != "" {
			failed += " during " + e.Stage
		}
		sentences = append(sentences, sentence(failed+": "+e.Error))
	}
	return sentences
}

// mostTelling passes over aborted units. They were stopped from outside, so any other says more of what went wrong.
func mostTelling(failures []pipeline.Execution) pipeline.Execution {
	telling := func(e pipeline.Execution) bool { return e.StopReason != sdk.StopAborted }
	return failures[max(slices.IndexFunc(failures, telling), 0)]
}

// byCause gives a line for each cause, with the shards that it stopped.
func byCause(failures []pipeline.Execution) (lines string) {
	cause := func(e pipeline.Execution) string { return fmt.Sprintf("(%s): %s", e.StopReason, e.Error) }
	for _, alike := range groupBy(failures, cause) {
		var shards []string
		for _, e := range alike {
			name := "a call"
			if e.Shard > 0 {
				name = fmt.Sprint("part ", e.Shard)
			}
			shards = append(shards, name)
		}
		lines += "- " + strings.Join(shards, ", ") + " " + Line(cause(alike[0])) + "\n"
	}
	return lines
}

// groupBy keeps the order in which the keys first occur.
func groupBy[K comparable](all []pipeline.Execution, key func(pipeline.Execution) K) (groups [][]pipeline.Execution) {
	index := map[K]int{}
	for _, e := range all {
		at, seen := index[key(e)]
		if !seen {
			at = len(groups)
			index[key(e)], groups = at, append(groups, nil)
		}
		groups[at] = append(groups[at], e)
	}
	return groups
}

// withCauses returns a copy in which no failed execution has a blank error, as one in a saved run may.
func withCauses(r *pipeline.Result) *pipeline.Result {
	filled := *r
	filled.Failures, filled.Executions = slices.Clone(r.Failures), slices.Clone(r.Executions)
	for _, list := range [][]pipeline.Execution{filled.Failures, filled.Executions} {
		for i, e := range list {
			if !e.OK && strings.TrimSpace(e.Error) == "" {
				list[i].Error = "no cause was given"
			}
		}
	}
	return &filled
}

func nextSteps(r *pipeline.Result) (steps []string) {
	for _, e := range r.Failures {
		if step := advice(e); step != "" && !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	return append(steps, Resume(r))
}

// Resume says what an incomplete run has saved, and how to go on.
func Resume(r *pipeline.Result) string {
	saved := 0
	for _, e := range r.Executions {
		if e.OK {
			saved++
		}
	}
	if saved == 0 {
		return "No call had finished, so the next run starts from the beginning. Run the same command again."
	}
	return "Saved: " + count(saved, "finished call") +
		". Run the same command again (without --fresh) to pay only for what is left."
}

var overflow = regexp.MustCompile(`(?i)context[ _](length|window|size)|prompt is too long|maximum number of tokens`)

func advice(e pipeline.Execution) string {
	switch {
	case e.StopReason == sdk.StopAborted:
		return ""
	case e.StopReason == sdk.StopTimeout:
		return "If it needs longer, raise `timeout` in the config."
	case e.Executor == "" && e.Stage != "" && e.Label == e.Stage:
		return "Mend the stage " + Line(e.Label) + ", or take it out of `stages`."
	case e.Executor == "":
		return "Mend the reviewer " + Line(e.Label) + ", or set `enabled: false` on it. " +
			"--log-level debug shows what its plugin printed."
	case e.StopReason == pipeline.StopModelMismatch:
		return "Set `model` to the exact id and `thinking` to a level that it has. " +
			"If both names mean one model, list the other under `model_aliases`."
	case e.StopReason == pipeline.StopBudget:
		return "Raise `budget`, or leave it: each run has the whole budget anew."
	case e.StopReason == sdk.StopLength && strings.HasPrefix(e.Error, "the prompt was cut"):
		return "The model did not see the whole change. Give the server a larger window, or set `context_window`. " +
			"If the server only counts wrongly, set `ignore_token_counts` on its executor."
	case e.StopReason == sdk.StopLength:
		return "The model ran out of room; `empanel show --calls` leads to what it wrote. " +
			"If it rambled, use a stronger one. If the change is large, lower `max_shard_tokens`."
	case e.StopReason == pipeline.StopInvalidOutput || e.StopReason == pipeline.StopCoverage:
		return "The model did not answer as asked, twice. If that goes on, use a stronger one; " +
			"`empanel show --calls` leads to its answers."
	case e.Permanent && overflow.MatchString(e.Error):
		return "Set `context_window` to the tokens that the model takes, so that the change is split to fit. " +
			"If it is right already, lower `max_shard_tokens`."
	case e.Permanent:
		return "Mend the cause that the error names first: repeating the call as it is cannot help."
	}
	return ""
}
