// Package memory keeps the findings of a branch or a pull request from one review to the next.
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

// Entry is a finding that a review has reported.
type Entry struct {
	finding.Finding
	// Held names the last snapshots in which it was known to hold.
	Held []string `json:"held"`
	// Closed says that it was found fixed, and LineGone that its line was not in that tree. A fix can be undone.
	Closed   bool `json:"closed,omitempty"`
	LineGone bool `json:"line_gone,omitempty"`
}

// The limits on the snapshots of an entry, and on the closed entries of a memory.
const maxHeld, maxClosed = 20, 100

type content struct {
	Version  int     `json:"version"`
	Findings []Entry `json:"findings"`
}

// Of names the memory of a line of work in a repository. Scripted reviews have one of their own, so that
// a rehearsal neither adds a finding nor closes one.
func Of(stateDir, repository, name string, scripted bool) File {
	return File(filepath.Join(stateDir, "memory", store.Digest(repository, name, scripted)[:32]+".json"))
}

// Read returns the findings, the latest first.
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
	return c.Findings, nil
}

// Update adds what a complete review found, and closes only what it found fixed. So a review that saw part
// of the branch, or ran beside another, loses nothing. The placer is that of its snapshot.
func (f File) Update(r *record.Result, places *finding.Placer) error {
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
	data, err := json.Marshal(content{version, updated(before, r, func(f finding.Finding) bool {
		return places.Follow(&f) == nil && !f.Anchored
	})})
	if err != nil {
		return err
	}
	return atomic.WriteFile(string(f), bytes.NewReader(data))
}

func updated(before []Entry, r *record.Result, lineGone func(finding.Finding) bool) (now []Entry) {
	var open []finding.Finding
	for _, e := range before {
		if !e.Closed {
			open = append(open, e.Finding)
		}
	}
	found := finding.Identify(r.Findings, open) // A fresh review was not shown them.
	for _, f := range found {
		e := Entry{Finding: finding.Unfiltered(f)}
		if i := slices.IndexFunc(before, func(e Entry) bool { return e.ID == f.ID }); i >= 0 {
			e = before[i].renewed(e.Finding)
		}
		// What an incremental review takes over, it has not looked at.
		reused := func(file record.File) bool { return file.Path == f.Path && file.State == record.Reused }
		if !slices.ContainsFunc(r.Files, reused) && !slices.Contains(e.Held, r.Change.Snapshot) {
			e.Held = append([]string{r.Change.Snapshot}, e.Held[:min(len(e.Held), maxHeld-1)]...)
		}
		e.State = finding.Open
		now = append(now, e)
	}
	closed := 0
	for _, e := range before {
		holds := func(other finding.Finding) bool { return other.Holds(e.Finding) }
		fixed := func(v record.Recheck) bool { return v.ID == e.ID && v.Fixed }
		if slices.ContainsFunc(found, holds) {
			continue
		}
		if slices.ContainsFunc(r.Fixed, holds) || slices.ContainsFunc(r.Rechecks, fixed) {
			e.Closed, e.LineGone = true, lineGone(e.Finding)
		}
		if e.Closed {
			closed++
		}
		if !e.Closed || closed <= maxClosed {
			now = append(now, e)
		}
	}
	return now
}

// renewed returns the entry as a later review has reported it.
func (e Entry) renewed(f finding.Finding) Entry {
	if f.State != finding.Open && !e.Closed && e.Severity.Rank() > f.Severity.Rank() {
		f.Severity = e.Severity
	}
	if !f.Anchored && f.Place == e.Place {
		f = e.Finding // Its line may come back.
	}
	return Entry{Finding: f, Held: e.Held}
}
