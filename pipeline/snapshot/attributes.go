package snapshot

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
)

const (
	attrGenerated = "linguist-generated"
	attrVendored  = "linguist-vendored"
)

// attributes reads the linguist attributes of one tree. Before 2.40, git check-attr cannot read a tree.
type attributes struct {
	tree  *Tree
	rules map[string][]attributeRule // by folder
}

type attributeRule struct {
	pattern, name string
	// unspecified is the form "!name", which undoes earlier rules.
	value, unspecified bool
}

func newAttributes(tree *Tree) *attributes {
	return &attributes{tree: tree, rules: map[string][]attributeRule{}}
}

// of returns the attributes that are set or unset for file.
func (a *attributes) of(file string) (map[string]bool, error) {
	set := map[string]bool{}
	for _, dir := range foldersAbove(file) {
		rules, ok := a.rules[dir]
		if !ok {
			e, err := a.tree.lookup(path.Join(dir, ".gitattributes"))
			if err != nil {
				return nil, err
			}
			if e.regular() {
				data, err := a.tree.store.objects.read(e.id, maxFileBytes)
				if err != nil {
					return nil, err
				}
				rules = parseAttributes(strings.TrimPrefix(string(data), "\uFEFF"))
			}
			a.rules[dir] = rules
		}
		for _, rule := range rules {
			if ok, _ := doublestar.Match(rule.pattern, strings.TrimPrefix(file, dir+"/")); !ok {
				continue
			}
			set[rule.name] = rule.value
			if rule.unspecified {
				delete(set, rule.name)
			}
		}
	}
	return set, nil
}

func parseAttributes(content string) []attributeRule {
	var rules []attributeRule
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		pattern := strings.Fields(line)[0]
		rest := line[len(pattern):]
		if quoted, err := strconv.QuotedPrefix(line); err == nil && line[0] == '"' {
			pattern, _ = strconv.Unquote(quoted)
			rest = line[len(quoted):]
		}
		pattern = glob.Anchor(strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern)) // git has no alternatives
		for field := range strings.FieldsSeq(rest) {
			name, value, _ := strings.Cut(strings.TrimLeft(field, "-!"), "=")
			if name == attrGenerated || name == attrVendored {
				set := field[0] != '-' && value != "false"
				rules = append(rules, attributeRule{pattern, name, set, field[0] == '!'})
			}
		}
	}
	return rules
}

// foldersAbove starts with the root, which is ".".
func foldersAbove(file string) []string {
	var dirs []string
	for dir := path.Dir(file); dir != "." && dir != "/"; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	dirs = append(dirs, ".")
	slices.Reverse(dirs)
	return dirs
}
