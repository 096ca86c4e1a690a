package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

const noSavedFinding = "no saved review of this repository has a finding with the id %q; " +
	"if it comes from CI, review the change here first"

// savedFindings returns the findings whose id has the prefix, each from the newest run that has it.
func (a *app) savedFindings(root, prefix string) map[string]pipeline.Finding {
	found := map[string]pipeline.Finding{}
	for run := range a.savedRuns(root) {
		for _, f := range slices.Concat(run.Findings, run.Dropped) {
			if _, seen := found[f.ID]; !seen && strings.HasPrefix(f.ID, prefix) {
				found[f.ID] = f
			}
		}
		if _, whole := found[prefix]; whole {
			break
		}
	}
	return found
}

// findFinding returns the saved finding that the user names by its id, or the start of it.
func (a *app) findFinding(root, id string) (pipeline.Finding, error) {
	prefix := strings.ToLower(strings.TrimSpace(id))
	found := a.savedFindings(root, prefix)
	id, err := oneID(slices.Sorted(maps.Keys(found)), prefix, noSavedFinding, func(id string) string {
		return report.Line(fmt.Sprintf("%s %s: %s", id, found[id].Path, found[id].Title))
	})
	return found[id], err
}

// oneID returns the only id that has the prefix. Missing is the format of the error if none has.
func oneID(ids []string, prefix, missing string, describe func(id string) string) (string, error) {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, prefix) })
	switch len(ids) {
	case 0:
		return "", fmt.Errorf(missing, prefix)
	case 1:
		return ids[0], nil
	}
	text := fmt.Sprintf("%d ids start with %q; give more of the one that you mean", len(ids), prefix)
	for _, id := range ids[:min(len(ids), 10)] {
		text += "\n  " + describe(id)
	}
	return "", errors.New(text)
}

// memoryOf names the line of work that a change belongs to. A commit, a patch or a detached HEAD has none.
func memoryOf(target targetFlags, snap *snapshot.Snapshot, pull *pull) string {
	switch {
	case pull != nil:
		return pull.ref.API + " " + pull.ref.String()
	case snap.Dir == "" || target.patchFile != "":
		return ""
	}
	return snap.Branch
}
