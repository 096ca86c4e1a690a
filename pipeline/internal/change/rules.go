package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// readRules gives each file the guidelines and instructions that govern it.
func (c *Change) readRules(o Options) error {
	tree, other := c.Snapshot.Head, c.Snapshot.Base
	if o.Gate {
		tree, other = c.Snapshot.Tip, c.Snapshot.Head
	}
	auto := slices.Contains(o.Guidelines, glob.Auto)
	o.Guidelines = slices.DeleteFunc(slices.Clone(o.Guidelines), func(name string) bool { return name == glob.Auto })
	listed, err := tree.Guidelines(o.Guidelines, c.reviewed())
	if err != nil {
		return err
	}
	for _, file := range c.Files {
		c.Rules = append(c.Rules, o.rulesFor(file.Path, listed))
	}
	var governing, unread []string
	if auto {
		c.found.rules, unread = c.find(tree, listed)
		governing = c.governingOthers(c.found.rules)
		// The other side shows a file that the change deletes, or in a gate, adds.
		if slices.ContainsFunc(c.Snapshot.Changed, isRuleFile) {
			unused, _ := c.find(other, nil)
			governing = append(governing, c.governingOthers(unused)...)
		}
	}
	c.Notes = append(c.Notes, o.ownRules(c.Snapshot.Changed, governing)...)
	if len(unread) > 0 {
		const note = "Some rules were not read, as a file is over 1 MiB or unreadable, or there are too many: %s."
		c.Notes = append(c.Notes, fmt.Sprintf(note, redact.Clip(strings.Join(unread, ", "), 200)))
	}
	missing, err := tree.MissingGuidelines(o.Expected)
	for _, name := range missing {
		c.Notes = append(c.Notes, fmt.Sprintf("No file matches %q, which is listed under guidelines.", name))
	}
	return err
}

func isRuleFile(path string) bool {
	_, _, ok := glob.RuleFile(path)
	return ok
}

func (c *Change) reviewed() (paths []string) {
	for _, file := range c.Files {
		if file.Skip == "" {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

func within(dir, path string) bool {
	return dir == "" || dir == "." || strings.HasPrefix(path, dir+"/")
}

func (o Options) rulesFor(path string, guidelines []snapshot.Guideline) (rules []prompt.Block) {
	for _, g := range guidelines {
		if within(g.Dir, path) {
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
func (o Options) ownRules(changed, found []string) (notes []string) {
	names := append([]string{".gitattributes"}, o.Guidelines...)
	touched := slices.DeleteFunc(slices.Clone(changed), func(path string) bool {
		return path != dismissed.File && !slices.Contains(o.ConfigFiles, path) && !glob.Guideline(names, path) &&
			!slices.Contains(found, path)
	})
	if len(touched) == 0 {
		return nil
	}
	side := "This review used the edited config, guidelines and dismissals, and the git attributes of the base"
	if o.Gate {
		side = "Those of the target branch were used, so that the change cannot pass its own gate"
	}
	const note = "The change touches the rules of its review (%s). %s; --config overrides the repository's config."
	return []string{fmt.Sprintf(note, redact.Clip(strings.Join(touched, ", "), 200), side)}
}
