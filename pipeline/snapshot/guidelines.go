package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
)

// Guideline is a file of instructions for work on the code under a folder.
type Guideline struct {
	// Path is where it was found. Dir is the folder that it governs, "." for the root.
	Path, Dir string
	Text      string
}

// Guidelines returns the files called one of names, in any letter case, in each folder above each of
// paths, from the root down. A name may hold a slash, or be a glob that starts at each of those folders. Text that
// already governs a folder is not repeated.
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
			files, err := t.matches(dir, name)
			if err != nil {
				return nil, err
			}
			for _, file := range files {
				content, err := t.guideline(file)
				if err != nil {
					return nil, fmt.Errorf("cannot read the guidelines in %q: %w", file, err)
				}
				known := func(g Guideline) bool { return g.Text == content && covers(g.Dir, dir) }
				binary := glob.IsPattern(name) && strings.Contains(content, "\x00")
				if strings.TrimSpace(content) != "" && !binary && !slices.ContainsFunc(found, known) {
					found = append(found, Guideline{Path: file, Dir: dir, Text: content})
				}
			}
		}
	}
	return found, nil
}

// MissingGuidelines returns those of the names that match no file in any folder, whatever has changed.
func (t *Tree) MissingGuidelines(names []string) ([]string, error) {
	var missing []string
	for _, name := range names {
		// Most are at the root, which spares a walk of the whole tree.
		files, err := t.matches(".", name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(files, func(file string) bool { e, _ := t.follow(file); return e.regular() }) {
			continue
		}
		if files, err = t.filesIn(".", true); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(files, func(file string) bool { return glob.Guideline([]string{name}, file) }) {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// matches returns the paths that a name or a glob means in dir. A name such as [id].md is both.
func (t *Tree) matches(dir, name string) ([]string, error) {
	found, err := t.spellings(dir, strings.Split(path.Clean(name), "/"))
	if err != nil || !glob.IsPattern(name) || glob.Rooted(name) && dir != "." {
		return found, err
	}
	pattern := strings.ToLower(strings.TrimPrefix(strings.TrimPrefix(name, "./"), "/"))
	starts := []string{dir}
	if fixed, _ := doublestar.SplitPattern(pattern); fixed != "." {
		if starts, err = t.spellings(dir, strings.Split(fixed, "/")); err != nil {
			return nil, err
		}
	}
	for _, start := range starts {
		// A glob with no slash is a name, and a deeper file of that name governs its own folder.
		files, err := t.filesIn(start, strings.Contains(name, "/"))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if glob.Match([]string{"/" + pattern}, strings.ToLower(strings.TrimPrefix(file, dir+"/"))) {
				found = append(found, file)
			}
		}
	}
	return found, nil
}

// filesIn lists in order the files and symlinks of a folder, and if deep is set, those of the folders below.
func (t *Tree) filesIn(dir string, deep bool) (files []string, err error) {
	var walk func(dir string, e entry) error
	walk = func(dir string, e entry) error {
		entries, err := t.store.objects.folder(e.id)
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if e := entries[name]; e.regular() || e.mode == modeSymlink {
				files = append(files, path.Join(dir, name))
			} else if e.mode == modeFolder && deep && err == nil {
				err = walk(path.Join(dir, name), e)
			}
		}
		return err
	}
	e, err := t.follow(dir)
	if err == nil && e.mode == modeFolder {
		err = walk(dir, e)
	}
	return files, err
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
