package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ErrUnreadable is a gate's answer to a change that would put code where no reviewer can read it. The error names the
// files by their paths in the repository, so it may be shown to the change's author.
var ErrUnreadable = errors.New("a gate cannot pass a file that it cannot read")

func unreadable(files []string) error {
	const shown = 10
	if len(files) > shown {
		files = append(files[:shown], fmt.Sprintf("and %d more", len(files)-shown))
	}
	return fmt.Errorf("%w:\n  %s\nMake each plain text of at most %d MiB, "+
		"or first list it under exclude in the config on the target branch",
		ErrUnreadable, strings.Join(files, "\n  "), maxFileBytes>>20)
}

// hiddenAs says why a file is on that list. Exclude needs both names of a renamed one.
func (c change) hiddenAs(content string) string {
	name := strconv.Quote(c.path)
	if c.oldPath != "" {
		name += " (and its old name, " + strconv.Quote(c.oldPath) + ")"
	}
	return name + ": " + content
}

// These are in lower case.
var (
	sourceSuffixes = strings.Fields(`.bash .bat .c .cc .cjs .clj .cmake .cmd .cpp .cs .css .cxx .dart .erl .ex .exs
		.go .gradle .groovy .h .hpp .hs .htm .html .ipynb .java .js .jsx .kt .kts .lua .m .mjs .mk .php .pl .ps1 .psm1
		.py .r .rb .rs .scala .sh .sql .svelte .swift .tf .toml .ts .tsx .vbs .vue .yaml .yml .zsh`)
	sourceNames = strings.Fields(`dockerfile gemfile jenkinsfile makefile package.json rakefile`)
)

// looksLikeSource tells a file that should be text from an image or an archive. Data is nil for one that is too large.
func looksLikeSource(file string, data []byte) bool {
	name := strings.ToLower(path.Base(file))
	return hasSuffix(name, sourceSuffixes) || slices.Contains(sourceNames, name) || bytes.HasPrefix(data, []byte("#!"))
}

// editsBinarySource reports whether the change edits code that already looked binary, as UTF-16 does without a mark.
func (v verdict) editsBinarySource(c change) bool {
	// MPEG shares its suffix with TypeScript.
	video := strings.EqualFold(path.Ext(c.path), ".ts") && !utf8.Valid(v.before.text)
	return c.after.exists() && c.before.id != c.after.id && v.before.unreadable == skipBinary &&
		v.after.unreadable != "" && !video && looksLikeSource(c.path, v.after.text)
}

// precedent is what the target's tip already has. In a gate, a new file is skipped for its name only if there is one.
type precedent struct {
	tip *Tree
	// kinds holds the kinds of lock file and generated file outside vendored folders. It is filled on first use.
	kinds map[string]bool
}

func (p *precedent) hasFolder(dir string) (bool, error) {
	e, err := p.tip.lookup(dir)
	return e.mode == modeFolder, err
}

func (p *precedent) hasKind(kind string) (bool, error) {
	if p.kinds == nil {
		p.kinds = map[string]bool{}
		if err := p.gather(p.tip.id); err != nil {
			return false, err
		}
	}
	return p.kinds[kind], nil
}

func (p *precedent) gather(tree string) error {
	entries, err := p.tip.store.objects.folder(tree)
	for name, e := range entries {
		if e.regular() {
			kind, _ := kindOf(name)
			p.kinds[kind] = true
		} else if e.mode == modeFolder && err == nil && !isVendorFolder(name) {
			err = p.gather(e.id)
		}
	}
	return err
}

// standing says whether the head's file is new to a gate, and whether a generated-code header in it counts. A file
// that the tip has since moved or made handwritten is not what the merge base says.
func (j judge) standing(c change) (isNew, headerCounts bool, err error) {
	if !j.rules.Gate || !c.after.exists() {
		return false, true, nil
	}
	held, err := j.precedent.tip.lookup(c.path)
	switch {
	case err != nil || c.oldPath != "" || !c.before.regular() || !held.regular():
		return true, false, err
	case held.id == c.before.id:
		return false, true, nil
	}
	onTip, err := j.precedent.tip.store.objects.sniff(held, false)
	return false, onTip.header, err
}
