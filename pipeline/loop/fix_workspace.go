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

	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/loop/internal/worktree"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// workspace is a work tree and the folder that records its fixes, locked for one run.
//
//	fix.json        what the loop is about
//	state.json      the loop's state
//	round-N.json    a round
//	round-N.patch   its edits, to read
//	scratch/        the fixers' copies
type workspace struct {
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

func openWorkspace(ctx context.Context, stateDir, dir string) (w *workspace, err error) {
	w = &workspace{}
	if w.dir, err = snapshot.TopLevel(ctx, dir); err != nil {
		return nil, err
	}
	w.home = filepath.Join(stateDir, "loops", "fix-"+store.Digest(w.dir)[:16])
	if err := os.MkdirAll(w.home, 0o700); err != nil {
		return nil, fmt.Errorf("the state folder cannot be written; set EMPANEL_STATE_DIR to one that can: %w", err)
	}
	w.lock = flock.New(filepath.Join(w.home, "lock"))
	if locked, err := w.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another `empanel fix` is at work in %s; wait for it to end", w.dir)
	}
	if w.work, err = os.OpenRoot(w.dir); err != nil {
		return nil, errors.Join(err, w.lock.Unlock())
	}
	return w, nil
}

func (w *workspace) close() {
	_ = os.RemoveAll(w.scratchPath())
	_ = w.work.Close()
	_ = w.lock.Unlock()
}

func (w *workspace) statePath() string   { return filepath.Join(w.home, "state.json") }
func (w *workspace) scratchPath() string { return filepath.Join(w.home, "scratch") }
func (w *workspace) recordPath() string  { return filepath.Join(w.home, "fix.json") }
func (w *workspace) roundPath(n int, extension string) string {
	return filepath.Join(w.home, fmt.Sprint("round-", n, extension))
}

// load reads the records, and brings in the edits that a kill left pending.
func (w *workspace) load(restart bool) error {
	for ; ; w.rounds++ {
		if _, err := os.Stat(w.roundPath(w.rounds+1, ".json")); err != nil {
			break
		}
	}
	err := readRecord(w.recordPath(), &w.record)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil && w.rounds > 0 {
		w.last, err = w.round(w.rounds)
	}
	if err != nil && !restart {
		return restartable("%w", err)
	} else if err != nil && w.rounds > 0 {
		// An empty round on top keeps the damaged file, and keeps it from blocking the next run.
		w.rounds++
		return w.save(&round{Number: w.rounds, Phase: takenBack})
	}
	if w.last.underWay() {
		return w.apply(w.last)
	}
	return nil
}

func (w *workspace) round(n int) (*round, error) {
	var r round
	if err := readRecord(w.roundPath(n, ".json"), &r); err != nil {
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
func (w *workspace) peek() *State {
	data, _ := os.ReadFile(w.statePath())
	state, _ := parseState(data)
	return state
}

func (w *workspace) saveRecord() error {
	w.record.Version = roundVersion
	return writeRecord(w.recordPath(), w.record)
}

func (w *workspace) save(r *round) error {
	r.Version = roundVersion
	if err := writeRecord(w.roundPath(r.Number, ".json"), r); err != nil || len(r.edits()) == 0 || r.Phase == sorting {
		return err
	}
	net, _ := worktree.Net(r.edits())
	return atomic.WriteFile(w.roundPath(r.Number, ".patch"), bytes.NewReader(worktree.Patch(net)))
}

func (w *workspace) startRound(s *State) error {
	w.rounds++
	w.last = &round{Number: w.rounds, Phase: fixing,
		Attempt: s.CurrentAttempt, Tree: s.Tree, Groups: s.FixGroups, Pass: 1}
	return w.save(w.last)
}

func (w *workspace) advance(r *round, phase string) error {
	r.Phase = phase
	return w.save(r)
}

// apply puts the pending edits into the work tree.
func (w *workspace) apply(r *round) error {
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		if !o.Pending {
			continue
		}
		left, err := worktree.Apply(w.work, o.Edits)
		if err != nil {
			return err
		}
		if o.Pending = false; left != nil {
			o.Edits = slices.DeleteFunc(o.Edits, func(e worktree.Edit) bool { return slices.Contains(left, e.Path) })
			o.Failure = "its edits to " + strings.Join(left, ", ") + " were discarded, since you changed them meanwhile"
		}
		if err := w.save(r); err != nil {
			return err
		}
	}
	return nil
}

func (w *workspace) takeBack(r *round) error {
	if err := w.advance(r, takingBack); err != nil {
		return err
	}
	net, broken := worktree.Net(r.edits())
	left, err := worktree.Apply(w.work, worktree.Reverse(net))
	if err != nil {
		return err
	}
	r.leave(append(left, broken...))
	return w.advance(r, takenBack)
}
