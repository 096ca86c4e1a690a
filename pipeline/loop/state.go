package loop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

const (
	stateVersion = 1
	skillVersion = "empanel-loop/1"
)

// State is all that the loop remembers between turns.
type State struct {
	Version        int      `json:"version"`
	SkillVersion   string   `json:"skill_version"`
	CurrentPhase   Status   `json:"current_phase"`
	CurrentAttempt int      `json:"current_attempt"`
	MaxAttempts    int      `json:"max_attempts"`
	ReviewerSet    []string `json:"reviewer_set"`

	Findings  []Finding `json:"findings"`
	FixGroups []Group   `json:"fix_groups"`

	PlanPath string `json:"plan_path"`
	Root     string `json:"root"`
	// Base is the base as the first attempt's input named it, if it did.
	Base       string `json:"base,omitempty"`
	BaseCommit string `json:"base_commit"`
	// Config names the frozen config. Verify and MaxFixers repeat it for the caller: the commands
	// that run never come from here.
	Config    string   `json:"config"`
	Verify    []string `json:"verify"`
	MaxFixers int      `json:"max_fixers"`

	// Only holds the ids that `fix --only` chose.
	Only []string `json:"only,omitempty"`

	// The rest is of the last review: its tree, its files, the content of every file that differed
	// from the base, a digest of its settings, and what it had to say.
	Tree         string            `json:"tree"`
	Scope        []string          `json:"scope"`
	Digests      map[string]string `json:"digests"`
	Settings     string            `json:"settings,omitempty"`
	Completed    pipeline.Tally    `json:"reviewers"`
	Scripted     bool              `json:"scripted,omitempty"`
	Observations []string          `json:"observations"`
	// SavedRun is set if that review was not the loop's own, but this saved run.
	SavedRun string `json:"saved_run,omitempty"`
}

// The triage of a finding. Only the first keeps a change from being clean.
const (
	fixRequired = "FIX_REQUIRED"
	verifiedFix = "VERIFIED_FIX"
	rejected    = "REJECTED"
	deferred    = "DEFERRED"
)

// Finding is a finding with its history. Its Reason says why it has this triage, and its
// NeedsDecision is a question that is still open.
type Finding struct {
	Triage string `json:"triage"`
	pipeline.Finding
	FirstAttempt int `json:"first_attempt"`
	// Decided says that the user chose the triage.
	Decided bool `json:"decided,omitempty"`
	// Decision is what the user last decided, and why. Reason starts with it, whatever reviews say later.
	Decision string `json:"decision,omitempty"`
	// Postponed says that it is deferred only because others were chosen.
	Postponed bool `json:"postponed,omitempty"`
	// Objected is the number of the last round whose fixer objected to it.
	Objected int `json:"objected_in_round,omitempty"`
}

// explain sets the reason, and keeps the user's own in front of it.
func (f *Finding) explain(why string) {
	if f.Decision == "" && f.Decided && strings.Contains(f.Reason, userDecided) {
		f.Decision = f.Reason // The first release had no field for it.
	}
	if f.Reason = cmp.Or(why, f.Decision); why != "" && f.Decision != "" {
		f.Reason = f.Decision + "; " + why
	}
}

func newState(root, plan string) *State {
	return &State{Version: stateVersion, SkillVersion: skillVersion, Root: root, PlanPath: plan, Findings: []Finding{}}
}

func (s *State) with(triage string) []Finding {
	return slices.DeleteFunc(slices.Clone(s.Findings), func(f Finding) bool { return f.Triage != triage })
}

func (s *State) questions() []Finding {
	return slices.DeleteFunc(s.with(deferred), func(f Finding) bool { return f.NeedsDecision == "" || f.Postponed })
}

func parseState(data []byte) (*State, error) {
	var s State
	err := json.Unmarshal(decoded(data), &s)
	switch {
	case s.Version > stateVersion:
		return nil, errors.New("it was written by a newer empanel, so upgrade this one")
	case err != nil:
		return nil, err
	case s.Version != stateVersion || s.CurrentAttempt < 1 || s.MaxAttempts < 1 || len(s.ReviewerSet) == 0 ||
		s.Findings == nil || !slices.Contains([]Status{Clean, FixRequired, UserDecisionRequired}, s.CurrentPhase):
		return nil, errors.New("its version, phase, attempt, reviewer set or findings are missing")
	}
	seen := map[string]bool{"": true}
	for _, f := range s.Findings {
		if seen[f.ID] || !slices.Contains([]string{fixRequired, verifiedFix, rejected, deferred}, f.Triage) {
			return nil, fmt.Errorf("the finding %q is repeated or has no valid triage", f.ID)
		}
		seen[f.ID] = true
	}
	return &s, nil
}
