package snapshot

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
)

const (
	maxFoundFiles = 256
	// maxRuleDepth ends a loop of symlinks among folders of rules.
	maxRuleDepth = 6
)

// FindGuidelines returns the contributor guides, style guides and rule files of other review tools that govern a
// folder above one of paths: the tools' first, and within a kind the nearest first. Nobody asked for these files, so
// none is an error. Those that are too large, too many or unreadable are named in unread.
func (t *Tree) FindGuidelines(paths []string) (found []Guideline, unread []string) {
	depths := map[string]int{}
	for _, file := range paths {
		for depth, dir := range foldersAbove(file) {
			depths[dir] = depth
		}
	}
	var candidates []Guideline
	kinds := map[string]int{}
	for dir := range depths {
		for _, file := range t.nearRules(dir, ".") {
			if governs, kind, ok := glob.RuleFile(file); ok && governs == dir {
				candidates, kinds[file] = append(candidates, Guideline{Path: file, Dir: dir}), kind
			}
		}
	}
	slices.SortFunc(candidates, func(a, b Guideline) int {
		return cmp.Or(kinds[a.Path]-kinds[b.Path], depths[b.Dir]-depths[a.Dir],
			strings.Count(a.Path, "/")-strings.Count(b.Path, "/"), strings.Compare(a.Path, b.Path))
	})
	for i, g := range candidates {
		var err error
		if i < maxFoundFiles {
			g.Text, err = t.guideline(g.Path)
		}
		if i >= maxFoundFiles || err != nil {
			unread = append(unread, g.Path)
		} else if isProse(g.Text) {
			found = append(found, g)
		}
	}
	return found, unread
}

// nearRules lists the files of dir/sub, and of those folders below it that may hold rules for dir.
func (t *Tree) nearRules(dir, sub string) (files []string) {
	e, err := t.follow(path.Join(dir, sub))
	if err != nil || e.mode != modeFolder || strings.Count(sub, "/") >= maxRuleDepth {
		return nil
	}
	entries, _ := t.store.objects.folder(e.id) // A damaged tree fails where the review needs it.
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e, inner := entries[name], path.Join(sub, name)
		if e.mode != modeFolder {
			files = append(files, path.Join(dir, inner))
		}
		// Links to folders are followed near the top only, as each level of them could multiply the walk.
		linked := e.mode == modeSymlink && strings.Count(inner, "/") < 2
		if (e.mode == modeFolder || linked) && glob.LeadsToRules(inner) {
			files = append(files, t.nearRules(dir, inner)...)
		}
	}
	return files
}

// isProse is false for an empty or binary file, and for a script that has a guide's name.
func isProse(text string) bool {
	return strings.TrimSpace(text) != "" && !strings.Contains(text, "\x00") && !strings.HasPrefix(text, "#!")
}
