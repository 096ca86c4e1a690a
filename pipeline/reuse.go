package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// An incremental review takes over what an earlier run found in files whose change is the same.
// Runs are matched by content alone, so a state folder serves on any machine and at any path.

// recentRuns is how many saved runs are searched.
const recentRuns = 100

// reusable reports whether an earlier result can stand for the member. Linters and other people's
// plugins always run again, since the host cannot tell when they were edited.
func (r *Review) reusable(m *member) bool {
	return m.reviewer == nil || m.agent.executor != nil && slices.Equal(m.reviewer.spec.Command, r.request.Builtins[m.reviewer.spec.Name])
}

// fingerprint records what decided the review of the panel as a whole, and of each file.
func (r *Review) fingerprint(state *State) {
	cfg := r.request.Config
	parts := []any{cfg.Stages, cfg.RequireVerifiedModel, prompt.System(false), prompt.Review("", prompt.Material{}, "").String(), prompt.Validate("", prompt.Material{}, "", 0, nil).String()}
	for _, m := range r.members() {
		if m.agent.executor != nil {
			reviewer := cfg.Reviewers[m.name]
			parts = append(parts, m.label, reviewer.Prompt, reviewer.Paths, reviewer.Validate, m.agent.identity(state.models[m.agent.id()].String()))
		}
	}
	state.Result.Fingerprint = store.Digest(parts...)[:16]
	for i, f := range r.files {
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
		state.Result.Files[i].Fingerprint = store.Digest(f.Path, f.OldPath, f.Change, f.Type, body.String(), r.rules[i])[:16]
	}
}

// reuse marks the files that the best earlier run has reviewed, and takes over its findings.
func (r *Review) reuse(state *State) error {
	earlier, shared := r.closestRun(&state.Result)
	if earlier == nil {
		state.Result.Notes = append(state.Result.Notes, "No earlier run with this pipeline and model shares a file with this change, so all of it is reviewed.")
		return nil
	}
	releaseDuplicates(earlier, shared)
	for path := range shared {
		i, _ := r.fileIndex(path)
		state.Result.Files[i].State = Reused
	}
	state.Result.Summary = earlier.Summary
	state.Result.Notes = append(state.Result.Notes, fmt.Sprintf("Reused from run %s, as their change is the same: %d of the files.", earlier.RunID, len(shared)))

	places := r.placer()
	for _, f := range slices.Concat(earlier.Findings, earlier.Dropped) {
		f.Reviewers = slices.DeleteFunc(f.Reviewers, func(label string) bool {
			return !slices.ContainsFunc(r.members(), func(m *member) bool { return m.label == label && r.reusable(m) })
		})
		if f.Dismissed {
			f.Dismissed, f.Reason = false, "" // Today's dismissals decide.
		}
		wasChanged := slices.ContainsFunc(earlier.Files, func(file File) bool { return file.Path == f.Path && file.State != Skipped })
		if len(f.Reviewers) == 0 || !shared[f.Path] && (wasChanged || f.Reason != "" || !places.exists(f.Path)) {
			continue
		}
		if err := places.follow(&f); err != nil {
			return err
		}
		if shared[f.Path] {
			state.carried = append(state.carried, f)
		} else {
			// It lies outside the change, so any file may have caused or cured it. The validator says.
			state.candidates = append(state.candidates, f)
		}
	}
	return nil
}

// releaseDuplicates takes out of shared each file whose defect is on record only as the duplicate of
// a finding that is not carried over. Mending the one place must not clear the other.
func releaseDuplicates(earlier *Result, shared map[string]bool) {
	findings := slices.Concat(earlier.Findings, slices.DeleteFunc(slices.Clone(earlier.Dropped), func(f Finding) bool { return !f.Dismissed }))
	for before := -1; before != len(shared); {
		before = len(shared)
		for _, f := range findings {
			for _, path := range f.RelatedFiles {
				if !shared[f.Path] && slices.ContainsFunc(f.AlsoAt, func(place string) bool { return strings.HasPrefix(place, path+":") }) {
					delete(shared, path)
				}
			}
		}
	}
}

// closestRun returns the newest of the complete runs that share the most files with this one.
func (r *Review) closestRun(now *Result) (best *Result, shared map[string]bool) {
	wanted := map[string]bool{}
	for _, f := range now.Files {
		wanted[f.Fingerprint] = f.State == Pending
	}
	ids, _ := r.store.Runs()
	for _, id := range ids[:min(len(ids), recentRuns)] {
		var run Result
		if r.store.LoadRun(id, &run) != nil || run.SchemaVersion != schemaVersion || run.Status != Complete || run.Fingerprint != now.Fingerprint {
			continue
		}
		same := map[string]bool{}
		for _, f := range run.Files {
			if wanted[f.Fingerprint] {
				same[f.Path] = true
			}
		}
		if len(same) > len(shared) {
			best, shared = &run, same
		}
	}
	return best, shared
}

// follow moves an earlier finding to the nearest line that reads as its line did.
func (p *placer) follow(f *Finding) error {
	if !f.Anchored {
		return nil
	}
	lines, err := p.read(f.Path, f.Side)
	for distance := 0; distance <= max(f.Line, len(lines)); distance++ {
		for _, n := range []int{f.Line + distance, f.Line - distance} {
			if n >= 1 && n <= len(lines) && placeOf(f.Path, lines[n-1]) == f.Place {
				f.moveTo(n)
				f.quote(lines)
				return nil
			}
		}
	}
	f.Anchored, f.Excerpt, f.Suggestion = false, nil, ""
	return err
}
