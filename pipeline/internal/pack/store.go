// Package pack keeps copies of git repositories of shared config in the state folder, so that each is fetched once.
package pack

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

// version is that of pins.json, and of the layout of the folder that holds it.
const version = 1

const listName = "files.json"

var commitID = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)

// record is the file pins.json.
type record struct {
	Version int    `json:"version"`
	Address string `json:"address"`
	// Pins gives the commit at which each ref stays.
	Pins map[string]string `json:"pins"`
}

// Store is the folder of one address. It holds pins.json, and for each commit a folder with its files and their list.
// Both appear whole or not at all, so readers take no lock. Nothing prunes it: what was fetched works offline.
type Store struct {
	address Address
	home    string
}

// Open touches nothing on disk.
func Open(stateDir string, address Address) (*Store, error) {
	if stateDir == "" {
		return nil, errors.New("there is no state folder to fetch it into: set EMPANEL_STATE_DIR")
	}
	name := fmt.Sprintf("%.12x", sha256.Sum256([]byte(address.public)))
	return &Store{address, filepath.Join(stateDir, "packs", name)}, nil
}

// Dir is the folder that holds the files of a commit that Get or Latest gave.
func (s *Store) Dir(commit string) string { return filepath.Join(s.home, commit, "files") }

// File is a file or symbolic link of a commit.
type File struct {
	Path string `json:"path"`
	// ID is git's name for the content.
	ID         string `json:"id"`
	Executable bool   `json:"executable,omitempty"`
}

// Files lists what the commit holds. A program that ran in its folder may have added to that.
func (s *Store) Files(commit string) (files []File, err error) {
	dir := filepath.Join(s.home, commit)
	data, err := os.ReadFile(filepath.Join(dir, listName))
	if err == nil {
		err = json.Unmarshal(data, &files)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): remove it, and it is fetched anew", dir, err)
	}
	return files, nil
}

// Get returns the commit at which the ref is pinned. If there is none, it fetches the ref and pins it.
func (s *Store) Get(ctx context.Context, ref string) (commit string, err error) {
	if commit, err = s.Pinned(ref); err != nil || s.holds(commit) {
		return commit, err
	}
	err = s.locked(ctx, func() error {
		// Another run may have fetched it while this one waited.
		if commit, err = s.Pinned(ref); err != nil || s.holds(commit) {
			return err
		}
		if commit != "" {
			if _, err = s.fetch(ctx, commit); err != nil && commit != ref {
				err = fmt.Errorf("%s is pinned at a commit that can no longer be fetched: %w; "+
					"run `empanel config refresh` to pin the commit that it names now", ref, err)
			}
			return err
		}
		if commit, err = s.fetch(ctx, ref); err != nil {
			return err
		}
		return s.pin(ref, commit)
	})
	return commit, err
}

// Latest fetches the commit that the ref names now, and leaves its pin as it is.
func (s *Store) Latest(ctx context.Context, ref string) (commit string, err error) {
	if commitID.MatchString(ref) {
		return s.Get(ctx, ref)
	}
	err = s.locked(ctx, func() error {
		commit, err = s.fetch(ctx, ref)
		return err
	})
	return commit, err
}

// Pinned returns the commit at which the ref stays, or "". A full commit id is its own pin.
func (s *Store) Pinned(ref string) (string, error) {
	r, err := s.read()
	if commitID.MatchString(ref) {
		return ref, err
	}
	return r.Pins[ref], err
}

// Pin moves the ref to a commit that Latest gave.
func (s *Store) Pin(ctx context.Context, ref, commit string) error {
	return s.locked(ctx, func() error { return s.pin(ref, commit) })
}

func (s *Store) pin(ref, commit string) error {
	r, err := s.read()
	if err != nil || ref == commit {
		return err
	}
	r.Pins[ref] = commit
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return atomic.WriteFile(s.file(), bytes.NewReader(append(data, '\n')))
}

func (s *Store) file() string { return filepath.Join(s.home, "pins.json") }

func (s *Store) read() (record, error) {
	var r record
	data, err := os.ReadFile(s.file())
	if errors.Is(err, fs.ErrNotExist) {
		return record{version, s.address.public, map[string]string{}}, nil
	} else if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if r.Version > version {
		return record{}, fmt.Errorf("%s was written by a newer empanel: upgrade this one", s.file())
	}
	sound := r.Version == version && r.Pins != nil
	for _, commit := range r.Pins {
		sound = sound && commitID.MatchString(commit)
	}
	if err == nil && !sound {
		err = errors.New("it is damaged")
	}
	if err != nil {
		return record{}, fmt.Errorf("%s cannot be read (%w): remove it, and each ref is fetched anew", s.file(), err)
	}
	return r, nil
}

func (s *Store) holds(commit string) bool {
	_, err := os.Stat(s.Dir(commit))
	return commit != "" && err == nil
}

// locked runs work while no other run writes to the store.
func (s *Store) locked(ctx context.Context, work func() error) error {
	err := os.MkdirAll(s.home, 0o700)
	if err == nil { // A state folder inside a worktree must not show in git status.
		err = os.WriteFile(filepath.Join(s.home, "..", ".gitignore"), []byte("*\n"), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot use the state folder: %w; set EMPANEL_STATE_DIR to a writable folder", err)
	}
	lock := flock.New(filepath.Join(s.home, "lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	return work()
}
