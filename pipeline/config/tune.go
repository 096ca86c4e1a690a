package config

import (
	"maps"
	"slices"
)

// tuning returns the repository's layers with only what cannot change who is called, at what cost,
// or what program runs. They go above the operator's.
func (l *loader) tuning(operator []*layer) []*layer {
	own := l.follow(l.find(repository, ".empanel"))
	ignore := func(y *layer, key ...string) {
		l.note(y.where(key...), "ignored, as only the server's config may set it")
		delete(mapAt(y.data, key[:len(key)-1]...), key[len(key)-1])
	}
	for _, y := range own.layers {
		for _, key := range slices.Sorted(maps.Keys(y.data)) {
			switch key {
			case "version", "guidelines", "include", "reviewers":
			case "exclude", "instructions":
				// A list would replace the operator's.
				if last, set := (&Config{layers: operator}).setter([]string{key}); set {
					theirs, _ := last.data[key].([]any)
					ours, _ := y.data[key].([]any)
					y.data[key] = slices.Concat(theirs, ours)
				}
			case "extends":
				if presetOf(y.entries) != "" { // Files and packs were read.
					ignore(y, key)
				}
			default:
				ignore(y, key)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(mapAt(y.data, "reviewers"))) {
			if !slices.ContainsFunc(operator, func(o *layer) bool { return at(o.data, "reviewers", name) != nil }) {
				ignore(y, "reviewers", name)
			}
			for _, field := range slices.Sorted(maps.Keys(mapAt(y.data, "reviewers", name))) {
				if field != "prompt" && field != "prompt_file" && field != "paths" {
					ignore(y, "reviewers", name, field)
				}
			}
		}
	}
	return own.layers
}
