package pipeline

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// readDismissals loads the known false alarms. Like the config, they come from the base for a gate,
// and otherwise from the work tree, whichever change is reviewed.
func (r *Review) readDismissals() (err error) {
	var set dismissed.Set
	switch snap := r.request.Snapshot; {
	case r.request.Gate:
		// A damaged file must not pass the gate, and the change that mends one must be able to.
		if _, err := dismissalsIn(snap.Head); err != nil {
			return fmt.Errorf("in the change's head, %w", err)
		}
		if set, err = dismissalsIn(snap.Base); err != nil {
			r.changeNotes = append(r.changeNotes, "The base's "+dismissed.File+" cannot be read, so no finding is dismissed.")
		}
	case snap.Dir == "":
		if set, err = dismissalsIn(snap.Head); err != nil {
			return err
		}
	default:
		if set, err = dismissed.Read(snap.Dir); err != nil {
			return err
		}
	}
	for _, id := range set.IDs() {
		e := set[id]
		r.dismissed = append(r.dismissed, Finding{ID: id, Finding: sdk.Finding{Title: e.Title}, Place: e.Place, Merged: e.Merged, Reason: e.Reason})
	}
	return nil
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
