package pipeline

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// Runs returns the ids of the runs saved in a state folder, newest first.
func Runs(stateDir string) ([]string, error) { return store.Store(stateDir).Runs() }

// LoadRun returns a saved run's result. The error is [fs.ErrNotExist] if there is no such run.
func LoadRun(stateDir, id string) (*Result, error) {
	var result Result
	switch err := store.Store(stateDir).LoadRun(id, &result); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("run %q is not saved in %s, and may have been pruned: %w", id, stateDir, fs.ErrNotExist)
	case result.SchemaVersion > record.SchemaVersion:
		return nil, fmt.Errorf("run %q was saved by a newer empanel; upgrade to read it", id)
	case err != nil:
		return nil, fmt.Errorf("run %q cannot be read; review the change again: %w", id, err)
	case result.SchemaVersion != record.SchemaVersion:
		return nil, fmt.Errorf("run %q is not a result; review the change again", id)
	}
	result.Fixed = append([]Finding{}, result.Fixed...) // The first release had no such list.
	return &result, nil
}

// LoadText returns a prompt or an answer by the id that an [Execution] has for it. Secrets in it are masked.
func LoadText(stateDir, id string) (string, error) { return store.Store(stateDir).Text(id) }

// LoadDiffs returns a run's diffs by path, as unified hunks with secrets masked. It returns nil
// if there are none to read: the run was a dry one, or they were pruned or damaged.
func LoadDiffs(stateDir string, result *Result) map[string]string {
	return change.LoadDiffs(store.Store(stateDir), result.Change.DiffID)
}
