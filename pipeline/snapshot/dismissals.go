package snapshot

import (
	"encoding/json"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
)

// Dismissing a finding must not make the next review pay again. So the file of dismissals is no
// part of a snapshot's ID or of its diffs.

// onlyDismissals is false for a rename, which would hide the other file's coming or going.
func (c change) onlyDismissals() bool {
	return c.path == dismissed.File && c.basePath() == dismissed.File && c.fileType() == "file"
}

// codeID names a root tree by all its entries but the dismissals.
func (o *objects) codeID(tree string) (string, error) {
	entries, err := o.folder(tree)
	if err != nil {
		return "", err
	}
	code := map[string][2]string{}
	for name, e := range entries {
		if name != dismissed.File || !e.regular() {
			code[name] = [2]string{e.mode, e.id}
		}
	}
	text, err := json.Marshal(code)
	return digest(string(text)), err
}

func (s *Snapshot) identify() error {
	base, err := s.store.objects.codeID(s.Base.id)
	if err != nil {
		return err
	}
	head, err := s.store.objects.codeID(s.Head.id)
	s.ID = digest(base, head)
	return err
}
