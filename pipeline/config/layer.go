package config

import (
	"errors"
	"maps"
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
	// entries holds what it extends.
	entries []entry
	// lists tells where the members were written, for the lists in data that are not as the file has them.
	lists map[string][]item
	// summed marks those of them that the file does not set at all.
	summed map[string]bool
}

func (y *layer) where(key ...string) string {
	if y.single {
		key = nil
	}
	return printable(strings.TrimSuffix(y.name+": "+dotted(key), ": "))
}

var presets = []string{"bare", "checks", "deep", "default", "quick", "team"}

const (
	// none is the pipeline that has nothing but base.yaml.
	none           = "none"
	pipelineFolder = ".empanel"
	// provingPreset is the one preset that runs a model's code.
	provingPreset = "deep"
	inBase        = " (as it is before the change)"
)

// open reads a file as a layer. It returns an error only when the file is missing.
func (l *loader) open(f file) (*layer, error) {
	y := &layer{name: f.String(), file: f}
	switch {
	case f.origin == embedded:
		y.name = "preset " + strings.TrimSuffix(f.path, ".yaml")
	case f.origin == repository && l.Base != nil:
		y.name += inBase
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
	l.readPackGuidelines(y)
	if f.pack != nil {
		l.confinePrograms(y)
	}
	return y, nil
}

// check holds a layer to the schema, and takes out what breaks it so that the rest can be checked further.
func (l *loader) check(y *layer) {
	faults := slices.DeleteFunc(check(compiled(), y.data), func(f fault) bool { return l.isPackGuideline(y, f.key) })
	for _, f := range faults {
		l.reject(y, f.key, "%s", f.text)
		if len(f.key) > 1 && f.key[0] == "extends" { // Half an entry names nothing.
			l.failed = true
			delete(y.data, "extends")
		}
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
		l.reject(y, key, "%s: %v", f, err)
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

// find opens the one file that is stem with a config file's extension, or returns nil.
func (l *loader) find(from origin, stem string) *layer {
	var found *layer
	for _, ext := range extensions {
		y, err := l.open(file{origin: from, path: stem + ext})
		if err != nil {
			y, err = l.open(file{origin: from, path: stem + strings.ToUpper(ext)})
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

func (l *loader) preset(name string) *layer {
	return must(l.open(file{origin: embedded, path: name + ".yaml"}))
}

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
