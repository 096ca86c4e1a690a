package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/empanel-dev/empanel/sdk"
)

const narrowIt = "check that --base is right, name the paths to review, or exclude some in the config"

// Rules holds globs, as a config has them. Exclude skips files. Include brings back generated,
// vendored and lock files, unless they are excluded.
type Rules struct {
	Exclude, Include []string
	// Gate takes no file's word for itself. A new file is skipped for its name only if the snapshot's Tip has its
	// like, and never for its header. Code that cannot be read is [ErrUnreadable].
	Gate bool
	// Spell writes out in each diff what does not print, with marks such as ⟦U+202E⟧, as a model is shown it.
	Spell bool
}

// File is a changed file. Its Diff is valid UTF-8, and empty if it is skipped.
// That of a Jupyter notebook holds its cells' source, with the line numbers of the file.
type File struct {
	sdk.File
	// Skip is the reason why the file is not reviewed, or "".
	Skip string
	// Doubted is a reason to skip the file that a gate did not take, or "".
	Doubted string
	// Remark says what the diff cannot show, such as a change of mode or encoding, or is "".
	Remark string
	// OnlyMoved says that a regular file has a new path and no other change, and that neither path is one to skip.
	OnlyMoved bool
}

// Files returns every file of the change, sorted by path.
func (s *Snapshot) Files(ctx context.Context, rules Rules) ([]File, error) {
	for _, glob := range slices.Concat(rules.Exclude, rules.Include) {
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("%q is not a valid glob; close its brackets, or escape them with a backslash", glob)
		}
	}
	if rules.Gate && s.notForGate != nil {
		return nil, s.notForGate
	}
	judge := s.judge(rules)
	files := make([]File, len(s.manifest))
	views := make([]view, len(files))
	before, after := flatTree{store: s.store}, flatTree{store: s.store}
	defer before.remove()
	defer after.remove()
	var hidden []string
	count, moved := 0, 0
	for i, c := range s.manifest {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		v, err := judge.decide(c)
		if err != nil {
			return nil, fmt.Errorf("cannot read %q: %w", c.path, err)
		}
		files[i].File = sdk.File{Path: c.path, OldPath: c.oldPath, Change: c.kind, Type: c.fileType()}
		if v.hidden {
			hidden = append(hidden, c.hiddenAs(v.skip))
		}
		if files[i].Skip = v.skip; v.skip != "" {
			continue
		}
		if c.kind == "renamed" {
			moved++
		} else {
			count++
		}
		if moved > maxMoved {
			return nil, fmt.Errorf("the change renames more than %d files; %s", maxMoved, narrowIt)
		} else if count > maxFiles {
			return nil, fmt.Errorf("the change has more than %d files to review; %s", maxFiles, narrowIt)
		}
		files[i].Doubted, files[i].Remark = v.after.doubted, remark(c, v.before.content, v.after.content)
		files[i].OnlyMoved = judge.onlyMoved(c, v)
		if v.whole {
			c.before, v.before = entry{}, v.after
		}
		views[i] = viewOf(v.before.content, v.after.content)
		was := v.before.withEndsOf(v.after.content)
		err = cmp.Or(before.add(i, c.before, was), after.add(i, c.after, v.after.content))
		if err != nil {
			return nil, fmt.Errorf("cannot keep the text of %q in the state folder: %w", c.path, err)
		}
	}
	if len(hidden) > 0 {
		return nil, unreadable(hidden)
	}
	if count+moved == 0 {
		return files, nil
	}
	if err := s.store.diff(ctx, &before, &after, files); err != nil {
		return nil, err
	}
	for i := range files {
		files[i].Diff = views[i].render(files[i].Diff, rules.Spell)
	}
	return files, nil
}

func (c change) fileType() string {
	switch cmp.Or(c.after.mode, c.before.mode) {
	case modeSymlink:
		return "symlink"
	case modeSubmodule:
		return "submodule"
	}
	return "file"
}
