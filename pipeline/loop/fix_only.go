package loop

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// unasked is the question about a finding that turns up while only chosen ones are being fixed.
const unasked = "It is new, and --only did not choose it."

// readOnly finds the chosen findings, in the loop's state or else in the saved reviews.
func (d *driver) readOnly() error {
	if len(d.job.Only) == 0 {
		return nil
	}
	known := map[string]pipeline.Finding{}
	for _, f := range d.state.Findings {
		known[f.ID] = f.Finding
	}
	for run := range savedRuns(d.Request.StateDir, d.dir, d.in.rehearsed) {
		for _, f := range slices.Concat(run.Findings, run.Dropped) {
			if _, seen := known[f.ID]; !seen {
				known[f.ID] = f
			}
		}
	}
	var chosen []string
	for _, text := range d.job.Only {
		start := strings.ToLower(strings.TrimSpace(text))
		isOther := func(id string) bool { return !strings.HasPrefix(id, start) }
		switch meant := slices.DeleteFunc(slices.Sorted(maps.Keys(known)), isOther); {
		case start == "":
			return errors.New("--only is empty; give it the id of a finding")
		case len(meant) == 0:
			return fmt.Errorf("--only: no saved review of this work tree has a finding with the id %q; "+
				"`empanel review` lists the findings", text)
		case len(meant) > 1:
			return fmt.Errorf("--only: %d ids start with %q, such as %s and %s; give more of the one that you mean",
				len(meant), text, meant[0], meant[1])
		default:
			chosen = append(chosen, meant[0])
		}
	}
	chosen = slices.Compact(slices.Sorted(slices.Values(chosen)))
	if d.last.underWay() && !slices.Equal(chosen, d.state.Only) {
		return restartable("a round of other fixes is under way, which the earlier command finishes")
	}
	for _, id := range chosen {
		d.in.only = append(d.in.only, known[id])
	}
	return nil
}

func (s *State) postponed() []Finding {
	return slices.DeleteFunc(s.with(deferred), func(f Finding) bool { return !f.Postponed })
}

// open reports whether the finding waits for a fix or for an answer.
func (f *Finding) open() bool {
	return f.Triage == fixRequired || f.Triage == deferred && f.NeedsDecision != ""
}

// postpone keeps the finding's question, if it has one, for the run that takes it up.
func (f *Finding) postpone() {
	f.Triage, f.Postponed = deferred, true
	f.explain("--only did not choose it")
}

// narrow makes the chosen findings the only ones to fix. With none chosen, it takes up the rest.
func (s *State) narrow(chosen []pipeline.Finding) {
	var only []string
	for _, found := range chosen {
		if only = append(only, found.ID); s.find(found.ID) == nil {
			found.Excerpt, found.State, found.Recheck = nil, "", ""
			s.Findings = append(s.Findings,
				Finding{Triage: deferred, Finding: found, FirstAttempt: max(s.CurrentAttempt, 1)})
		}
	}
	if slices.Equal(only, s.Only) {
		return // What the user has decided since then stands.
	}
	s.Only = only
	for i := range s.Findings {
		f := &s.Findings[i]
		if f.NeedsDecision == unasked {
			f.NeedsDecision, f.Postponed = "", true
		}
		switch {
		case f.Triage == verifiedFix:
		case slices.Contains(only, f.ID) || only == nil && f.Postponed:
			if f.Triage, f.Postponed = fixRequired, false; f.NeedsDecision != "" {
				f.Triage = deferred
			}
			f.explain("")
		case only != nil && (f.open() || f.Postponed):
			f.postpone()
		}
	}
}

// confine keeps a review from adding to what was chosen. Before holds the findings as they were until then.
// What turns up late may come of the fix, so the user is asked about it.
func (s *State) confine(before []Finding, late bool) {
	for i := range s.Findings {
		var was Finding
		if i < len(before) {
			was = before[i]
		}
		switch f := &s.Findings[i]; {
		case len(s.Only) == 0 || slices.Contains(s.Only, f.ID):
		case f.Triage == verifiedFix:
			f.Postponed, f.NeedsDecision = false, ""
		case was.Postponed:
			f.NeedsDecision = was.NeedsDecision
			f.postpone()
		case !f.open() || was.open() || was.Decided && was.Triage == verifiedFix:
		case !late:
			f.postpone()
		case f.Triage == fixRequired:
			f.Triage, f.NeedsDecision = deferred, unasked
			f.explain("it needs the user's decision")
		}
	}
}
