package loop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/loop/internal/worktree"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

const roundVersion = 1

// The phases of a round.
const (
	fixing     = "fixing"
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
	// Pass is 1, or 2 after verification ended with Failure.
	Pass     int       `json:"pass"`
	Failure  string    `json:"failure,omitempty"`
	Outcomes []outcome `json:"outcomes"`
	// Verified holds the commands that passed, and Left the files that could not be taken back.
	Verified []string `json:"verified,omitempty"`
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

func (r *round) underWay() bool { return r != nil && r.Phase == fixing }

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

func (r *round) edits() (series []worktree.Edit) {
	for _, o := range r.Outcomes {
		series = append(series, o.Edits...)
	}
	return series
}

// desk is the driver's folder for one work tree, locked for one run.
//
//	fix.json        what the loop is about
//	state.json      the loop's state
//	round-N.json    a round
//	round-N.patch   its edits, to read
//	scratch/        the fixers' copies
type desk struct {
	dir, home string
	work      *os.Root
	lock      *flock.Flock
	record    struct {
		Version int    `json:"version"`
		Subject string `json:"subject"`
	}
	// rounds counts those of every run so far, and last is the newest, if there is one.
	rounds int
	last   *round
}

func openDesk(ctx context.Context, stateDir, dir string) (d *desk, err error) {
	d = &desk{}
	if d.dir, err = snapshot.TopLevel(ctx, dir); err != nil {
		return nil, err
	}
	d.home = filepath.Join(stateDir, "loops", "fix-"+store.Digest(d.dir)[:16])
	if err := os.MkdirAll(d.home, 0o700); err != nil {
		return nil, fmt.Errorf("the state folder cannot be written; set EMPANEL_STATE_DIR to one that can: %w", err)
	}
	d.lock = flock.New(filepath.Join(d.home, "lock"))
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another `empanel fix` is at work in %s; wait for it to end", d.dir)
	}
	if d.work, err = os.OpenRoot(d.dir); err != nil {
		return nil, errors.Join(err, d.lock.Unlock())
	}
	return d, nil
}

func (d *desk) close() {
	_ = os.RemoveAll(d.scratchPath())
	_ = d.work.Close()
	_ = d.lock.Unlock()
}

func (d *desk) statePath() string   { return filepath.Join(d.home, "state.json") }
func (d *desk) scratchPath() string { return filepath.Join(d.home, "scratch") }
func (d *desk) recordPath() string  { return filepath.Join(d.home, "fix.json") }
func (d *desk) roundPath(n int, extension string) string {
	return filepath.Join(d.home, fmt.Sprint("round-", n, extension))
}

// load reads the records, and brings in the edits that a kill left pending.
func (d *desk) load(restart bool) error {
	for ; ; d.rounds++ {
		if _, err := os.Stat(d.roundPath(d.rounds+1, ".json")); err != nil {
			break
		}
	}
	err := readRecord(d.recordPath(), &d.record)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil && d.rounds > 0 {
		d.last, err = d.round(d.rounds)
	}
	if err != nil && !restart {
		return restartable("%w", err)
	} else if err != nil && d.rounds > 0 {
		// An empty round on top keeps the damaged file, and keeps it from blocking the next run.
		d.rounds++
		return d.save(&round{Number: d.rounds, Phase: takenBack})
	}
	if d.last.underWay() {
		return d.apply(d.last)
	}
	return nil
}

func (d *desk) round(n int) (*round, error) {
	var r round
	if err := readRecord(d.roundPath(n, ".json"), &r); err != nil {
		return nil, err
	}
	return &r, nil
}

func readRecord(path string, into any) error {
	var head struct{ Version int }
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &head)
	}
	if err == nil && head.Version != roundVersion {
		err = fmt.Errorf("it has version %d, and this empanel reads version %d", head.Version, roundVersion)
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be used: %w", path, err)
	}
	return nil
}

func writeRecord(path string, record any) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err == nil {
		err = atomic.WriteFile(path, bytes.NewReader(append(data, '\n')))
	}
	if err != nil {
		return fmt.Errorf("the run's progress could not be saved, so it stops here: %w", err)
	}
	return nil
}

// peek returns the loop's state, if there is one that can be read.
func (d *desk) peek() *State {
	data, _ := os.ReadFile(d.statePath())
	state, _ := parseState(data)
	return state
}

func (d *desk) saveRecord() error {
	d.record.Version = roundVersion
	return writeRecord(d.recordPath(), d.record)
}

func (d *desk) save(r *round) error {
	r.Version = roundVersion
	if err := writeRecord(d.roundPath(r.Number, ".json"), r); err != nil || len(r.edits()) == 0 {
		return err
	}
	net, _ := worktree.Net(r.edits())
	return atomic.WriteFile(d.roundPath(r.Number, ".patch"), bytes.NewReader(worktree.Patch(net)))
}

func (d *desk) startRound(s *State) error {
	d.rounds++
	d.last = &round{Number: d.rounds, Phase: fixing, Attempt: s.CurrentAttempt, Tree: s.Tree, Groups: s.FixGroups, Pass: 1}
	return d.save(d.last)
}

func (d *desk) advance(r *round, phase string) error {
	r.Phase = phase
	return d.save(r)
}

// apply puts the pending edits into the work tree.
func (d *desk) apply(r *round) error {
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		if !o.Pending {
			continue
		}
		left, err := worktree.Apply(d.work, o.Edits)
		if err != nil {
			return err
		}
		if o.Pending = false; left != nil {
			o.Edits = slices.DeleteFunc(o.Edits, func(e worktree.Edit) bool { return slices.Contains(left, e.Path) })
			o.Failure = "its edits to " + strings.Join(left, ", ") + " were discarded, since you changed them meanwhile"
		}
		if err := d.save(r); err != nil {
			return err
		}
	}
	return nil
}

func (d *desk) takeBack(r *round) error {
	if err := d.advance(r, takingBack); err != nil {
		return err
	}
	net, broken := worktree.Net(r.edits())
	left, err := worktree.Apply(d.work, worktree.Reverse(net))
	if err != nil {
		return err
	}
	r.Left = slices.Compact(slices.Sorted(slices.Values(append(left, broken...))))
	return d.advance(r, takenBack)
}
