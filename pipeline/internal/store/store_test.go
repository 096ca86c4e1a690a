package store

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

func TestPrune(t *testing.T) {
	s, now := Store(t.TempDir()), time.Now()
	days := map[string]int{
		"calls/old.json": 40, "calls/large.json": 9, "texts/large": 8, "runs/recent.json": 0,
		"trust.json": 99, "loops/state.json": 99,
		"repos/idle/tree": 0, "repos/idle.lock": 40, "repos/busy/tree": 0, "repos/busy.lock": 40,
	}
	for name, age := range days {
		size := map[string]int{"calls/large.json": 700 << 10, "texts/large": 700 << 10}[name]
		_ = os.MkdirAll(filepath.Dir(s.path(name)), 0o700)
		_ = os.WriteFile(s.path(name), make([]byte, size), 0o600)
		_ = os.Chtimes(s.path(name), now, now.AddDate(0, 0, -age))
	}
	busy := flock.New(s.path("repos/busy.lock"))
	if err := busy.RLock(); err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	expectGone := func(gone ...string) {
		t.Helper()
		for name := range days {
			if _, err := os.Stat(s.path(name)); (err != nil) != slices.Contains(gone, name) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	s.Prune(now, now, 30*24*time.Hour, 4096)
	expectGone("calls/old.json", "repos/idle/tree")
	s.Prune(now, now, 30*24*time.Hour, 1)
	expectGone("calls/old.json", "repos/idle/tree", "calls/large.json")
	s.Prune(now, now.Add(-time.Hour), time.Nanosecond, 1)
	expectGone("calls/old.json", "repos/idle/tree", "calls/large.json", "texts/large")
}
