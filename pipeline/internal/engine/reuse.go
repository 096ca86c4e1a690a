package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// An incremental review takes over what an earlier run found in files whose change is the same.
// Runs are matched by content alone, so a state folder serves on any machine and at any path.

// recentRuns is how many saved runs are searched.
const recentRuns = 100

// fingerprint records what decided the review of the panel as a whole, and of each file. Related
// code counts only by its setting, or an edit to one file would bring back all that use it.
func (e *Engine) fingerprint(state *stage.State) {
	cfg, none := e.Config, prompt.Material{}
	parts := []any{
		cfg.Stages, cfg.RequireVerifiedModel, cfg.RelatedCode, prompt.System(false),
		prompt.Review("", none, "", true).String(), prompt.Validate("", none, "", 0, nil).String(),
	}
	for _, m := range e.Members() {
		// The recheck comes and goes with the open findings, and decides nothing of a file's review.
		if m.Calls() && m.LeftOut == "" && (e.Stages[0].Kind != stage.Recheck || m != e.Stages[0].Members[0]) {
			r, identity := cfg.Reviewers[m.Reviewer], m.Agent.Identity(state.Models[m.Agent.ID()].String())
			parts = append(parts, m.Label, r.Prompt, r.Paths, r.Validate, identity)
		}
	}
	state.Result.Fingerprint = store.Digest(parts...)[:16]
	for i, f := range e.Change.Files {
		if f.Skip != "" {
			continue
		}
		// Without its hunk headers a diff is the same wherever a rebase has moved it.
		var body strings.Builder
		for row := range strings.Lines(f.Diff) {
			if row[0] != '@' {
				body.WriteString(row)
			}
		}
		own := []any{f.Path, f.OldPath, f.Change, f.Type, body.String(), e.Change.Rules[i]}
		if f.Remark != "" {
			own = append(own, f.Remark)
		}
		digest := store.Digest(append(own, e.Change.FoundDigests(i)...)...)
		state.Result.Files[i].Fingerprint = digest[:16]
	}
}

// reuse marks the files that the best earlier run has reviewed, and takes over its findings.
func (e *Engine) reuse(state *stage.State) error {
	earlier, shared := e.closestRun(&state.Result)
	if earlier == nil {
		state.Result.Notes = append(state.Result.Notes,
			"No earlier run with this pipeline and model shares a file with this change, so all of it is reviewed.")
		return nil
	}
	releaseDuplicates(earlier, shared)
	for path := range shared {
		i, _ := e.Change.Index(path)
		state.Result.Files[i].State = record.Reused
	}
	state.Result.Summary = earlier.Summary
	state.Result.Notes = append(state.Result.Notes,
		fmt.Sprintf("The review of %d of the files is reused from run %s, since their diff is the same.",
			len(shared), earlier.RunID))

	reusable, wasChanged := map[string]bool{}, map[string]bool{}
	for _, m := range e.Members() {
		reusable[m.Label] = reusable[m.Label] || m.Reusable()
	}
	for _, file := range earlier.Files {
		wasChanged[file.Path] = file.State != record.Skipped
	}
	places := e.Placer()
	for _, f := range slices.Concat(earlier.Findings, earlier.Dropped) {
		f.Reviewers = slices.DeleteFunc(slices.Clone(f.Reviewers),
			func(label string) bool { return !reusable[label] })
		if f.State, f.Recheck = "", ""; f.Dismissed {
			f.Dismissed, f.Reason = false, "" // Today's dismissals decide.
		}
		// So do today's filters. What one dropped may never have come before the validator.
		unjudged := f.FilteredBy != "" && !f.Validated || f.Reason == "" && earlier.Status == record.Incomplete
		f = finding.Unfiltered(f)
		gone := f.Anchored && !places.Exists(f.Path) // The file of one that had no place may never have been there.
		stale := !shared[f.Path] && (wasChanged[f.Path] || f.Reason != "" || gone)
		if stale || len(f.Reviewers) == 0 {
			continue
		}
		if err := places.Follow(&f); err != nil {
			return err
		}
		if shared[f.Path] && !unjudged {
			state.Carried = append(state.Carried, f)
		} else {
			// If it lies outside the change, any file may have caused or cured it. The validator says.
			state.Candidates = append(state.Candidates, f)
		}
	}
	return nil
}

// releaseDuplicates takes out of shared each file whose defect is on record only as the duplicate of
// a finding that is not carried over. Mending the one place must not clear the other.
func releaseDuplicates(earlier *record.Result, shared map[string]bool) {
	setAside := slices.DeleteFunc(slices.Clone(earlier.Dropped), func(f finding.Finding) bool {
		return !f.Dismissed && f.FilteredBy == ""
	})
	for before := -1; before != len(shared); {
		before = len(shared)
		for _, f := range slices.Concat(earlier.Findings, setAside) {
			for _, path := range f.RelatedFiles {
				inFile := func(place string) bool { return strings.HasPrefix(place, path+":") }
				if !shared[f.Path] && slices.ContainsFunc(f.AlsoAt, inFile) {
					delete(shared, path)
				}
			}
		}
	}
}

// closestRun returns the newest of the runs that share the most finished files with this one.
func (e *Engine) closestRun(now *record.Result) (best *record.Result, shared map[string]bool) {
	wanted := map[string]bool{}
	for _, f := range now.Files {
		wanted[f.Fingerprint] = f.State == record.Pending
	}
	consider := func(run *record.Result) {
		same := map[string]bool{}
		for _, f := range run.Files {
			if wanted[f.Fingerprint] {
				same[f.Path] = true
			}
		}
		if len(same) > len(shared) {
			best, shared = run, same
		}
	}
	if e.Last != nil && e.Last.Fingerprint == now.Fingerprint {
		consider(e.Last)
	}
	if !e.Incremental {
		return best, shared
	}
	ids, _ := e.Host.Store.Runs()
	for _, id := range ids[:min(len(ids), recentRuns)] {
		var run record.Result
		if e.Host.Store.LoadRun(id, &run) != nil || run.SchemaVersion != record.SchemaVersion ||
			run.Fingerprint != now.Fingerprint {
			continue
		}
		// On the same snapshot, saved calls spare more: also the reviewers that finished a failed shard.
		if run.Status != record.Complete {
			run = record.Result{}
			if e.Host.Store.LoadShards(id, &run) != nil || run.Change.Snapshot == now.Change.Snapshot {
				continue
			}
		}
		consider(&run)
	}
	return best, shared
}
