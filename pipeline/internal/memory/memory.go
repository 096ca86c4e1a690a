// Package memory keeps the open findings of a branch or a pull request from one review to the next.
package memory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

const version = 1

// ErrDamaged says that a file is no memory of any version.
var ErrDamaged = errors.New("it is damaged")

// File is the path of one memory.
type File string

// Entry is an open finding.
type Entry struct {
	finding.Finding
	// Snapshot is the last in which it was known to hold.
	Snapshot string `json:"snapshot"`
}

type content struct {
	Version int     `json:"version"`
	Open    []Entry `json:"open"`
}

// Of names the memory of a line of work in a repository. Scripted reviews have one of their own, so that
// a rehearsal neither adds a finding nor closes one.
func Of(stateDir, repository, name string, scripted bool) File {
	return File(filepath.Join(stateDir, "memory", store.Digest(repository, name, scripted)[:32]+".json"))
}

// Read returns the open findings.
func (f File) Read() ([]Entry, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var c content
	if err == nil && (json.Unmarshal(data, &c) != nil || c.Version != version) {
		if err = ErrDamaged; c.Version > version {
			err = errors.New("a newer empanel wrote it; upgrade, or review without it by passing --fresh")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the memory of earlier reviews in %s cannot be read: %w", f, err)
	}
	return c.Open, nil
}

// Update adds what a complete review found, and takes out only what it closed. So a review that saw part
// of the branch, or ran beside another, loses nothing.
func (f File) Update(r *record.Result) error {
	dir := filepath.Dir(string(f))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()
	before, err := f.Read()
	if errors.Is(err, ErrDamaged) {
		err = os.Rename(string(f), string(f)+".damaged")
	}
	if err != nil {
		return err
	}
	var earlier []finding.Finding
	for _, e := range before {
		earlier = append(earlier, e.Finding)
	}
	// A fresh review was not shown the earlier findings.
	found, now := finding.Identify(r.Findings, earlier), content{version, []Entry{}}
	for i, one := range found {
		one = finding.Unfiltered(one)
		one.State = finding.Open
		if one.ID != r.Findings[i].ID {
			one.Rename(r.Findings[i].ID) // Its report has shown this one.
		}
		now.Open = append(now.Open, Entry{one, r.Change.Snapshot})
	}
	for _, e := range before {
		holds := func(other finding.Finding) bool { return other.Holds(e.Finding) }
		fixed := func(v record.Recheck) bool { return v.ID == e.ID && v.Fixed }
		if !slices.ContainsFunc(found, holds) && !slices.ContainsFunc(r.Fixed, holds) &&
			!slices.ContainsFunc(r.Rechecks, fixed) {
			now.Open = append(now.Open, e)
		}
	}
	data, err := json.Marshal(now)
	if err != nil {
		return err
	}
	return atomic.WriteFile(string(f), bytes.NewReader(data))
}
