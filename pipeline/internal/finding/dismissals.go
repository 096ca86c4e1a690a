package finding

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// Dismissals loads the known false alarms. Like the config, they come from the target's tip for a gate,
// and otherwise from the work tree, whichever change is reviewed.
func Dismissals(snap *snapshot.Snapshot, gate bool) (known []Finding, notes []string, err error) {
	var set dismissed.Set
	switch {
	case gate:
		// A damaged file must not pass the gate, and the change that mends one must be able to.
		if _, err := dismissalsIn(snap.Head); err != nil {
			return nil, nil, fmt.Errorf("in the change's head, %w", err)
		}
		var damage error
		if set, damage = dismissalsIn(snap.Tip); damage != nil {
			notes = []string{"The target branch's " + dismissed.File + " cannot be read, so no finding is dismissed."}
		}
	case snap.Dir == "":
		set, err = dismissalsIn(snap.Head)
	default:
		set, err = dismissed.Read(snap.Dir)
	}
	for _, id := range set.IDs() {
		e := set[id]
		titled := sdk.Finding{Path: e.Path, Title: e.Title}
		known = append(known, Finding{
			ID: id, Finding: titled, Anchored: true, Place: e.Place, Merged: e.Merged, Reason: e.Reason,
		})
	}
	return known, notes, err
}

func dismissalsIn(tree *snapshot.Tree) (dismissed.Set, error) {
	data, err := tree.ReadFile(dismissed.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return dismissed.Parse(data)
}
