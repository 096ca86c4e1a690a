package loop

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

// triage folds a complete review into the history. No finding is ever removed, and only a recheck
// closes an open one. The pipeline has given each repeated finding its earlier id.
func (s *State) triage(result *pipeline.Result, floor sdk.Severity) {
	for _, verdict := range result.Rechecks {
		f := s.find(verdict.ID)
		if f.Triage = fixRequired; verdict.Fixed {
			f.Triage = verifiedFix
			f.explain(verdict.Reason)
		} else {
			f.explain("not fixed: " + verdict.Reason)
		}
	}
	for _, found := range slices.Concat(result.Findings, result.Dropped) {
		old := s.find(found.ID)
		if old != nil && (old.Triage == fixRequired || old.Triage == verifiedFix) {
			// The filters once let it pass, and a fix can edit the files that they read.
			if found.FilteredBy != "" {
				found.FilteredBy, found.Reason = "", ""
			}
			if found.RegradedBy != "" {
				found.Severity = old.Severity
			}
		}
		if fresh := s.classify(found, floor); old != nil {
			s.meetAgain(old, fresh)
		} else {
			s.Findings = append(s.Findings, fresh)
		}
	}
}

func (s *State) find(id string) *Finding {
	if i := slices.IndexFunc(s.Findings, func(f Finding) bool { return f.ID == id }); i >= 0 {
		return &s.Findings[i]
	}
	return nil
}

func (s *State) classify(found pipeline.Finding, floor sdk.Severity) Finding {
	f := Finding{Triage: fixRequired, Finding: found, FirstAttempt: s.CurrentAttempt}
	f.Excerpt, f.State, f.Recheck = nil, "", ""
	switch {
	case f.Reason != "":
		f.Triage, f.NeedsDecision = rejected, ""
	case f.Severity.Rank() < floor.Rank() && !slices.Contains(s.Only, f.ID):
		f.Triage, f.NeedsDecision, f.Reason = deferred, "", fmt.Sprintf("its severity is below %s", floor)
	case f.NeedsDecision != "":
		f.Triage, f.Reason = deferred, "it needs the user's decision"
	}
	return f
}

// meetAgain deals with a known finding that was raised once more. A settled one comes back only
// on new evidence, and either way the notes say so. Passing validation is that, unless the user settled it.
func (s *State) meetAgain(old *Finding, fresh Finding) {
	if fresh.Triage == rejected || fresh.Triage == deferred && fresh.NeedsDecision == "" {
		return
	}
	observe := func(what string) {
		s.Observations = append(s.Observations,
			fmt.Sprintf("%s %s (%s) was raised again and passed validation; %s.", old.Triage, old.ID, old.Title, what))
	}
	newEvidence := old.Place != fresh.Place && old.Evidence != fresh.Evidence ||
		!old.Decided && (old.Triage == rejected || fresh.Severity.Rank() > old.Severity.Rank() ||
			fresh.Reproduced() && !old.Reproduced())
	switch {
	case old.Postponed || old.NeedsDecision == unasked || old.NeedsDecision != "" && old.Objected > 0:
		return // The user has yet to take it up.
	case old.Triage == fixRequired: // A question now would only stall a fix that is under way.
		fresh.Triage, fresh.Reason, fresh.NeedsDecision, fresh.Decided = fixRequired, old.Reason, "", old.Decided
	case old.Triage == verifiedFix || newEvidence:
		observe("it is reopened")
		reopened := fmt.Sprintf("reopened in attempt %d; it was %s", s.CurrentAttempt, old.Triage)
		old.explain(cmp.Or(fresh.Reason, reopened))
		fresh.Reason = old.Reason
	default:
		observe("it stays so, as there is no new evidence, unless a `fix` decision reopens it")
		return
	}
	if old.Reproduced() && !fresh.Reproduced() {
		fresh.Proof, fresh.Advisory = old.Proof, false
	}
	fresh.ID, fresh.FirstAttempt, fresh.Decision, fresh.Objected = old.ID, old.FirstAttempt, old.Decision, old.Objected
	*old = fresh
}

const userDecided = "the user decided: "

// triageOf holds the choices that a decision has.
var triageOf = map[string]string{"fix": fixRequired, "defer": deferred, "reject": rejected}

// decide applies the user's decisions, all or none.
func (s *State) decide(decisions []decision) error {
	var problems []error
	chosen := map[string]string{}
	for _, d := range decisions {
		triage := triageOf[strings.ToLower(d.Decision)]
		switch {
		case s.find(d.ID) == nil:
			hint := config.Suggest(d.ID, ids(s.Findings))
			problems = append(problems, fmt.Errorf("decisions: there is no finding %q%s", d.ID, hint))
		case triage == "":
			problems = append(problems,
				fmt.Errorf("decisions: %q for %s is not fix, defer or reject", d.Decision, d.ID))
		case cmp.Or(chosen[d.ID], triage) != triage:
			problems = append(problems, fmt.Errorf("decisions: %s has two that differ; give one", d.ID))
		}
		chosen[d.ID] = triage
	}
	if problems != nil {
		return errors.Join(problems...)
	}
	for _, d := range decisions {
		f := s.find(d.ID)
		if f.Triage == verifiedFix {
			continue // A decision that is sent again after its fix.
		}
		reason := userDecided + cmp.Or(pipeline.Mask(d.Reason), strings.ToLower(d.Decision))
		if f.NeedsDecision != "" && f.NeedsDecision != unasked {
			reason = fmt.Sprintf("asked %q, %s", f.NeedsDecision, reason)
		}
		// A bare choice leaves the reason that was given before.
		if f.explain(""); d.Reason != "" || f.Decision == "" {
			f.Decision = reason
		} else if f.Triage != chosen[d.ID] {
			f.Decision += "; later " + reason
		}
		f.Triage, f.Reason, f.NeedsDecision, f.Decided, f.Postponed = chosen[d.ID], f.Decision, "", true, false
		if f.Triage == fixRequired {
			s.MaxAttempts = max(s.MaxAttempts, s.CurrentAttempt+1)
		}
	}
	return nil
}

// conclude sets the phase, and the fix groups if there are fixes to make.
func (s *State) conclude() {
	open := s.with(fixRequired)
	s.FixGroups = []Group{}
	switch {
	case len(s.questions()) > 0 || len(open) > 0 && s.CurrentAttempt >= s.MaxAttempts:
		s.CurrentPhase = UserDecisionRequired
	case len(open) == 0:
		s.CurrentPhase = Clean
	default:
		s.CurrentPhase, s.FixGroups = FixRequired, group(open)
		for i := range s.FixGroups {
			s.FixGroups[i].Prompt = s.fixPrompt(s.FixGroups[i])
		}
	}
}
