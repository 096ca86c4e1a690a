package config

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

// UntrustedError is Load's answer to a repository's config that could start a program or send code
// or keys elsewhere, until the user has agreed to those settings.
type UntrustedError struct {
	// Settings has a line for each, in the form "FILE: key = value".
	Settings []string

	root, digest, stateDir string
}

// Error lists the settings and says how to allow them.
func (e *UntrustedError) Error() string {
	return "this repository's config can start programs, set endpoints, keys or environment, or prune saved work, " +
		"and is not trusted yet:\n  " + strings.Join(e.Settings, "\n  ") +
		"\nIf you agree to these settings, run `empanel trust`. In CI, use --trust-base."
}

// needsTrust returns the settings of the repository's layers that need trust, or nil if there are none.
func (l *loader) needsTrust(layers []*layer) *UntrustedError {
	e := &UntrustedError{root: l.Root, stateDir: l.StateDir}
	hash := sha256.New()
	for _, y := range layers {
		if y.file.origin != repository {
			continue
		}
		for _, key := range sensitive(y.data) {
			var value strings.Builder
			encoder := json.NewEncoder(&value)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(at(y.data, key...)) // It was read from JSON.
			// The folder counts, since relative paths start there.
			_, _ = fmt.Fprintf(hash, "%q %q %s", path.Dir(y.file.path), key, value.String())
			e.Settings = append(e.Settings, y.where(key...)+" = "+printable(strings.TrimSpace(value.String())))
		}
	}
	if e.Settings == nil {
		return nil
	}
	if resolved, err := filepath.EvalSymlinks(l.Root); err == nil && l.Root != "" {
		e.root = resolved
	}
	e.digest = fmt.Sprintf("%x", hash.Sum(nil))
	return e
}

// sensitive returns the keys of a layer that need trust. Only a plugin knows what its options do, so all count:
// empty ones too, which move the folder where an earlier layer's paths start.
func sensitive(data map[string]any) [][]string {
	var keys [][]string
	for _, section := range []string{"plugins", "executors", "reviewers"} {
		for _, name := range slices.Sorted(maps.Keys(mapAt(data, section))) {
			entry := mapAt(data, section, name)
			for _, field := range slices.Sorted(maps.Keys(entry)) {
				harmless := entry[field] == promptPlugin || entry[field] == "checks"
				program := section == "reviewers" && field == "plugin" && !harmless
				if section == "plugins" || program || field == "env" || field == "options" {
					keys = append(keys, []string{section, name, field})
				}
			}
		}
	}
	if at(data, "loop", "verify") != nil {
		keys = append(keys, []string{"loop", "verify"})
	}
	// All repositories share the state folder, so one could have the others' paid work pruned.
	for _, limit := range slices.Sorted(maps.Keys(mapAt(data, "state"))) {
		keys = append(keys, []string{"state", limit})
	}
	return keys
}

const trustVersion = 1

// trustRecord is the file trust.json. It holds no setting, as one may be a secret.
type trustRecord struct {
	Version int `json:"version"`
	// Repositories gives the digests of the trusted settings for each root. Branches may differ in them.
	Repositories map[string][]string `json:"repositories"`
}

func (e *UntrustedError) file() string { return filepath.Join(e.stateDir, "trust.json") }

func (e *UntrustedError) read() (trustRecord, error) {
	var record trustRecord
	data, err := os.ReadFile(e.file())
	if errors.Is(err, fs.ErrNotExist) {
		record.Version, err = trustVersion, nil
	} else if err == nil {
		err = json.Unmarshal(data, &record)
	}
	switch {
	case record.Version > trustVersion:
		return record, fmt.Errorf("%s was written by a newer empanel: upgrade this one", e.file())
	case err != nil:
		return record,
			fmt.Errorf("%s cannot be read (%w): mend it, or remove it and run `empanel trust` again", e.file(), err)
	case record.Version != trustVersion:
		return record, fmt.Errorf("%s has no version: remove it and run `empanel trust` again", e.file())
	case record.Repositories == nil:
		record.Repositories = map[string][]string{}
	}
	return record, nil
}

// check returns e unless its settings are on record.
func (e *UntrustedError) check() error {
	if e.stateDir == "" {
		return e
	}
	record, err := e.read()
	if err != nil || slices.Contains(record.Repositories[e.root], e.digest) {
		return err
	}
	return e
}

// Trust records the user's agreement to these settings in this repository. An edit to any of them
// needs trust again.
func (e *UntrustedError) Trust(ctx context.Context) error {
	if e.stateDir == "" || e.root == "" {
		return errors.New("trust is recorded for a repository, in a state folder, and one of them is not known")
	}
	if err := os.MkdirAll(e.stateDir, 0o700); err != nil {
		return fmt.Errorf("record trust: %w", err)
	}
	lock := flock.New(e.file() + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return fmt.Errorf("record trust: %w", err)
	}
	defer func() { _ = lock.Unlock() }()
	record, err := e.read()
	if err != nil || slices.Contains(record.Repositories[e.root], e.digest) {
		return err
	}
	record.Repositories[e.root] = append(record.Repositories[e.root], e.digest)
	if err := atomic.WriteFile(e.file(), bytes.NewReader(must(json.MarshalIndent(record, "", "  ")))); err != nil {
		return fmt.Errorf("record trust: %w", err)
	}
	return nil
}
