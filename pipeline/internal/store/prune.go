package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// entry is a file or folder that can be removed by itself.
type entry struct {
	path string
	used time.Time
	size int64
	dir  bool
	// lock, if set, is held by whoever is using the entry.
	lock string
	// needed, if set, can spare the entry. It is asked while the lock is held.
	needed func() bool
}

// Prune removes what has not been used for maxAge, and then the least recently used until the rest
// is within maxMB. It spares what is in use, was used after since or is needed by a loop, and never
// touches trust. Measuring is slow, so the roomier the limits, the more rarely it does.
func (s Store) Prune(now, since time.Time, maxAge time.Duration, maxMB int) {
	marker, limits := s.path("pruned"), fmt.Sprint(maxAge, maxMB)
	pause := min(time.Hour, maxAge/100, time.Duration(maxMB/100)*time.Minute)
	if info, err := os.Stat(marker); err == nil && now.Sub(info.ModTime()) < pause {
		if last, _ := os.ReadFile(marker); string(last) == limits {
			return
		}
	}
	_ = os.WriteFile(marker, []byte(limits), 0o600)
	entries := slices.Concat(s.entries(), s.memories(), s.cases(), s.loops())
	slices.SortFunc(entries, func(a, b entry) int { return a.used.Compare(b.used) })
	var total int64
	for _, e := range entries {
		total += e.size
	}
	for _, e := range entries {
		if !e.used.Before(since) || now.Sub(e.used) <= maxAge && total <= int64(maxMB)<<20 {
			return
		}
		if e.remove() {
			total -= e.size
		}
	}
}

// list returns the entries of a folder whose names match.
func (s Store) list(folder, pattern string) (entries []entry) {
	found, _ := os.ReadDir(s.path(folder))
	for _, d := range found {
		info, err := d.Info()
		if match, _ := filepath.Match(pattern, d.Name()); err != nil || !match {
			continue
		}
		e := entry{path: s.path(folder, d.Name()), used: info.ModTime(), size: info.Size(), dir: d.IsDir()}
		if e.dir {
			e.size = sizeOf(e.path)
		}
		entries = append(entries, e)
	}
	return entries
}

// share makes the entry as old as a lock that its users touch, if there is that lock.
func (e *entry) share(lock string) {
	if info, err := os.Stat(lock); err == nil {
		e.lock, e.used = lock, info.ModTime()
	}
}

func (s Store) memories() []entry {
	entries := s.list("memory", "*.json*")
	for i := range entries {
		entries[i].lock = s.path("memory", "lock")
	}
	return entries
}

// cases returns the repositories that eval has built. One is in use while a snapshot borrows its objects.
func (s Store) cases() []entry {
	entries := s.list("eval", "*")
	homes, _ := os.ReadDir(s.path("repos"))
	for _, home := range homes {
		borrowed, _ := os.ReadFile(s.path("repos", home.Name(), "git/objects/info/alternates"))
		for i := range entries {
			if strings.HasSuffix(string(borrowed), "/eval/"+filepath.Base(entries[i].path)+"/objects\n") {
				entries[i].share(s.path("repos", home.Name()+".lock"))
			}
		}
	}
	return entries
}

func (s Store) entries() (entries []entry) {
	for _, folder := range []string{"calls", "runs", "texts", "repos", "mirrors", "bases"} {
		for _, e := range s.list(folder, "*") {
			switch {
			case e.dir:
				e.share(e.path + ".lock")
			case folder == "calls" && strings.HasSuffix(e.path, ".lock"):
				e.lock = e.path
			case folder != "calls" && folder != "runs" && folder != "texts":
				continue // A folder's lock outlives it, so that all who want the folder lock one file.
			}
			entries = append(entries, e)
		}
	}
	return entries
}

func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			if info, err := d.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func (e entry) remove() bool {
	if e.lock != "" {
		lock := flock.New(e.lock)
		if locked, _ := lock.TryLock(); !locked {
			return false
		}
		defer func() { _ = lock.Unlock() }()
	}
	if e.needed != nil && e.needed() {
		return false
	}
	// Renamed first, so that a folder that is half removed is never taken for a whole one.
	doomed := e.path + ".pruned"
	return os.Rename(e.path, doomed) == nil && os.RemoveAll(doomed) == nil
}
