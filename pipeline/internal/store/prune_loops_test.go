package store

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

func TestPruneSparesWhatALoopOrACaseNeeds(t *testing.T) {
	s, now := Store(filepath.Join(t.TempDir(), "state")), time.Now()
	state := func(phase, config string) string {
		return fmt.Sprintf(`{"current_phase": %q, "config": %q, "root": %q}`, phase, config, s.path("../work"))
	}
	round := func(phase, path string) string { // The data is "new".
		return fmt.Sprintf(`{"version": 1, "phase": %q, "outcomes": [{"edits": `+
			`[{"path": %q, "after": {"data": "bmV3"}}]}]}`, phase, path)
	}
	clean, open, outside := state("clean", "shared"), state("fix_required", "open"), state("fix_required", "outside")
	seal := func(state string) string { return "loops/seals/" + Digest(json.RawMessage(state)) }
	stay := map[string]string{
		"../work/as-fixed": "new", "../work/edited": "mine", "../outside.json": outside,
		"loops/open.json": open, "loops/open.json.lock": "", "loops/configs/open.json": "{}", seal(open): "moved",
		seal(outside): s.path("../outside.json"), "loops/configs/outside.json": "{}",
		"loops/seals/released": "", "loops/configs/released.json": "{}",
		"loops/locked.json": clean, "loops/fix-locked/lock": "", "loops/fix-open/state.json": open,
		"loops/fix-undo/state.json.1.archived": open, "loops/fix-undo/round-1.json": round("kept", "as-fixed"),
		"loops/fix-killed/state.json": clean, "loops/fix-killed/round-1.json": round("taking_back", "edited"),
		"eval/busy/HEAD": "", "repos/home/git/objects/info/alternates": filepath.ToSlash(s.path("eval")) +
			"/busy/objects\n", "repos/home.lock": "", "memory/lock": "",
	}
	gone := map[string]string{
		"loops/done.json": clean, "loops/open.json.1.archived": open, "loops/orphan.json.lock": "",
		"loops/seals/earlier": s.path("../outside.json"), "loops/configs/unused.json": "{}",
		"loops/fix-done/state.json": clean, "loops/fix-done/round-1.json": round("kept", "edited"),
		"loops/fix-done/round-2.json": round("taken_back", "as-fixed"),
		"eval/idle/HEAD":              "", "memory/branch.json": "{}",
	}
	for _, files := range []map[string]string{stay, gone} {
		for name, text := range files {
			_ = os.MkdirAll(filepath.Dir(s.path(name)), 0o700)
			_ = os.WriteFile(s.path(name), []byte(text), 0o600)
		}
	}
	for _, name := range []string{"loops/locked.json.lock", "loops/fix-locked/lock", "repos/home.lock"} {
		lock := flock.New(s.path(name))
		if err := lock.Lock(); err != nil {
			t.Fatal(err)
		}
		defer lock.Close()
	}
	_ = filepath.WalkDir(string(s), func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, now, now.AddDate(0, 0, -40))
	})
	_ = os.Chtimes(s.path("loops/seals/released"), now, now.AddDate(0, 0, -50))
	_ = os.Chtimes(s.path("loops/configs/released.json"), now, now.AddDate(0, 0, -51))

	s.Prune(now, now, 30*24*time.Hour, 4096)
	for name := range stay {
		if !exists(s.path(name)) {
			t.Errorf("%s was removed", name)
		}
	}
	for name := range gone {
		if exists(s.path(name)) {
			t.Errorf("%s was spared", name)
		}
	}
}
