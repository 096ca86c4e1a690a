// Package store keeps what outlives a run in the state folder, as plain files.
//
//	calls/KEY.json   an answer that passed every check
//	runs/ID.json     a run's result
//	runs/ID.shards   the finished shards of an incomplete run, in the form of a result
//	texts/DIGEST     a prompt or an answer, for diagnosis, or a run's diffs
package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

// Store is a state folder.
type Store string

// Create makes the folders. Only the user can read them, since they hold source code.
func (s Store) Create() error {
	for _, name := range []string{"calls", "runs", "texts"} {
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return fmt.Errorf("the state folder cannot be written; set EMPANEL_STATE_DIR to one that can: %w", err)
		}
	}
	return nil
}

func (s Store) path(parts ...string) string { return filepath.Join(string(s), filepath.Join(parts...)) }

// Digest names a value by its JSON.
func Digest(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts)
	return hex.EncodeToString(hash.Sum(nil))
}

// Lock waits until no other run is making the call, so that two never pay for it.
func (s Store) Lock(ctx context.Context, key string) (unlock func(), err error) {
	lock := flock.New(s.path("calls", key+".lock"))
	if _, err := lock.TryLockContext(ctx, 25*time.Millisecond); err != nil {
		return nil, err
	}
	touch(lock.Path())
	return func() { _ = lock.Unlock() }, nil
}

const callVersion = 1

// envelope lets a damaged entry, or one under the wrong name, be told from a good one.
type envelope struct {
	Version int             `json:"version"`
	Sum     string          `json:"sum"`
	Call    json.RawMessage `json:"call"`
}

// SaveCall saves a call atomically.
func (s Store) SaveCall(key string, call any) error {
	raw, err := json.Marshal(call)
	if err != nil {
		return err
	}
	return writeJSON(s.path("calls", key+".json"), envelope{callVersion, Digest(key, json.RawMessage(raw)), raw})
}

// LoadCall reports whether the call is saved and undamaged.
func (s Store) LoadCall(key string, call any) bool {
	name := s.path("calls", key+".json")
	var saved envelope
	if readJSON(name, &saved) != nil || saved.Version != callVersion || saved.Sum != Digest(key, saved.Call) {
		return false
	}
	touch(name)
	return json.Unmarshal(saved.Call, call) == nil
}

// SaveText keeps a text and returns its name.
func (s Store) SaveText(text string) (string, error) {
	hash := sha256.New()
	_, _ = strings.NewReader(text).WriteTo(hash)
	name := hex.EncodeToString(hash.Sum(nil)[:16])
	if s.KeepText(name) {
		return name, nil
	}
	return name, atomic.WriteFile(s.path("texts", name), strings.NewReader(text))
}

// KeepText marks a text as used, and reports whether it is there.
func (s Store) KeepText(name string) bool { return name != "" && touch(s.path("texts", name)) }

// Text returns a saved text.
func (s Store) Text(name string) (string, error) {
	text, err := os.ReadFile(s.path("texts", filepath.Base(name)))
	return string(text), err
}

// SaveRun saves a result atomically.
func (s Store) SaveRun(id string, result any) error {
	return writeJSON(s.path("runs", id+".json"), result)
}

// LoadRun reads a saved result.
func (s Store) LoadRun(id string, result any) error {
	return readJSON(s.path("runs", filepath.Base(id)+".json"), result)
}

// SaveShards saves what an incomplete run has finished.
func (s Store) SaveShards(id string, shards any) error {
	return writeJSON(s.path("runs", id+".shards"), shards)
}

// LoadShards reads what SaveShards saved.
func (s Store) LoadShards(id string, shards any) error {
	return readJSON(s.path("runs", id+".shards"), shards)
}

// Runs returns the ids of the saved runs, newest first.
func (s Store) Runs() ([]string, error) {
	entries, err := os.ReadDir(s.path("runs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []string
	for _, entry := range slices.Backward(entries) {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Cause is the innermost message of err, which is the same for every file that a full disk refuses.
func Cause(err error) string {
	text := err.Error()
	return strings.TrimSpace(text[strings.LastIndex(text, ": ")+1:])
}

func writeJSON(name string, value any) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return atomic.WriteFile(name, bytes.NewReader(raw))
}

func readJSON(name string, value any) error {
	raw, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(raw, value)
}

func touch(name string) bool {
	now := time.Now()
	return os.Chtimes(name, now, now) == nil
}
