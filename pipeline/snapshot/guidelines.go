package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// maxLinks ends a loop of symlinks.
const maxLinks = 16

// Guideline is a file of instructions for work on the code under a folder.
type Guideline struct {
	// Path is where it was found. Dir is the folder that it governs, "." for the root.
	Path, Dir string
	Text      string
}

// Guidelines returns the files called one of names, in any letter case, in each folder above each of
// paths, from the root down. A name may hold a slash. Text that already governs a folder is not repeated.
func (t *Tree) Guidelines(names, paths []string) ([]Guideline, error) {
	depths := map[string]int{}
	for _, file := range paths {
		for depth, dir := range foldersAbove(file) {
			depths[dir] = depth
		}
	}
	dirs := slices.SortedFunc(maps.Keys(depths), func(a, b string) int {
		return cmp.Or(depths[a]-depths[b], strings.Compare(a, b))
	})
	var found []Guideline
	for _, dir := range dirs {
		for _, name := range names {
			files, err := t.spellings(dir, strings.Split(path.Clean(name), "/"))
			if err != nil {
				return nil, err
			}
			for _, file := range files {
				content, err := t.guideline(file)
				if err != nil {
					return nil, fmt.Errorf("cannot read the guidelines in %q: %w", file, err)
				}
				known := func(g Guideline) bool { return g.Text == content && covers(g.Dir, dir) }
				if strings.TrimSpace(content) != "" && !slices.ContainsFunc(found, known) {
					found = append(found, Guideline{Path: file, Dir: dir, Text: content})
				}
			}
		}
	}
	return found, nil
}

// spellings returns the paths under dir that equal names in any letter case.
func (t *Tree) spellings(dir string, names []string) ([]string, error) {
	if len(names) == 0 {
		return []string{dir}, nil
	}
	e, err := t.follow(dir)
	if err != nil || e.mode != modeFolder {
		return nil, err
	}
	entries, err := t.store.objects.folder(e.id)
	if err != nil {
		return nil, err
	}
	var found []string
	for name := range entries {
		if strings.EqualFold(name, names[0]) {
			more, err := t.spellings(path.Join(dir, name), names[1:])
			if err != nil {
				return nil, err
			}
			found = append(found, more...)
		}
	}
	slices.Sort(found)
	return found, nil
}

// guideline returns "" unless file leads to a file in the tree.
func (t *Tree) guideline(file string) (string, error) {
	e, err := t.follow(file)
	if err != nil || !e.regular() {
		return "", err
	}
	data, err := t.store.objects.read(e.id, maxGuidelineBytes)
	if err != nil {
		return "", err
	}
	data, err = withoutBOM(data)
	return strings.ReplaceAll(text(data), "\r\n", "\n"), err
}

// follow is lookup through symlinks. One that leaves the tree leads to no entry.
func (t *Tree) follow(file string) (entry, error) {
	at, rest := ".", strings.Split(file, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		e, err := t.lookup(next)
		if err != nil || !e.exists() {
			return entry{}, err
		}
		if e.mode != modeSymlink {
			at = next
			continue
		}
		target, err := t.store.objects.read(e.id, maxGuidelineBytes)
		if links++; err != nil || links > maxLinks || path.IsAbs(string(target)) {
			return entry{}, err
		}
		rest = append(strings.Split(escapePath(string(target)), "/"), rest...)
	}
	return t.lookup(at)
}
