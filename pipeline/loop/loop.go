// Package loop takes a change from review to review until it is clean or a person must decide.
//
// [Enter] is one turn of the loop, for a caller that makes the fixes itself. It edits no code and
// starts no reviewer: it runs a pipeline, and keeps the findings' history in a state of its own.
package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// Host is what the loop needs besides its input.
type Host struct {
	// Request is that of each review. The loop fills in Snapshot, Config, Recheck and Known, and adds
	// to Context. [Fix] also fills in Memory, if it is empty, with the branch.
	Request pipeline.Request
	// Config says where the settings are. The loop fills in Root and Loop.
	Config config.Options
	// Restart archives the state and starts anew.
	Restart bool
	// Ignore holds the absolute paths of untracked files that are not part of the change.
	Ignore []string
}

// Status is how a turn ended.
type Status string

// The statuses.
const (
	Clean                Status = "clean"
	FixRequired          Status = "fix_required"
	Blocked              Status = "blocked"
	UserDecisionRequired Status = "user_decision_required"
)

// Result is the answer of a turn. The same state and the same answers give the same result.
type Result struct {
	Status   Status `json:"status"`
	NextStep string `json:"next_step"`
	Notes    string `json:"notes"`
	// State is the whole state. It is nil before the first review has completed.
	State *State `json:"state_updates,omitempty"`
	// Usage is set by [Fix] alone.
	Usage *Usage `json:"usage,omitempty"`
}

// Usage is what one run of [Fix] spent, on reviews and fixers together. A saved call costs nothing.
type Usage struct {
	Calls int `json:"calls"`
	sdk.Usage
}

// Enter takes one turn. The input is the JSON that docs/loop.md describes. Whatever goes wrong is
// a result that is [Blocked].
func Enter(ctx context.Context, host Host, input []byte) Result {
	in, err := parseInput(input)
	if err != nil {
		return Block(err)
	}
	result, _ := enter(ctx, host, in)
	return result
}

// turn is one entry into the loop.
type turn struct {
	Host
	in    input
	root  string
	file  *stateFile
	state *State
	// sealed says that this machine's loop wrote the state, so that its reviews really took place.
	sealed bool
	config *config.Config
	// asked names the settings that this turn was given.
	asked string
}

// enter also returns the error that a blocked result tells of.
func enter(ctx context.Context, host Host, in input) (Result, error) {
	t := &turn{Host: host, in: in}
	err := t.open(ctx)
	if t.file != nil {
		defer t.file.unlock()
	}
	if err == nil {
		err = t.advance(ctx)
	}
	if err != nil {
		result := Block(err)
		if t.state != nil && t.state.CurrentAttempt > 0 {
			result.State = t.state
		}
		return result, err
	}
	return t.state.result(), nil
}

func (t *turn) open(ctx context.Context) (err error) {
	if t.root, err = snapshot.TopLevel(ctx, t.in.ExecutionRoot); err != nil {
		return fmt.Errorf("execution_root: %w", err)
	}
	if t.file, err = lockState(ctx, t.Request.StateDir, t.in.StatePath, t.root, t.in.PlanPath); err != nil {
		return err
	}
	if t.Restart {
		return t.startAnew()
	}
	if t.state, t.sealed, err = t.file.load(t.in.State); err != nil {
		return err
	}
	if t.state == nil {
		t.state = newState(t.root, t.in.PlanPath)
	} else if t.state.PlanPath != t.in.PlanPath || t.state.Root != t.root {
		other := t.state
		t.state = nil
		return restartable("the state belongs to the plan %q in %s", other.PlanPath, other.Root)
	}
	return nil
}

func (t *turn) startAnew() error {
	t.state = newState(t.root, t.in.PlanPath)
	return t.file.archive()
}

// errRestart marks a blocker that lies in the state, and not in what was asked for.
var errRestart = errors.New("pass --restart to archive the state and start anew")

func restartable(format string, args ...any) error {
	return fmt.Errorf("%w; %w", fmt.Errorf(format, args...), errRestart)
}

// advance reviews the tree if it must, and leaves the state in its next phase.
func (t *turn) advance(ctx context.Context) error {
	present, err := t.survey(ctx)
	if err != nil {
		return err
	}
	rebased, err := t.rebased(ctx)
	if err != nil {
		return err
	} else if rebased && t.state.CurrentPhase != Clean {
		return restartable("the loop compares with %.7s, and base names another commit", t.state.BaseCommit)
	}
	anew := t.state.CurrentPhase == Clean && (rebased || present.tree != t.state.Tree)
	if !anew {
		if err := t.loadConfig(ctx); err != nil {
			return err
		}
	}
	if anew || t.outdated() {
		if err := t.startAnew(); err != nil {
			return err
		}
		t.in.Decisions = nil // They were about the loop that has ended.
		return t.advance(ctx)
	}
	s := t.state
	objected := s.hear(t.in.round)
	if err := t.catchUp(ctx, present); err != nil {
		return err
	}
	if err := s.decide(t.in.Decisions); err != nil {
		return err
	}
	if objected || len(t.in.Decisions) > 0 {
		if err := t.keepDecisions(); err != nil {
			return err
		}
	}
	if v := t.in.Verification; v != nil && !*v.Passed {
		return unverified(fmt.Errorf("the caller reports: %s", v.Summary))
	}
	review, err := t.mustReview(present)
	if err != nil {
		return err
	}
	// With the tree as a saved run saw it, there is no fix to verify.
	if review && s.CurrentAttempt > 0 && (s.SavedRun == "" || present.tree != s.Tree) {
		if err := t.verify(ctx); err != nil {
			return err
		}
		if present, err = t.survey(ctx); err != nil { // The commands may have written files.
			return err
		}
	}
	if review {
		if err := t.review(ctx, present); err != nil {
			return err
		}
	}
	s.conclude()
	var overtaken error
	if review && s.CurrentPhase == Clean {
		overtaken = t.checkMeanwhile(ctx)
	}
	// A state of unknown origin earns the seal only through a review.
	return cmp.Or(t.file.save(s, t.sealed || review), overtaken)
}

// keepDecisions saves the user's decisions at once, so that a turn that is blocked later loses none.
func (t *turn) keepDecisions() error {
	s := t.state
	before := s.CurrentPhase
	if s.conclude(); s.CurrentPhase == Clean {
		s.CurrentPhase = before // Only the end of the turn knows whether this tree was reviewed.
	}
	return t.file.save(s, t.sealed)
}

// mustReview decides between a new attempt and an answer from the state as it is.
func (t *turn) mustReview(present survey) (bool, error) {
	s := t.state
	if s.CurrentAttempt == 0 {
		return true, nil
	}
	unchanged := present.tree == s.Tree
	verifiable := t.in.Verification != nil || len(s.Verify) > 0 || t.in.fixing
	switch open := len(s.with(fixRequired)); {
	case open > 0 && s.CurrentAttempt >= s.MaxAttempts:
		return false, nil
	case unchanged && open+len(s.questions()) == 0:
		// Clean needs a review of this very tree and scope, and one that is more than a claim.
		stale := s.CurrentPhase == Clean && s.Settings != settings(t.config)
		return !t.sealed || stale || s.SavedRun != "" || !slices.Equal(present.scope, s.Scope), nil
	case unchanged:
		return verifiable && !t.in.untried && s.CurrentPhase == FixRequired && len(t.in.Decisions) == 0, nil
	case !verifiable:
		return false, errors.New("the tree has changed since the last review, and nothing verifies it; " +
			"set loop.verify in the config, or run your own checks and pass " +
			`"verification": {"passed": true, "summary": "..."}`)
	}
	return true, nil
}
