package snapshot

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/bom"
)

// BaseFolder is the folder of [Snapshot.AgentRoot] that holds the changed files as they were.
const BaseFolder = ".empanel-base"

// AgentRoot is [Snapshot.Root] for a model's tools. It also holds each changed file as it was before, by its old
// path under [BaseFolder]. What the head itself has by that name gets an underscore after it.
// Text in UTF-16 or UTF-32 is there as UTF-8.
func (s *Snapshot) AgentRoot(ctx context.Context) (string, error) {
	// These slots are apart from Root's, which older versions share and take to hold the head alone.
	return s.hold(&s.agents, filepath.Join("trees", "agents"), func(slot string) error {
		if err := s.store.fill(ctx, slot, s.Head.id, agentsCopy); err != nil {
			return err
		}
		// Ripgrep and fd read this from above, and still search the folder when they are pointed at it.
		ignore := []byte("/*/repo/" + BaseFolder + "\n")
		if err := os.WriteFile(filepath.Join(filepath.Dir(slot), ".ignore"), ignore, writable); err != nil {
			return err
		}
		return s.writeBase(ctx, filepath.Join(slot, "repo", BaseFolder))
	})
}

// besideBase moves a path of the head out of the base's folder, and the path that it would then replace, and so on.
func besideBase(file string) string {
	top, _, _ := strings.Cut(file, "/")
	if strings.EqualFold(strings.TrimRight(top, "_. "), BaseFolder) {
		return top + "_" + file[len(top):]
	}
	return file
}

// writeBase starts from nothing on every run. So no marker has to cover the folder, and nothing of the head stays
// in it, whichever names the file system takes for the same.
func (s *Snapshot) writeBase(ctx context.Context, dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	w := blobWriter{root: root, perm: readOnly, buffer: make([]byte, 32<<10)}
	defer w.leave()
	for _, c := range s.whole {
		// A change that takes a secret out of the repository must not hand it to a model.
		removedSecret := !c.after.exists() && looksSecret(c.path)
		if c.skip != "" || removedSecret || !c.before.exists() || c.before.mode == modeSubmodule ||
			!copyable(c.basePath()) {
			continue
		}
		data, err := s.store.objects.read(c.before.id, maxFileBytes)
		if errors.Is(err, ErrTooLarge) || errors.Is(err, errMissing) {
			continue
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		data, _ = bom.Decode(data)
		if err := w.write(change{path: c.basePath(), after: c.before}, bytes.NewReader(data)); err != nil {
			return err
		}
	}
	return nil
}
