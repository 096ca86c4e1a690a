package stage

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/proof"
	"github.com/empanel-dev/empanel/sdk"
)

// prove has an agent write a reproduction of each finding, and runs it.
var prove = &Kind{
	Name: "prove", Staff: OneAgent, Needs: Findings, Sandboxed: true,
	Keys: []string{
		"prompt", "prompt_file", "min_severity", "max_proofs", "tries", "only_reproduced",
		"proof_timeout", "setup", "sandbox", "mounts", "memory_mb",
	},
	Plan: func(s *Stage, _ *Member, state State) (units []Unit) {
		chosen, _ := toProve(s, state)
		for some := range slices.Chunk(slices.SortedStableFunc(slices.Values(chosen), finding.ByPlace), proofsPerCall) {
			units = append(units, Batches(s.Pipeline.Change, some, state.Capacity)...)
		}
		return state.summarised(units, false)
	},
	Run: runProve,
	Merge: func(s *Stage, state *State, _ []Unit, outputs []Output) error {
		_, proofs := toProve(s, *state)
		for _, output := range outputs {
			for id, p := range output.Proofs {
				proofs[id] = outcome{proof: p, settled: proof.Decided(p)}
			}
		}
		all := slices.Concat(state.Candidates, state.Dropped)
		for i := range all {
			f := &all[i]
			if o, ok := proofs[f.ID]; ok && provable(s.Pipeline, *f) {
				f.Proof = &o.proof
				f.Advisory = keys[proveKeys](s).OnlyReproduced && o.settled && !f.Reproduced()
				if f.Reproduced() {
					f.Reason, f.Unconfirmed = "", false
				}
			}
		}
		state.Candidates, state.Dropped = finding.Sift(all)
		return nil
	},
}

// proofsPerCall lets candidates share the cost of learning how the project tests, and keeps an
// answer within a model's output.
const proofsPerCall = 4

type proveKeys struct {
	MinSeverity    sdk.Severity `json:"min_severity"`
	MaxProofs      int          `json:"max_proofs"`
	Tries          int
	OnlyReproduced bool `json:"only_reproduced"`
}

// outcome is settled unless the stage had no room to try the finding, or could not get its proof to run.
type outcome struct {
	proof   finding.Proof
	settled bool
}

func notTried(why string) finding.Proof {
	return finding.Proof{State: finding.NotTried, Reason: why, Files: map[string]string{}}
}

// provable leaves out what is disproved, dismissed or reproduced, and what a program with no model found.
func provable(p *Pipeline, f finding.Finding) bool {
	byProgram := func(m *Member) bool { return m.Reviewer != "" && !m.Calls() && slices.Contains(f.Reviewers, m.Label) }
	return (f.Reason == "" || f.Unconfirmed) && !f.Reproduced() &&
		!slices.ContainsFunc(p.Dismissed, f.Same) && !slices.ContainsFunc(p.Members(), byProgram)
}

// toProve returns the findings to try, the worst first, and why each of the others is not tried.
func toProve(s *Stage, state State) (chosen []finding.Finding, others map[string]outcome) {
	own, others := keys[proveKeys](s), map[string]outcome{}
	floor, most := cmp.Or(own.MinSeverity, sdk.Medium), cmp.Or(own.MaxProofs, 10)
	for _, f := range finding.Rank(slices.Concat(state.Candidates, state.Dropped)) {
		switch {
		case !provable(s.Pipeline, f):
		case f.Severity.Rank() < floor.Rank():
			others[f.ID] = outcome{notTried(fmt.Sprint("min_severity is ", floor)), true}
		case len(chosen) == most:
			others[f.ID] = outcome{notTried(fmt.Sprint("max_proofs is ", most)), false}
		default:
			f.Proof = nil
			chosen = append(chosen, f)
		}
	}
	return chosen, others
}

func runProve(ctx context.Context, w *Work) (out Output) {
	bench := w.bench()
	// The trees are built while the agent writes.
	var building sync.WaitGroup
	defer building.Wait()
	ahead, stop := context.WithCancel(ctx)
	defer stop()
	building.Go(func() { _ = bench.Build(ahead) })

	open, material := w.Unit, w.material(w.Unit.Pieces)
	open.Findings = slices.Clone(open.Findings)
	last := map[string]finding.Proof{}
	out.Proofs = map[string]finding.Proof{}
	for try, tries := 1, cmp.Or(keys[proveKeys](w.Stage).Tries, 3); len(open.Findings) > 0; try++ {
		candidates, ids := open.candidates()
		p := prompt.Prove(w.Label, material, w.Prompt, bench.Sandbox.Tools(bench.Project), bench.Limit, candidates)
		if try > 1 {
			p = p.ProveAgain(earlierTries(ids, last))
		}
		written := ask(ctx, w.Caller, p, func(text string) (map[string]answer.Proof, error) {
			return answer.Proofs(text, ids)
		})
		if w.Caller.Failure != nil {
			return out
		}
		if slices.ContainsFunc(ids, func(id string) bool { return written[id].Cannot == "" }) {
			w.Caller.Wait("building and running proofs")
		}
		var again []finding.Finding
		for _, f := range open.Findings {
			got, err := attempt(ctx, bench, written[f.ID], f.Proof)
			if err != nil {
				w.Caller.Fail(ctx, err)
				return out
			}
			got.Tries = try
			last[f.ID] = got
			// That both trees show it says more than a later try that shows nothing.
			if f.Proof == nil || f.Proof.Base != finding.BaseShows || got.Base != "" {
				f.Proof = &got
			}
			if f.Proof.Tries = try; f.Reproduced() || written[f.ID].Cannot != "" || try == tries {
				out.Proofs[f.ID] = *f.Proof
			} else {
				again = append(again, f)
			}
		}
		open.Findings = again
	}
	// An agent that ran nothing must not hide a set-up that fails.
	if keys[sandboxKeys](w.Stage).Setup != "" {
		if err := bench.Build(ctx); err != nil {
			w.Caller.Fail(ctx, err)
		}
	}
	return out
}

// attempt runs a proof. If the agent gives up, what was run before stays on record.
func attempt(ctx context.Context, b *proof.Bench, written answer.Proof, before *finding.Proof) (finding.Proof, error) {
	if written.Cannot == "" {
		return b.Try(ctx, written)
	}
	why := "the agent says: " + b.Secrets.Clip(written.Cannot, 1000)
	if before == nil {
		return notTried(why), nil
	}
	kept := *before
	kept.Reason += "; " + why
	return kept, nil
}

// earlierTries gives the last proof of each candidate with why it did not count, and what they printed.
func earlierTries(ids []string, last map[string]finding.Proof) (proofs, output string) {
	for _, id := range ids {
		p := last[id]
		written, _ := json.Marshal(answer.Proof{ID: id, Files: p.Files, Command: p.Command, Expect: p.Expect})
		proofs += fmt.Sprintf("%s\nTry %d did not count: %s.\n\n", written, p.Tries, p.Reason)
		output += fmt.Sprintf("id %s, on the head:\n%s\n", id, p.Output)
		if p.BaseOutput != "" {
			output += fmt.Sprintf("id %s, on the base:\n%s\n", id, p.BaseOutput)
		}
	}
	return proofs, output
}
