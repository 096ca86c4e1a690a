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
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"

	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

// UntrustedError is Load's answer to a repository's config that could start a program or send code
// or keys elsewhere, until the user has agreed to those settings.
type UntrustedError struct {
	// Settings has a line for each, in the form "FILE: key = value".
	Settings []string
	// Addresses holds those of the packs that wait to be fetched, which may bring settings that need trust in turn.
	// Settings starts with a line for each.
	Addresses []string

	root, stateDir string
	// digests holds one for each address, and one for all other settings.
	digests []string
}

// Error lists the settings and says how to allow them.
func (e *UntrustedError) Error() string {
	can := "start programs, set endpoints, keys or environment, or prune saved work"
	if len(e.Addresses) > 0 && len(e.Addresses) == len(e.Settings) {
		can = "fetch shared config with your git login"
	} else if len(e.Addresses) > 0 {
		can = "fetch shared config with your git login, " + can
	}
	return "this repository's config can " + can + ", and is not trusted yet:\n  " + strings.Join(e.Settings, "\n  ") +
		"\nIf you agree to these settings, run `empanel trust`. In CI, use --trust-base."
}

// untrusted returns what waits for trust so far: the addresses that were not fetched.
func (l *loader) untrusted() *UntrustedError {
	e := l.withheld
	e.root, e.stateDir = l.Root, l.StateDir
	if resolved, err := filepath.EvalSymlinks(l.Root); err == nil && l.Root != "" {
		e.root = resolved
	}
	return &e
}

// needsTrust returns the settings of the repository's layers and packs that need trust, or nil if there are none.
func (l *loader) needsTrust(layers []*layer) *UntrustedError {
	hash := sha256.New()
	var settings []string
	var packs []*packCopy
	named := map[*packCopy][]string{}
	for _, y := range layers {
		if y.file.trusted() {
			continue
		}
		for _, key := range sensitive(y.data) {
			var value strings.Builder
			encoder := json.NewEncoder(&value)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(at(y.data, key...)) // It was read from JSON.
			name := y.file.path
			if p := y.file.pack; p != nil {
				_, _ = fmt.Fprintf(hash, "pack %q ", p.Address)
				name, named[p] = p.relative(name), append(named[p], namedFiles(y, at(y.data, key...))...)
				if !slices.Contains(packs, p) {
					packs = append(packs, p)
				}
			}
			// The folder counts, since relative paths start there.
			_, _ = fmt.Fprintf(hash, "%q %q %s", path.Dir(name), key, value.String())
			settings = append(settings, y.where(key...)+" = "+printable(strings.TrimSpace(value.String())))
		}
	}
	for _, p := range packs {
		if programs, err := p.programs(named[p]); err != nil {
			l.problems.add(p.Address, "%v", err)
		} else if programs != "" {
			_, _ = fmt.Fprintf(hash, "programs %q %q", p.Address, programs)
			settings = append(settings, printable(fmt.Sprintf("%s at %s: its files = %s", p.Address, p.Ref, programs)))
		}
	}
	if settings == nil && l.withheld.Settings == nil {
		return nil
	}
	e := l.untrusted()
	// Settings that are on record are not shown again for the sake of an address.
	own := UntrustedError{root: e.root, stateDir: e.stateDir, digests: []string{fmt.Sprintf("%x", hash.Sum(nil))}}
	if settings != nil && (e.Settings == nil || own.check() != nil) {
		e.Settings, e.digests = append(e.Settings, settings...), append(e.digests, own.digests...)
	}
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
	stages, _ := data["stages"].([]any)
	for i := range stages {
		if stage.Named(textAt(data, stageKey(i, "kind")...)).Sandboxed {
			keys = append(keys, stageKey(i))
		}
		for _, field := range []string{"plugin", "options", "env"} {
			if key := stageKey(i, field); at(data, key...) != nil {
				keys = append(keys, key)
			}
		}
	}
	// A preset is trusted, but not the choice of one that runs code.
	extends, _ := data["extends"].([]any)
	choices := [][]string{{"extends"}, {"loop", "pipeline"}}
	for i := range extends {
		choices = append(choices, []string{"extends", strconv.Itoa(i)})
	}
	for _, key := range choices {
		if strings.EqualFold(textAt(data, key...), provingPreset) {
			keys = append(keys, key)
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
	// Repositories gives the digests of the trusted settings and addresses for each root.
	// Branches may differ in them.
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

// lacking returns the digests that are not on record.
func (e *UntrustedError) lacking(record trustRecord) (digests []string) {
	for _, digest := range e.digests {
		if !slices.Contains(record.Repositories[e.root], digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}

// check returns e unless its settings are on record.
func (e *UntrustedError) check() error {
	if e.stateDir == "" {
		return e
	}
	record, err := e.read()
	if err != nil || e.lacking(record) == nil {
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
	if err != nil || e.lacking(record) == nil {
		return err
	}
	record.Repositories[e.root] = append(record.Repositories[e.root], e.lacking(record)...)
	if err := atomic.WriteFile(e.file(), bytes.NewReader(must(json.MarshalIndent(record, "", "  ")))); err != nil {
		return fmt.Errorf("record trust: %w", err)
	}
	return nil
}
