package loop

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/loop/internal/worktree"
)

const roundVersion = 1

// The phases of a round.
const (
	fixing     = "fixing"
	sorting    = "sorting" // the groups' fixes that pass from those that do not
	kept       = "kept"
	abandoned  = "abandoned" // by a restart, with its edits unverified
	takingBack = "taking_back"
	takenBack  = "taken_back"
)

// round is the fixes that answer one review. Each step is saved before it is taken in the work
// tree, so a run that is killed at any point can go on.
type round struct {
	Version int    `json:"version"`
	Number  int    `json:"number"`
	Phase   string `json:"phase"`
	// Attempt and Tree name the review.
	Attempt int     `json:"attempt"`
	Tree    string  `json:"tree"`
	Groups  []Group `json:"groups"`
	// Before says of each verification command whether it passed before the first edit.
	Before map[string]bool `json:"passed_before,omitempty"`
	// Pass is 1, or 2 after verification ended with Failure.
	Pass     int       `json:"pass"`
	Failure  string    `json:"failure,omitempty"`
	Outcomes []outcome `json:"outcomes"`
	// Passed and Dropped name the groups that sorting has kept and taken back, in Trials runs of the commands.
	Passed  []string `json:"passed,omitempty"`
	Dropped []string `json:"dropped,omitempty"`
	Trials  int      `json:"trials,omitempty"`
	// Verified holds the commands if all of them passed, and Failing those that failed before the round and were
	// not seen to pass since. Left holds the files that could not be taken back.
	Verified []string `json:"verified,omitempty"`
	Failing  []string `json:"failing,omitempty"`
	Left     []string `json:"left,omitempty"`
}

// outcome is how one group's fixer ended in one pass.
type outcome struct {
	Group   string          `json:"group"`
	Pass    int             `json:"pass"`
	Failure string          `json:"failure,omitempty"`
	Answer  string          `json:"answer,omitempty"`
	Edits   []worktree.Edit `json:"edits,omitempty"`
	// Pending says that the edits may not all be in the work tree yet.
	Pending    bool                 `json:"pending,omitempty"`
	Discarded  []string             `json:"discarded,omitempty"`
	Executions []pipeline.Execution `json:"executions,omitempty"`
}

func (r *round) underWay() bool { return r != nil && (r.Phase == fixing || r.Phase == sorting) }

// answers reports whether the round was a try at the state's findings that still awaits its review.
func (r *round) answers(s *State) bool {
	return r != nil && s != nil && r.Phase == kept && r.Attempt == s.CurrentAttempt && r.Tree == s.Tree
}

func (r *round) outcome(g Group) *outcome { return r.outcomeIn(r.Pass, g) }

func (r *round) outcomeIn(pass int, g Group) *outcome {
	if i := slices.IndexFunc(r.Outcomes, func(o outcome) bool { return o.Group == g.ID && o.Pass == pass }); i >= 0 {
		return &r.Outcomes[i]
	}
	return nil
}

// edits returns those that have not been sorted out.
func (r *round) edits() []worktree.Edit {
	return r.editsOf(func(group string) bool { return !slices.Contains(r.Dropped, group) })
}

func (r *round) editsOf(wanted func(group string) bool) (series []worktree.Edit) {
	for _, o := range r.Outcomes {
		if wanted(o.Group) {
			series = append(series, o.Edits...)
		}
	}
	return series
}

func (r *round) leave(files []string) {
	r.Left = slices.Compact(slices.Sorted(slices.Values(append(r.Left, files...))))
}
