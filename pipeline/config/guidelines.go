package config

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline/internal/glob"
)

var defaultGuidelines = sync.OnceValue(func() []string {
	names, _ := must(parse("base.yaml", string(must(configs.FS.ReadFile("base.yaml")))))["guidelines"].([]any)
	return words(names)
})

// ExpectedGuidelines returns the entries of Guidelines that should match a file. The default names are left out, as
// few repositories have them all.
func (c *Config) ExpectedGuidelines() []string {
	return slices.DeleteFunc(slices.Clone(c.Guidelines), func(name string) bool {
		return slices.Contains(defaultGuidelines(), name)
	})
}

// readPackGuidelines replaces each entry of guidelines that names files of the layer's own pack or submodule with
// their text, in the form of an instruction. Other entries stay names in the repository under review.
func (l *loader) readPackGuidelines(y *layer) {
	names, _ := y.data["guidelines"].([]any)
	if len(names) == 0 {
		return
	}
	dir, own := l.packOf(y.file)
	if dir == "" {
		return
	}
	files, err := filesIn(dir)
	if err != nil {
		l.fail(y.where("guidelines"), "%v", err)
	}
	var items []item
	for i, name := range words(names) {
		key := []string{"guidelines", strconv.Itoa(i)}
		explicit := strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../")
		before := len(items)
		// A pack that lists AGENTS.md means the project's, though it has one for work on itself.
		if explicit || !slices.Contains(defaultGuidelines(), name) && !path.IsAbs(name) {
			for _, found := range matchingFiles(files, path.Dir(own), name) {
				rel, _ := filepath.Rel(path.Dir(own), found) // Both are below the pack's root.
				text, err := l.read(must(y.file.beside(rel)))
				if err == nil {
					items = append(items, item{nest(found+":\n\n"+strings.TrimSpace(text), "text"), y, key})
				} else if !errors.Is(err, errNotText) || !glob.IsPattern(name) {
					l.reject(y, key, "%s: %v", found, err)
				}
			}
		}
		if len(items) > before || l.rejected[dotted(key)] {
			continue
		}
		if explicit && (y.file.pack != nil || !inside(name)) {
			l.reject(y, key, "%q matches no file of the pack: correct it, or drop the ./ to mean the project's", name)
		}
		items = append(items, item{name, y, key})
	}
	y.setList("guidelines", items)
}

// isPackGuideline reports whether the key holds a guideline that starts with ../, which only a pack's file may list.
func (l *loader) isPackGuideline(y *layer, key []string) bool {
	if len(key) != 2 || key[0] != "guidelines" || !strings.HasPrefix(textAt(y.data, key...), "../") {
		return false
	}
	dir, _ := l.packOf(y.file)
	return dir != ""
}

// matchingFiles returns those of the files that a name or a glob gives, starting from dir.
func matchingFiles(files []string, dir, name string) []string {
	joined := path.Join(dir, name)
	if slices.Contains(files, joined) {
		return []string{joined}
	}
	if !glob.IsPattern(name) {
		return nil
	}
	pattern := []string{"/" + path.Join(glob.Quote(dir), name)}
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !glob.Match(pattern, file) })
}

// packOf returns the folder of the pack or submodule that holds f, and f's path in it, or two empty strings.
func (l *loader) packOf(f file) (dir, name string) {
	switch {
	case f.pack != nil:
		return f.pack.dir, f.pack.relative(f.path)
	case f.origin != repository:
	case l.base != nil:
		if m, name, _ := l.base.mountOf(f.path); m != nil && strings.HasSuffix(f.path, "/"+name) {
			return m.dir, name
		}
	default:
		if folder, checkedOut := l.submoduleOnDisk(f.path); checkedOut {
			return filepath.Join(l.Root, folder), strings.TrimPrefix(f.path, folder+"/")
		}
	}
	return "", ""
}

// packGuidelines returns a last layer in which the texts of the packs' guidelines have moved to instructions, or
// nothing if there are none. Until now they were replaced and added up as guidelines are.
func packGuidelines(layers []*layer) []*layer {
	var names, texts []item
	if y := lastWith("instructions", layers...); y != nil {
		texts = slices.Clone(y.items("instructions"))
	}
	all := lastWith("guidelines", layers...).items("guidelines")
	for _, it := range all {
		if _, isName := it.value.(string); isName {
			names = append(names, it)
		} else {
			texts = append(texts, it)
		}
	}
	if len(names) == len(all) {
		return nil
	}
	y := &layer{name: all[0].from.name, data: map[string]any{}}
	y.setList("guidelines", names)
	y.setList("instructions", texts)
	return []*layer{y}
}
