package config

import (
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxEntries bounds one list, maxChain how deep files extend one another, and maxFiles how many there are in all.
	maxEntries = 64
	maxChain   = 16
	maxFiles   = 256
)

// additive holds the keys whose lists add up among the entries of an extends list.
var additive = []string{"instructions", "guidelines", "exclude", "include"}

// entry is one thing that a file extends: a preset or a layer.
type entry struct {
	preset string
	layer  *layer
}

// chain is a file after all that it extends.
type chain struct {
	layers []*layer
	// preset is the one that the files name, or "" if they do not say.
	preset string
	// beaten holds the layers that come before that preset in the list that names it.
	beaten []*layer
}

// follow reads all that a layer extends. The layer may be nil.
func (l *loader) follow(y *layer) chain {
	if y == nil {
		return chain{}
	}
	l.readEntries([]*layer{y}, map[file]*layer{y.file: y})
	return l.flatten(y)
}

// readEntries opens what the last layer of the trail extends, and so on down. Each file is opened once.
func (l *loader) readEntries(trail []*layer, opened map[file]*layer) {
	y := trail[len(trail)-1]
	keys := [][]string{{"extends"}}
	if list, ok := y.data["extends"].([]any); ok {
		keys = nil
		for i := range list {
			keys = append(keys, []string{"extends", strconv.Itoa(i)})
		}
	}
	for _, key := range keys {
		where := y.where(key...)
		if name := strings.ToLower(textAt(y.data, key...)); name == none || slices.Contains(presets, name) {
			if earlier := presetOf(y.entries); earlier != "" {
				l.note(where, "replaces the preset %s, since only one preset can be extended", earlier)
			}
			y.entries = append(y.entries, entry{preset: name})
			continue
		}
		f, ok := l.entryFile(y, key)
		switch {
		case !ok:
		case slices.ContainsFunc(trail, func(seen *layer) bool { return seen.file == f }):
			l.fail(where, "%s leads back to this file: remove the cycle", f)
		case opened[f] != nil:
			if slices.Contains(ordered(y.entries), opened[f]) {
				l.note(where, "%s keeps its earlier place in this list, since a file is read only once", f)
			}
			y.entries = append(y.entries, entry{layer: opened[f]})
		case len(trail) == maxChain:
			l.fail(where, "more than %d files extend one another", maxChain)
		case len(opened) > maxFiles:
			l.fail(where, "more than %d files are extended in all", maxFiles)
		default:
			next, err := l.open(f)
			if err != nil {
				l.missing(y, key, f, err)
				continue
			}
			opened[f], y.entries = next, append(y.entries, entry{layer: next})
			l.readEntries(append(slices.Clip(trail), next), opened)
		}
	}
}

// entryFile returns the file that an entry names. If there is none, it has said why.
func (l *loader) entryFile(y *layer, key []string) (file, bool) {
	name := textAt(y.data, key...)
	switch {
	case mapAt(y.data, key...) != nil:
		return l.packFile(y, key)
	case name == "":
	case strings.Contains(name, "://"):
		l.fail(y.where(key...), "this is an address: write {git: ADDRESS, ref: TAG, path: FILE}")
	case filepath.Ext(name) == "":
		l.fail(y.where(key...), "%q is neither a preset nor a file with an extension%s", name,
			choices(name, sub(presets, none)))
	default:
		f, err := y.file.beside(name)
		if err != nil {
			l.fail(y.where(key...), "%v", err)
		}
		return f, err == nil && !l.outOfReach(y, key, f)
	}
	return file{}, false
}

func (l *loader) missing(y *layer, key []string, f file, err error) {
	if f.pack == nil {
		l.fail(y.where(key...), "%s: %v", f, err)
	} else {
		l.fail(y.where(key...), "%s: %v at commit %.12s%s", f, err, f.pack.Commit, f.pack.suggest(f.path))
	}
}

// presetOf returns the last preset among the entries, or "".
func presetOf(entries []entry) (preset string) {
	for _, e := range entries {
		if e.layer == nil {
			preset = e.preset
		}
	}
	return preset
}

// ordered returns the layers of the entries, each after all that it extends. A file that is reached twice keeps its
// first place, so that it does not undo what an entry in between has set.
func ordered(entries []entry) (layers []*layer) {
	var visit func([]entry)
	visit = func(entries []entry) {
		for _, e := range entries {
			if e.layer != nil && !slices.Contains(layers, e.layer) {
				visit(e.layer.entries)
				layers = append(layers, e.layer)
			}
		}
	}
	visit(entries)
	return layers
}

// flatten returns the chain that ends in top, and adds up its lists.
func (l *loader) flatten(top *layer) chain {
	c := chain{layers: ordered([]entry{{layer: top}})}
	for _, y := range c.layers {
		if preset := presetOf(y.entries); preset != "" {
			c.preset, c.beaten = preset, ordered(y.entries[:slices.Index(y.entries, entry{preset: preset})])
		}
	}
	for _, key := range additive {
		l.addUp(c.layers, key)
	}
	return c
}

// withoutPipeline cuts off each named pipeline that the chain builds on, and all that only they extend.
func (l *loader) withoutPipeline(c chain) chain {
	if len(c.layers) == 0 {
		return c
	}
	for _, y := range c.layers {
		y.entries = slices.DeleteFunc(y.entries, func(e entry) bool {
			return e.layer != nil && e.layer.file.origin == repository && path.Dir(e.layer.file.path) == pipelineFolder
		})
	}
	return l.flatten(c.layers[len(c.layers)-1])
}

// yieldTo takes what the preset sets out of the layers that are listed before it. The preset itself stays beneath
// every file, so that the user's own file can override it.
func (c chain) yieldTo(preset *layer) {
	var remove func(data, set map[string]any)
	remove = func(data, set map[string]any) {
		for key := range set {
			if inner := mapAt(set, key); inner != nil {
				remove(mapAt(data, key), inner)
			} else if !slices.Contains(additive, key) {
				delete(data, key)
			}
		}
	}
	for _, y := range c.beaten {
		remove(y.data, preset.data)
	}
}

// item is a member of a list, with the place where it was written.
type item struct {
	value any
	from  *layer
	key   []string
}

// items returns the members of the layer's list under the key.
func (y *layer) items(key string) []item {
	values, _ := y.data[key].([]any)
	if items := y.lists[key]; len(items) == len(values) {
		return items
	}
	items := make([]item, len(values))
	for i, value := range values {
		items[i] = item{value, y, []string{key, strconv.Itoa(i)}}
	}
	return items
}

// setList gives the layer a list whose members were written elsewhere. It leaves out repeats.
func (y *layer) setList(key string, items []item) {
	values, kept, seen := []any{}, []item{}, map[string]bool{}
	for _, it := range items {
		if text := string(must(json.Marshal(it.value))); !seen[text] {
			values, kept, seen[text] = append(values, it.value), append(kept, it), true
		}
	}
	if y.lists == nil {
		y.lists, y.summed = map[string][]item{}, map[string]bool{}
	}
	y.data[key], y.lists[key] = values, kept
}

// writers returns where the value under the key was written, which for a list that was added up may be several files.
func (y *layer) writers(key []string) []item {
	if len(key) > 0 && len(y.lists[key[0]]) > 0 {
		items := y.items(key[0])
		if len(key) == 1 {
			return items
		}
		if i, err := strconv.Atoi(key[1]); err == nil && i >= 0 && i < len(items) {
			return []item{{from: items[i].from, key: sub(items[i].key, key[2:]...)}}
		}
	}
	return []item{{from: y, key: key}}
}

// addUp gives each layer that has no list of its own under the key the sum of its entries' lists. An entry's list is
// the one that it would give if it were extended alone.
func (l *loader) addUp(layers []*layer, key string) {
	holder := map[*layer]*layer{}
	for _, y := range layers {
		if y.summed[key] { // From before a pipeline was cut off.
			delete(y.summed, key)
			delete(y.lists, key)
			delete(y.data, key)
		}
		var parts []*layer
		var fromFile *layer
		for _, e := range y.entries {
			if holder[e.layer] != nil {
				parts, fromFile = append(parts, holder[e.layer]), holder[e.layer]
			} else if e.layer == nil && e.preset != none && len(y.entries) > 1 {
				if preset := lastWith(key, l.preset("base"), l.preset(e.preset)); preset != nil {
					parts = append(parts, preset)
				}
			}
		}
		switch {
		case y.data[key] != nil:
			holder[y] = y
		case fromFile == nil || len(parts) == 1:
			holder[y] = fromFile
		default:
			var sum []item
			for _, part := range parts {
				sum = append(sum, part.items(key)...)
			}
			y.setList(key, sum)
			y.summed[key], holder[y] = true, y
		}
	}
}

// lastWith returns the last of the layers that sets the key, or nil.
func lastWith(key string, layers ...*layer) *layer {
	y, _ := (&Config{layers: layers}).setter([]string{key})
	return y
}
