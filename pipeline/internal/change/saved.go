package change

import (
	"encoding/json"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

const diffsVersion = 1

// savedDiffs lets a run be shown in its diff after the repository has moved on.
type savedDiffs struct {
	Version int               `json:"version"`
	Diffs   map[string]string `json:"diffs"`
}

// SaveDiffs saves the diffs with their secrets masked.
func (c *Change) SaveDiffs(in store.Store) (id string, err error) {
	saved := savedDiffs{diffsVersion, map[string]string{}}
	for _, f := range c.Files {
		if f.Diff != "" {
			saved.Diffs[f.Path] = c.Secrets.Diff(spell.Plain(f.Diff))
		}
	}
	var text strings.Builder
	if err := json.NewEncoder(&text).Encode(saved); err != nil {
		return "", err
	}
	return in.SaveText(text.String())
}

// LoadDiffs returns saved diffs by path, or nil if they cannot be read.
func LoadDiffs(from store.Store, id string) map[string]string {
	var saved savedDiffs
	text, err := from.Text(id)
	if err != nil || json.Unmarshal([]byte(text), &saved) != nil || saved.Version != diffsVersion {
		return nil
	}
	return saved.Diffs
}
