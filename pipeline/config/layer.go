package config

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// layer is the settings of one file, variable or flag.
type layer struct {
	// name is how messages speak of it.
	name string
	file file
	data map[string]any
	// single is set for a flag or a variable, whose name tells the key.
	single bool
}

func (y *layer) where(key ...string) string {
	if y.single {
		key = nil
	}
	return printable(strings.TrimSuffix(y.name+": "+dotted(key), ": "))
}

var presets = []string{"checks", "default", "quick", "team"}

const (
	// none is the pipeline that has nothing but base.yaml.
	none           = "none"
	pipelineFolder = ".empanel"
	maxChain       = 16
)

// chain is a file after all that it extends.
type chain struct {
	layers []*layer
	// preset is what the first layer extends, or "" if it does not say.
	preset string
}

// open reads a file as a layer. It returns an error only when the file is missing.
func (l *loader) open(f file) (*layer, error) {
	y := &layer{name: f.path, file: f}
	switch {
	case f.origin == embedded:
		y.name = "preset " + strings.TrimSuffix(f.path, ".yaml")
	case f.origin == repository && l.Base != nil:
		y.name += " (in the base commit)"
	}
	text, err := l.read(f)
	if errors.Is(err, errMissing) {
		return nil, err
	}
	if err == nil {
		y.data, err = parse(f.path, text)
	}
	if err != nil {
		l.fail(y.name, "%v", err)
		return y, nil
	}
	if f.origin != embedded { // Tests check the presets, so that a run without config compiles no schema.
		l.check(y)
	}
	for name := range mapAt(y.data, "reviewers") {
		l.readPrompt(y, "reviewers", name)
	}
	stages, _ := y.data["stages"].([]any)
	for i := range stages {
		l.readPrompt(y, "stages", strconv.Itoa(i))
	}
	for name := range mapAt(y.data, "loop", "recipes") {
		l.readNamed(y, "loop", "recipes", name)
	}
	return y, nil
}

// check holds a layer to the schema, and takes out what breaks it so that the rest can be checked further.
func (l *loader) check(y *layer) {
	faults := check(compiled(), y.data)
	for _, f := range faults {
		l.reject(y, f.key, "%s", f.text)
	}
	for _, f := range faults {
		for n := len(f.key) - 1; n >= 0; n-- {
			if parent := mapAt(y.data, f.key[:n]...); parent != nil {
				delete(parent, f.key[n])
				break
			}
		}
	}
}

// readNamed reads the file that the key names.
func (l *loader) readNamed(y *layer, key ...string) (string, bool) {
	name := textAt(y.data, key...)
	f, err := y.file.beside(name)
	if err != nil {
		l.reject(y, key, "%v", err)
		return "", false
	}
	text, err := l.read(f)
	if err != nil {
		l.reject(y, key, "%s: %v", f.path, err)
	}
	return text, err == nil
}

// readPrompt turns prompt_file into prompt, so that a later layer's use of either replaces it.
func (l *loader) readPrompt(y *layer, key ...string) {
	owner, key := mapAt(y.data, key...), sub(key, "prompt_file")
	if owner["prompt_file"] == nil {
		return
	}
	if owner["prompt"] != nil {
		l.reject(y, key, "prompt is set too: keep one of them")
	} else if text, ok := l.readNamed(y, key...); ok {
		if owner["prompt"] = strings.TrimSpace(text); owner["prompt"] == "" {
			l.reject(y, key, "the file is empty")
		}
	}
}

// follow reads all that a layer extends. The layer may be nil.
func (l *loader) follow(y *layer) chain {
	var c chain
	for y != nil {
		c.layers = slices.Insert(c.layers, 0, y)
		name, where := textAt(y.data, "extends"), y.where("extends")
		if lower := strings.ToLower(name); name == "" || lower == none || slices.Contains(presets, lower) {
			c.preset = lower
			break
		}
		if filepath.Ext(name) == "" {
			l.fail(where, "%q is neither a preset nor a file with an extension%s", name,
				choices(name, sub(presets, none)))
			break
		}
		f, err := y.file.beside(name)
		switch {
		case err != nil:
			l.fail(where, "%v", err)
		case slices.ContainsFunc(c.layers, func(seen *layer) bool { return seen.file == f }):
			l.fail(where, "%s leads back to this file: remove the cycle", f.path)
		case len(c.layers) == maxChain:
			l.fail(where, "more than %d files extend one another", maxChain)
		default:
			if y, err = l.open(f); err != nil {
				l.fail(where, "%s: %v", f.path, err)
			}
			continue
		}
		break
	}
	return c
}

// withoutPipeline cuts off the named pipeline that the chain builds on, and all beneath it.
func (c chain) withoutPipeline() chain {
	for i := len(c.layers) - 2; i >= 0; i-- {
		if f := c.layers[i].file; f.origin == repository && path.Dir(f.path) == pipelineFolder {
			return chain{layers: c.layers[i+1:]}
		}
	}
	return c
}

// find opens the one file that is stem with a config file's extension, or returns nil.
func (l *loader) find(from origin, stem string) *layer {
	var found *layer
	for _, ext := range extensions {
		y, err := l.open(file{from, stem + ext})
		if err != nil {
			y, err = l.open(file{from, stem + strings.ToUpper(ext)})
		}
		switch {
		case err != nil:
		case found != nil:
			l.fail(y.name, "%s is there too, and only one can count: remove the other", found.name)
		default:
			found = y
		}
	}
	return found
}

func (l *loader) preset(name string) *layer { return must(l.open(file{embedded, name + ".yaml"})) }

// builtIn returns a layer that defines the built-in reviewer of that name, or nil.
func (l *loader) builtIn(name string) *layer {
	if l.presets == nil {
		for _, preset := range presets {
			l.presets = append(l.presets, l.preset(preset))
		}
	}
	for _, y := range l.presets {
		if reviewer := maps.Clone(mapAt(y.data, "reviewers", name)); reviewer != nil {
			delete(reviewer, "count") // That belongs to the panel.
			return &layer{name: y.name, file: y.file, data: nest(reviewer, "reviewers", name)}
		}
	}
	return nil
}

// nest returns the settings that hold one value under the key.
func nest(value any, key ...string) map[string]any {
	if len(key) > 1 {
		value = nest(value, key[1:]...)
	}
	return map[string]any{key[0]: value}
}
