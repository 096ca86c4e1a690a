package cli

import (
	"context"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// memoryOf names the line of work that a change belongs to. A commit, a patch or a detached HEAD has none.
func memoryOf(ctx context.Context, target targetFlags, snap *snapshot.Snapshot, pull *pull) string {
	switch {
	case pull != nil:
		return pull.ref.API + " " + pull.ref.String()
	case snap.Dir == "" || snap.Branch == "" || target.patchFile != "":
		return ""
	case target.Existing:
		return firstName(ctx, snap.Branch) + " whole" // Old defects are not the branch's. No branch's name has a space.
	}
	return firstName(ctx, snap.Branch)
}

// firstName returns what the branch was called before it was ever renamed.
func firstName(ctx context.Context, branch string) string {
	const renamed = "Branch: renamed refs/heads/"
	log := askGit(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "refs/heads/"+branch, "--")
	for entry := range strings.Lines(log) { // The newest comes first.
		if names, ok := strings.CutPrefix(entry, renamed); ok {
			branch, _, _ = strings.Cut(names, " ")
		}
	}
	return branch
}
