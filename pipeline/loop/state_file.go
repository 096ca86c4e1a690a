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

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"

	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// stateFile is the place of a loop's state, locked for one turn.
type stateFile struct {
	path string
	// home is the loops' folder in the state folder.
	home string
	lock *flock.Flock
}

func lockState(ctx context.Context, stateDir, path, root, plan string) (*stateFile, error) {
	f := &stateFile{path: path, home: filepath.Join(stateDir, "loops")}
	if path == "" {
		f.path = filepath.Join(f.home, store.Digest(root, plan)[:16]+".json")
	}
	dirs := []string{filepath.Dir(f.path), filepath.Join(f.home, "seals"), filepath.Join(f.home, "configs")}
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("the loop's state cannot be kept: %w", err)
		}
	}
	f.lock = flock.New(f.path + ".lock")
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("the loop's state cannot be locked: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another loop is using %s; wait for it to end", f.path)
	}
	return f, ctx.Err()
}

func (f *stateFile) unlock() { _ = f.lock.Unlock() }

// load returns the saved state, or else the one that was passed in, or else nil.
func (f *stateFile) load(passed json.RawMessage) (s *State, sealed bool, err error) {
	source := f.path
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		if slices.Contains([]string{"", "null", "{}"}, string(passed)) {
			return nil, false, nil
		}
		source, data, err = "review_state", passed, nil
	}
	if err == nil {
		s, err = parseState(data)
	}
	if err != nil {
		return nil, false, restartable("the state in %s cannot be used: %w", source, err)
	}
	_, err = os.Stat(f.seal(s))
	return s, err == nil, nil
}

// seal names a file whose presence shows that the loop wrote exactly this state. The state itself may
// lie in the repository, or pass through a model's hands. The seal holds its path, for pruning to find it by.
func (f *stateFile) seal(s *State) string { return filepath.Join(f.home, "seals", store.Digest(s)) }

func (f *stateFile) save(s *State, sealed bool) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err == nil && sealed {
		path, _ := filepath.Abs(f.path)
		err = os.WriteFile(f.seal(s), []byte(path), 0o600)
	}
	if err == nil {
		err = atomic.WriteFile(f.path, bytes.NewReader(append(data, '\n')))
	}
	if err != nil {
		return fmt.Errorf("the loop's state could not be saved; "+
			"the review's calls were, so entering again costs nothing: %w", err)
	}
	return nil
}

func (f *stateFile) archived(n int) string { return fmt.Sprintf("%s.%d.archived", f.path, n) }

// own returns the state's file, its lock and its archives, and the name of the next archive.
func (f *stateFile) own() (paths []string, next string) {
	paths = []string{f.path, f.lock.Path()}
	for n := 1; ; n++ {
		if _, err := os.Lstat(f.archived(n)); err != nil {
			return paths, f.archived(n)
		}
		paths = append(paths, f.archived(n))
	}
}

func (f *stateFile) archive() error {
	_, next := f.own()
	if err := os.Rename(f.path, next); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the state could not be archived: %w", err)
	}
	return nil
}
