package loop

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/loop/internal/worktree"
)

// Undo takes back the newest round of [Fix] whose edits are still in the work tree that holds dir,
// and says what it did. If any of those files has changed since, it changes nothing.
func Undo(ctx context.Context, stateDir, dir string) (string, error) {
	w, err := openWorkspace(ctx, stateDir, dir)
	if err != nil {
		return "", err
	}
	defer w.close()
	if err := w.load(false); err != nil {
		return "", err
	}
	for n := w.rounds; n > 0; n-- {
		r, err := w.round(n)
		if err != nil {
			return "", err
		}
		if net, _ := worktree.Net(r.edits()); r.Phase != takenBack && len(net) > 0 {
			return w.undo(ctx, stateDir, r, net)
		}
	}
	return "", errors.New("there is no round of fixes to undo in this work tree")
}

func (w *workspace) undo(ctx context.Context, stateDir string, r *round, net []worktree.Edit) (string, error) {
	patch := w.roundPath(r.Number, ".patch")
	if changed := worktree.Changed(w.work, net); changed != nil {
		return "", fmt.Errorf("nothing was undone, since %s changed after the fix; "+
			"put that back first, or reverse by hand what you need of %s", strings.Join(changed, ", "), patch)
	}
	// The state may hold these edits as verified fixes, so it goes first.
	file, err := lockState(ctx, stateDir, w.statePath(), w.dir, "")
	if err != nil {
		return "", err
	}
	defer file.unlock()
	if err := file.archive(); err != nil {
		return "", err
	}
	if err := w.takeBack(r); err != nil {
		return "", err
	}
	done := fmt.Sprintf("Took back the edits to %s. They are in %s. The next `empanel fix` starts a new loop.",
		paths(net), patch)
	return strings.Join(append([]string{done}, r.leftOver()...), "\n"), nil
}
