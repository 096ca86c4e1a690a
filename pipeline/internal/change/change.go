// Package change is a change as a model is shown it: its files, the rules that apply to each, and
// the part of them that one call sees.
package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// Change is a snapshot, read under a config's rules.
type Change struct {
	Snapshot *snapshot.Snapshot
	// Files is sorted by path. Other packages name a file by its index here. Its diffs have the marks of package
	// spell, so that shards are measured as they are sent.
	Files []snapshot.File
	// Context and Rules are the parts of a prompt that come before the diff; Rules by file.
	Context []prompt.Block
	Rules   [][]prompt.Block
	Notes   []string
	// Secrets are hidden in all that is quoted from the change.
	Secrets redact.Secrets

	found   foundRules
	moves   []*move
	skip    snapshot.Rules
	related *relatedCode
}

// Options are the settings that decide what is shown.
type Options struct {
	snapshot.Rules
	Context    []prompt.Block
	Guidelines []string
	// Expected are those of the guidelines that should match a file.
	Expected     []string
	Instructions []Instruction
	// ConfigFiles are the repository's files that the config was read from.
	ConfigFiles []string
}

// Instruction is text for the reviewers of some paths, or of all.
type Instruction struct {
	Paths []string
	Text  string
}

// Read loads the diffs and the texts that go before them in a prompt.
func Read(ctx context.Context, snap *snapshot.Snapshot, o Options) (*Change, error) {
	o.Spell = true
	files, err := snap.Files(ctx, o.Rules)
	if err != nil {
		return nil, err
	}
	c := &Change{Snapshot: snap, Files: files, Context: o.Context, skip: o.Rules}
	c.noteDoubted()
	c.noteSubmodules()
	if err := c.readRules(o); err != nil {
		return nil, err
	}
	return c, c.findMoves(o)
}

var (
	pointerMove = lazy.Regexp(`^@@ -1 \+1 @@\n-Subproject commit (\w+)\n\+Subproject commit (\w+)\n$`)
	plainWord   = lazy.Regexp(`^[\w./-]+$`)
)

// noteSubmodules says that two commit ids are all that is shown of a submodule's update.
func (c *Change) noteSubmodules() {
	for _, f := range c.Files {
		if f.Type != "submodule" {
			continue
		}
		folder := f.Path
		if !plainWord().MatchString(folder) {
			folder = toolchain.Quote(folder)
		}
		if ids := pointerMove().FindStringSubmatch(f.Diff); ids != nil {
			const note = "The submodule %[1]s points to another commit, and the code between the two was not read. " +
				"To review it, run this in the repository's root: " +
				"empanel -C %[1]s review --base %.12[2]s --head %.12[3]s"
			c.Notes = append(c.Notes, fmt.Sprintf(note, folder, ids[1], ids[2]))
		}
	}
}

// noteDoubted says why files that are usually skipped were not.
func (c *Change) noteDoubted() {
	var names []string
	for _, f := range c.Files {
		if f.Doubted != "" {
			names = append(names, f.Path+" ("+f.Doubted+")")
		}
	}
	if len(names) > 0 {
		const note = "These new files were reviewed, since a name or a header that the change chose " +
			"cannot get a file skipped: %s. " +
			"To skip such files, list them under exclude on the target branch."
		c.Notes = append(c.Notes, fmt.Sprintf(note, redact.Clip(strings.Join(names, ", "), 300)))
	}
}

// Index finds a changed file by its path.
func (c *Change) Index(path string) (int, bool) {
	byPath := func(f snapshot.File, path string) int { return strings.Compare(f.Path, path) }
	return slices.BinarySearchFunc(c.Files, path, byPath)
}

// Reviewable returns the files that are not skipped.
func (c *Change) Reviewable() (files []int) {
	for i, f := range c.Files {
		if f.Skip == "" {
			files = append(files, i)
		}
	}
	return files
}

// Lines counts the added and removed lines of the files that are not skipped.
func (c *Change) Lines() (n int) {
	for _, f := range c.Files {
		if f.Skip == "" {
			n += strings.Count(f.Diff, "\n+") + strings.Count(f.Diff, "\n-")
		}
	}
	return n
}
