package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// loopState and loopRound are what pruning reads of the files of package loop.
type (
	loopState struct {
		Phase  string `json:"current_phase"`
		Root   string `json:"root"`
		Config string `json:"config"`
	}
	loopRound struct {
		Version  int
		Phase    string
		Outcomes []struct {
			Edits []struct {
				Path  string
				After *struct{ Data []byte }
			}
		}
	}
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// unfinished also holds for a state that cannot be read.
func unfinished(path string) bool {
	var state loopState
	return exists(path) && (readJSON(path, &state) != nil || state.Phase != "clean")
}

func (s Store) loops() (entries []entry) {
	var states []string
	for _, e := range s.list("loops", "*") {
		switch name := filepath.Base(e.path); {
		case e.dir && strings.HasPrefix(name, "fix-"):
			states = append(states, filepath.Join(e.path, "state.json"))
			e.lock, e.needed = filepath.Join(e.path, "lock"), func() bool { return fixNeeded(e.path) }
		case e.dir:
			continue
		case strings.HasSuffix(name, ".json"):
			states = append(states, e.path)
			e.lock, e.needed = e.path+".lock", func() bool { return unfinished(e.path) }
		case strings.HasSuffix(name, ".lock"):
			e.lock, e.needed = e.path, func() bool { return exists(strings.TrimSuffix(e.path, ".lock")) }
		}
		entries = append(entries, e)
	}
	seals, configs := s.list("loops/seals", "*"), s.list("loops/configs", "*")
	// A seal of the first release does not say where its state is, so it stays, with the configs of its time.
	var released time.Time
	for _, e := range seals {
		if e.size == 0 && e.used.After(released) {
			released = e.used
		}
	}
	live := sync.OnceValue(func() map[string]bool { return namedBy(states, seals) })
	for _, e := range slices.Concat(seals, configs) {
		if e.size > 0 && e.used.After(released) {
			e.needed = func() bool { return live()[filepath.Base(e.path)] }
			entries = append(entries, e)
		}
	}
	return entries
}

// namedBy returns the names of the seals and configs of the states that exist, here or where a seal says.
func namedBy(states []string, seals []entry) map[string]bool {
	for _, e := range seals {
		path, _ := os.ReadFile(e.path)
		states = append(states, string(path))
	}
	names := map[string]bool{}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(states))) {
		var state loopState
		data, _ := os.ReadFile(path)
		if data = bytes.TrimPrefix(data, []byte("\uFEFF")); json.Unmarshal(data, &state) == nil {
			names[Digest(json.RawMessage(data))], names[state.Config+".json"] = true, true
		}
	}
	return names
}

// fixNeeded reports whether the folder of a work tree's fixes holds work to go on with, or to undo.
func fixNeeded(dir string) bool {
	if unfinished(filepath.Join(dir, "state.json")) {
		return true
	}
	var state loopState
	var rounds []loopRound
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		switch name := file.Name(); {
		case strings.HasPrefix(name, "state.json"): // An archive names the work tree as well.
			_ = readJSON(filepath.Join(dir, name), &state)
		case strings.HasPrefix(name, "round-") && strings.HasSuffix(name, ".json"):
			var r loopRound
			_ = readJSON(filepath.Join(dir, name), &r)
			rounds = append(rounds, r)
		}
	}
	return slices.ContainsFunc(rounds, func(r loopRound) bool { return r.needed(state.Root) })
}

// needed reports whether the round is under way, or the work tree still has a file as it left it.
func (r loopRound) needed(root string) bool {
	if r.Phase == "taken_back" {
		return false
	} else if r.Version != 1 || root == "" || r.Phase != "kept" && r.Phase != "abandoned" {
		return true
	}
	for _, o := range r.Outcomes {
		for _, e := range o.Edits {
			now, err := os.ReadFile(filepath.Join(root, e.Path))
			removed := e.After == nil && err != nil && exists(root)
			if removed || e.After != nil && err == nil && bytes.Equal(now, e.After.Data) {
				return true
			}
		}
	}
	return false
}
