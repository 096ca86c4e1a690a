// Package change is a change as a model is shown it: its files, the rules that apply to each, and
// the part of them that one call sees.
package change

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// Change is a snapshot, read under a config's rules.
type Change struct {
	Snapshot *snapshot.Snapshot
	// Files is sorted by path. Other packages name a file by its index here.
	Files []snapshot.File
	// Context and Rules are the parts of a prompt that come before the diff; Rules by file.
	Context []prompt.Block
	Rules   [][]prompt.Block
	Notes   []string
	// Secrets are hidden in all that is quoted from the change.
	Secrets redact.Secrets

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
	files, err := snap.Files(ctx, o.Rules)
	if err != nil {
		return nil, err
	}
	messages := prompt.Block{Title: "Commit messages", Text: strings.Join(snap.Messages, "\n---\n")}
	c := &Change{Snapshot: snap, Files: files, Context: append(o.Context, messages), Notes: o.ownRules(snap.Changed)}
	c.skip = o.Rules
	var paths []string
	for _, file := range files {
		if file.Skip == "" {
			paths = append(paths, file.Path)
		}
	}
	tree := snap.Head
	if o.Gate {
		tree = snap.Base
	}
	guidelines, err := tree.Guidelines(o.Guidelines, paths)
	if err != nil {
		return nil, err
	}
	missing, err := tree.MissingGuidelines(o.Expected)
	for _, name := range missing {
		c.Notes = append(c.Notes, fmt.Sprintf("No file matches %q, which is listed under guidelines.", name))
	}
	for _, file := range files {
		c.Rules = append(c.Rules, o.rulesFor(file.Path, guidelines))
	}
	return c, err
}

func (o Options) rulesFor(path string, guidelines []snapshot.Guideline) (rules []prompt.Block) {
	for _, g := range guidelines {
		if g.Dir == "" || g.Dir == "." || strings.HasPrefix(path, g.Dir+"/") {
			rules = append(rules, prompt.Block{Title: g.Path, Text: g.Text})
		}
	}
	for _, in := range o.Instructions {
		if len(in.Paths) == 0 {
			rules = append(rules, prompt.Block{Title: "instructions for all files", Text: in.Text})
		} else if glob.Match(in.Paths, path) {
			title := "instructions for " + strings.Join(in.Paths, ", ")
			rules = append(rules, prompt.Block{Title: title, Text: in.Text})
		}
	}
	return rules
}

// ownRules says which side's rules apply when the change edits the rules of its own review.
func (o Options) ownRules(changed []string) (notes []string) {
	names := append([]string{".gitattributes"}, o.Guidelines...)
	touched := slices.DeleteFunc(slices.Clone(changed), func(path string) bool {
		return path != dismissed.File && !slices.Contains(o.ConfigFiles, path) && !glob.Guideline(names, path)
	})
	if len(touched) == 0 {
		return nil
	}
	side := "Config, guidelines and dismissals were taken as changed, and attributes from the base"
	if o.Gate {
		side = "The base's side was used, so that the change cannot pass its own gate"
	}
	const note = "The change touches the rules of its review (%s). %s; --config overrides the repository's config."
	return []string{fmt.Sprintf(note, redact.Clip(strings.Join(touched, ", "), 200), side)}
}

// Index finds a changed file by its path.
func (c *Change) Index(path string) (int, bool) {
	byPath := func(f snapshot.File, path string) int { return strings.Compare(f.Path, path) }
	return slices.BinarySearchFunc(c.Files, path, byPath)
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
