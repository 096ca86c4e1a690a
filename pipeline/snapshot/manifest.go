package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// change is one line of the manifest.
type change struct {
	path, oldPath string
	kind          string
	before, after entry
	skip          string // set for a file of the worktree that was kept out of the head
	tracked       bool   // set if git has that file
}

func (c change) basePath() string { return cmp.Or(c.oldPath, c.path) }

var kinds = map[byte]string{'A': "added", 'M': "modified", 'D': "deleted", 'R': "renamed", 'T': "type_changed"}

// changes lists the files that differ between two trees.
func (s *store) changes(ctx context.Context, from, to string, renames ...string) ([]change, error) {
	if from == to {
		return nil, nil
	}
	out, err := s.Run(ctx, slices.Concat([]string{"diff-tree", "-r", "--raw", "-z", "--no-abbrev"}, renames,
		[]string{"--ignore-submodules=none", from, to, "--"})...)
	if err != nil {
		return nil, err
	}
	side := func(mode, id string) entry {
		if mode == "000000" {
			return entry{}
		}
		return entry{mode, id}
	}
	var changes []change
	for out != "" {
		var record string
		record, out, _ = strings.Cut(out, "\x00")
		fields := strings.Fields(strings.TrimPrefix(record, ":"))
		if len(fields) != 5 || kinds[fields[4][0]] == "" {
			return nil, fmt.Errorf("git diff-tree gave the unknown record %q; "+
				"check the repository with git fsck", record)
		}
		c := change{kind: kinds[fields[4][0]], before: side(fields[0], fields[2]), after: side(fields[1], fields[3])}
		if c.kind == "renamed" {
			c.oldPath, out, _ = strings.Cut(out, "\x00")
		}
		c.path, out, _ = strings.Cut(out, "\x00")
		c.path, c.oldPath = escapePath(c.path), escapePath(c.oldPath)
		changes = append(changes, c)
	}
	return changes, nil
}

// list makes the manifest of the whole change.
func (s *Snapshot) list(ctx context.Context, withheld []change) error {
	if err := s.fetchBlobs(ctx); err != nil {
		return err
	}
	changes, err := s.store.changes(ctx, s.Base.id, s.Head.id, "-M", fmt.Sprint("-l", renameLimit))
	if err == nil {
		changes, err = s.store.pairRenames(ctx, changes)
	}
	if err != nil {
		return err
	}
	// After git rm --cached .env the path is both deleted and withheld. The deletion's diff would
	// show the secret, so withheld wins.
	byPath := map[string]change{}
	for _, c := range slices.Concat(changes, withheld) {
		if known, ok := byPath[c.path]; ok && c.tracked {
			c.kind, c.oldPath, c.before = known.kind, known.oldPath, known.before
		} else if c.skip == skipDenied {
			if e, _ := s.Base.lookup(c.path); e.mode == modeFolder {
				c.kind = "modified"
			}
		}
		byPath[c.path] = c
		s.Changed = append(s.Changed, c.path, c.basePath())
	}
	s.manifest = slices.Collect(maps.Values(byPath))
	s.whole = s.manifest
	slices.Sort(s.Changed)
	s.Changed = slices.Compact(s.Changed)
	return nil
}

// fetchBlobs has a partial clone fetch the changed files that it lacks, into the store.
func (s *Snapshot) fetchBlobs(ctx context.Context) error {
	if packs, _ := filepath.Glob(filepath.Join(s.repo.commonDir, "objects", "pack", "*.promisor")); len(packs) == 0 {
		return nil
	}
	fetching := s.repo.WithEnv(s.store.objectDir(), "GIT_NO_LAZY_FETCH=0")
	// Guidelines, attributes and config may be lacking too, and are fetched as they are read.
	s.store.objects.stop()
	s.store.objects.git = fetching
	_, err := fetching.Run(ctx, "diff-tree", "-r", "--shortstat",
		"--no-ext-diff", "--no-textconv", s.Base.id, s.Head.id, "--")
	if err != nil {
		return fmt.Errorf("this partial clone lacks files of the change; check that its remote can be reached: %w", err)
	}
	return nil
}

// narrow keeps the changes under the given paths. It comes after rename detection, which needs both names.
func (s *Snapshot) narrow(paths []string, whole bool) error {
	if len(paths) > 0 {
		kept := map[string]change{}
		for _, given := range paths {
			if err := s.keep(kept, given, whole); err != nil {
				return err
			}
		}
		s.manifest = slices.Collect(maps.Values(kept))
	}
	slices.SortFunc(s.manifest, func(a, b change) int { return strings.Compare(a.path, b.path) })
	return nil
}

func (s *Snapshot) keep(kept map[string]change, given string, whole bool) error {
	name, err := s.treePath(given)
	if err != nil {
		return err
	}
	found := false
	for _, c := range s.manifest {
		if covers(name, c.path) || covers(name, c.basePath()) {
			kept[c.path], found = c, true
		}
	}
	if found {
		return nil
	}
	e, err := s.Head.lookup(name)
	if err != nil {
		return err
	}
	if !e.exists() {
		return fmt.Errorf("%q is on neither side of the change; "+
			"check its spelling, and that git does not ignore it", given)
	}
	if whole && e.mode != modeFolder {
		kept[name] = change{path: name, kind: "unchanged", before: e, after: e}
	}
	return nil
}

// treePath turns a path from the command line into one relative to the root.
func (s *Snapshot) treePath(given string) (string, error) {
	name, root := filepath.Clean(given), cmp.Or(s.Dir, s.repo.cwd)
	if !filepath.IsAbs(name) {
		name = filepath.Join(s.repo.cwd, name)
	}
	// The last name is resolved only if it must be, because a symlink is reviewed as itself.
	parent, err := realPath(filepath.Dir(name))
	if err != nil {
		return "", err
	}
	target, err := realPath(name)
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{name, filepath.Join(parent, filepath.Base(name)), target} {
		if rel, ok := within(root, candidate); ok {
			return escapePath(rel), nil
		}
	}
	return "", fmt.Errorf("%q is outside the repository %s; name its repository with -C", given, root)
}

// covers reports whether name is dir or lies under it.
func covers(dir, name string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return dir == "." || ok && (rest == "" || rest[0] == '/')
}
