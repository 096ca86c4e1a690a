package snapshot

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// listExisting makes the manifest every file of the head under the paths.
func (s *Snapshot) listExisting(ctx context.Context, paths []string) error {
	inHead, err := s.store.changes(ctx, s.store.emptyTree, s.Head.id, "--no-renames")
	if err != nil {
		return err
	}
	all := map[string]change{}
	for _, c := range inHead {
		all[c.path] = change{path: c.path, kind: "unchanged", before: c.after, after: c.after}
	}
	for _, c := range s.manifest {
		if c.skip != "" {
			all[c.path] = c
		} else if c.after.exists() {
			c.kind = "unchanged" // It keeps its old side, which has a say in whether it is skipped.
			all[c.path] = c
		}
	}
	kept := map[string]change{}
	var names []string
	for _, given := range paths {
		name, err := s.treePath(given)
		if err != nil {
			return err
		}
		found := false
		for path, c := range all {
			if covers(name, path) {
				kept[path], found = c, true
			}
		}
		if !found {
			return fmt.Errorf("%q names no file to review; check its spelling, and that git does not ignore it", given)
		}
		if name == "." {
			name = "the repository"
		}
		names = append(names, name)
	}
	if strings.HasPrefix(s.Description, "work ") {
		s.Description = "work tree" // Since when does not matter.
	}
	s.Description += ": all of " + strings.Join(names, ", ") + ", as existing code"
	s.Messages = nil
	s.manifest = slices.SortedFunc(maps.Values(kept), func(a, b change) int { return strings.Compare(a.path, b.path) })
	return nil
}
