package change

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	// Found rules take at most maxFound bytes, and one part in foundShare of what listed rules leave of a shard.
	maxFound, foundShare = 24 << 10, 5
	// minCut is the least of a file that is worth showing, and the least that is kept for a diff.
	minCut  = 1 << 10
	cutMark = "\n\n[Cut to fit: the last %d of %d lines are not shown.]"
)

// foundRule is a text that no config listed, so it gives way to all else.
type foundRule struct {
	prompt.Block
	path, digest string
	// files are the indexes of those that it governs, in order.
	files []int
}

func (r foundRule) governs(file int) bool {
	_, ok := slices.BinarySearch(r.files, file)
	return ok
}

// foundRules holds the rules, the most useful first, and what each capacity leaves of their texts.
type foundRules struct {
	rules []foundRule

	mu     sync.Mutex
	fitted map[int][]string
}

// find returns the rules in the tree that govern a reviewed file, and are not already given to it.
func (c *Change) find(tree *snapshot.Tree, listed []snapshot.Guideline) (rules []foundRule, unread []string) {
	guidelines, unread := tree.FindGuidelines(c.reviewed())
	byText := map[string]int{}
	for _, g := range guidelines {
		same := slices.DeleteFunc(slices.Clone(listed), func(l snapshot.Guideline) bool { return l.Text != g.Text })
		for _, in := range instructionsIn(g.Path, g.Text) {
			rule := foundRule{Block: prompt.Block{Title: g.Path, Text: in.Text}, path: g.Path}
			if len(in.Paths) > 0 {
				rule.Title += ", for " + redact.Clip(strings.Join(in.Paths, ", "), 200)
			}
			earlier, repeated := byText[in.Text]
			for i, f := range c.Files {
				if f.Skip == "" && within(g.Dir, f.Path) && inScope(in.Paths, g.Dir, f.Path) &&
					!slices.ContainsFunc(same, func(l snapshot.Guideline) bool { return within(l.Dir, f.Path) }) &&
					(!repeated || !rules[earlier].governs(i)) {
					rule.files = append(rule.files, i)
				}
			}
			if len(rule.files) > 0 {
				rule.digest, byText[in.Text] = store.Digest(rule.Block), len(rules)
				rules = append(rules, rule)
			}
		}
	}
	return rules, unread
}

// inScope reads globs from the rule's folder, or from the root, as people write both. One that starts with ! excludes.
func inScope(globs []string, dir, path string) bool {
	narrowed, matched := false, false
	for _, pattern := range globs {
		pattern, excludes := strings.CutPrefix(pattern, "!")
		one := []string{pattern}
		hit := glob.Match(one, path) || dir != "." && glob.Match(one, strings.TrimPrefix(path, dir+"/"))
		if hit && excludes {
			return false
		}
		narrowed, matched = narrowed || !excludes, matched || hit
	}
	return matched || !narrowed
}

// governingOthers returns the files of those rules that govern more than a file of rules. An edit to a guide alone
// has no say in the review of any code.
func (c *Change) governingOthers(rules []foundRule) (paths []string) {
	for _, rule := range rules {
		if slices.ContainsFunc(rule.files, func(i int) bool { return !isRuleFile(c.Files[i].Path) }) {
			paths = append(paths, rule.path)
		}
	}
	return paths
}

// Found returns the found rules for the pieces' files, as far as they fit a call of the capacity.
func (c *Change) Found(pieces []shard.Piece, capacity int) (blocks []prompt.Block) {
	for n, text := range c.fit(capacity) {
		rule := c.found.rules[n]
		if text != "" && slices.ContainsFunc(pieces, func(p shard.Piece) bool { return rule.governs(p.File) }) {
			blocks = append(blocks, prompt.Block{Title: rule.Title, Text: text})
		}
	}
	return blocks
}

// FoundDigests identifies the found rules of a file, whatever the rest of the change is.
func (c *Change) FoundDigests(file int) (digests []any) {
	for _, rule := range c.found.rules {
		if rule.governs(file) {
			digests = append(digests, rule.digest)
		}
	}
	return digests
}

// CutNote names the found rules that a call of the capacity does not get whole, or is "".
func (c *Change) CutNote(capacity int) string {
	var names []string
	for n, text := range c.fit(capacity) {
		if rule := c.found.rules[n]; text == "" {
			names = append(names, rule.path+" (left out)")
		} else if text != rule.Text {
			names = append(names, rule.path+" (cut)")
		}
	}
	if len(names) == 0 {
		return ""
	}
	const note = "Not all of the rules that were found fit a prompt: %s. A file listed under guidelines is sent whole."
	return fmt.Sprintf(note, redact.Clip(strings.Join(slices.Compact(names), ", "), 300))
}

// fit returns what is shown of each found rule. All of the change shares one budget, so that a text is the same in
// every shard, and no mix of files can overfill one.
func (c *Change) fit(capacity int) []string {
	if len(c.found.rules) == 0 {
		return nil
	}
	c.found.mu.Lock()
	defer c.found.mu.Unlock()
	if texts, ok := c.found.fitted[capacity]; ok {
		return texts
	}
	taken := 0
	for i, f := range c.Files {
		size := shard.Size(sdk.File{Path: f.Path, OldPath: f.OldPath})
		for _, block := range c.Rules[i] {
			size += block.Size()
		}
		taken = max(taken, size)
	}
	room := min(maxFound, (capacity-taken-minCut)/foundShare)
	texts := make([]string, len(c.found.rules))
	for n, rule := range c.found.rules {
		heading := prompt.Block{Title: rule.Title}.Size()
		if texts[n] = cut(rule.Text, room-heading); texts[n] != "" {
			room -= heading + len(texts[n])
		}
	}
	if c.found.fitted == nil {
		c.found.fitted = map[int][]string{}
	}
	c.found.fitted[capacity] = texts
	return texts
}

// cut returns at most room bytes of text. It ends before a heading if that loses little, or else after a line.
func cut(text string, room int) string {
	if len(text) <= room {
		return text
	}
	if room < minCut {
		return ""
	}
	kept := text[:room-len(cutMark)-12] // The rest is for the mark's two numbers.
	end := strings.LastIndex(kept, "\n\n#")
	if end < len(kept)*3/4 {
		end = strings.LastIndexByte(kept, '\n')
	}
	if end <= 0 {
		return ""
	}
	lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
	return text[:end] + fmt.Sprintf(cutMark, lines-strings.Count(text[:end], "\n")-1, lines)
}
