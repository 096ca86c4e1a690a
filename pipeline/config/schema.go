package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	infer "github.com/google/jsonschema-go/jsonschema"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/pack"
)

// Schema returns the JSON Schema of a config file. Load checks every file against it.
func Schema() []byte { return must(json.MarshalIndent(inferred(), "", "  ")) }

var inferred = sync.OnceValue(func() *infer.Schema {
	s := must(infer.For[Config](&infer.ForOptions{TypeSchemas: map[reflect.Type]*infer.Schema{
		reflect.TypeFor[Duration](): {Type: "string", Format: durationFormat},
	}}))
	s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", "empanel config"
	s.Properties["$schema"] = &infer.Schema{Type: "string"}
	delete(s.Properties, "packs")
	s.PropertyOrder = slices.DeleteFunc(s.PropertyOrder, func(name string) bool { return name == "packs" })
	constrain(s, "", "")
	widenExtends(s.Properties["extends"])
	return s
})

// widenExtends lets extends be a pack or a list, though its field holds only text. It lists types and does not use
// oneOf, so that a mistake is reported at its own key.
func widenExtends(s *infer.Schema) {
	item := &infer.Schema{}
	s.Type, s.Types, item.Types = "", []string{"string", "object", "array", "null"}, []string{"string", "object"}
	s.Items, s.MaxItems, item.MinLength = item, new(maxEntries), s.MinLength
	for _, entry := range []*infer.Schema{s, item} {
		entry.Required, entry.PropertyOrder = []string{"git", "ref", "path"}, []string{"git", "ref", "path"}
		entry.Properties, entry.AdditionalProperties = map[string]*infer.Schema{}, &infer.Schema{Not: &infer.Schema{}}
		for name, format := range map[string]string{"git": "git-address", "ref": "git-ref", "path": "pack-path"} {
			entry.Properties[name] = &infer.Schema{
				Type: "string", Format: format, Description: descriptions["extends."+name],
			}
		}
	}
}

var compiled = sync.OnceValue(func() *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for name, check := range formats {
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(value any) error {
			if text, ok := value.(string); ok {
				return check(text)
			}
			return nil
		}})
	}
	return must(compile(compiler, string(must(json.Marshal(inferred())))))
})

// must is for what can fail only through a mistake in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	enums = map[string][]any{
		"thinking":     {"off", "minimal", "low", "medium", "high", "xhigh", "max", "default"},
		"kind":         kindNames(),
		"min_severity": {"low", "medium", "high", "critical"},
	}
	// ranges is keyed by "parent.key" or by the key alone. Other numbers run from 0 to 1e12.
	ranges = map[string][2]float64{
		"count": {1, 16}, "threshold": {0, 100}, "max_concurrent": {1, 1024}, "max_shard_tokens": {100, 1e8},
		"context_window": {1000, 1e9}, "retry.max_attempts": {1, 10}, "loop.max_attempts": {1, 100},
		"max_fixers": {1, 64}, "max_mb": {1, 1e9}, "max_proofs": {1, 100},
		"tries": {1, 10}, "memory_mb": {64, 1e7}, "related_code": {0, 25},
	}
	// textFormats gives the format of a key's text, or of each text in its list.
	textFormats = map[string]string{
		"executor": nameFormat, "plugin": nameFormat, "detect": nameFormat, "reviewers": nameFormat,
		"pipeline": nameFormat, "paths": "glob", "exclude": "glob", "include": "glob", "env": "variable",
		"sha256": "sha256", "model": "model", "guidelines": "relative-path", "name": "line",
	}
	required = map[string][]string{"stages": {"kind"}, "instructions": {"text"}}
)

// constrain adds what Go's types cannot say. A list's items and a map's values share its key.
func constrain(s *infer.Schema, parent, key string) {
	if len(s.Types) > 0 {
		s.Type, s.Types = s.Types[len(s.Types)-1], nil
	}
	switch {
	case key == "options":
	case key == "version":
		s.Const = new(any(1))
	case s.Properties != nil:
		s.Required = required[key]
		for name, property := range s.Properties {
			property.Description = cmp.Or(descriptions[key+"."+name], descriptions[name])
			constrain(property, key, name)
		}
	case s.Type == "object":
		s.PropertyNames = &infer.Schema{Format: nameFormat}
		constrain(s.AdditionalProperties, parent, key)
	case s.Type == "array":
		if key == "reviewers" || key == "command" || key == "stages" || key == "sandbox" {
			s.MinItems = new(1)
		}
		s.UniqueItems = key == "reviewers"
		constrain(s.Items, parent, key)
	case s.Type == "string" && s.Format == "":
		s.Enum, s.Format = enums[key], textFormats[key]
		if s.Enum == nil && s.Format == "" && key != "command" {
			s.MinLength = new(1)
		}
	case s.Type == "integer" || s.Type == "number":
		bounds := [2]float64{0, 1e12}
		for _, name := range []string{key, parent + "." + key} {
			if own, ok := ranges[name]; ok {
				bounds = own
			}
		}
		s.Minimum, s.Maximum = &bounds[0], &bounds[1]
	}
}

const (
	nameFormat     = "name"
	durationFormat = "go-duration"
)

var formats = map[string]func(string) error{
	nameFormat: matching(`^[a-z0-9][a-z0-9._-]{0,63}$`,
		"a name has up to 64 letters, digits, dots, hyphens and underscores, and starts with a letter or digit"),
	"variable": matching(`^[A-Za-z_]\w*(=[^\x00]*)?$`, "write NAME or NAME=value"),
	"sha256":   matching(`^[0-9a-fA-F]{64}$`, "a SHA-256 digest has 64 hex digits"),
	"model":    matching(`^([^\pC\s-]([^\pC]*[^\pC\s/])?)?$`, "write PROVIDER/ID or ID"),
	"line":     matching(`^[^\pC]{1,100}$`, "write one line of up to 100 characters"),
	"relative-path": func(text string) error {
		if !inside(text) && (!glob.IsPattern(text) || !inside(strings.TrimPrefix(text, "/"))) {
			return fmt.Errorf("%q must be a path below the folder, such as AGENTS.md", text)
		}
		return nil
	},
	"pack-path": func(text string) error {
		if !inside(text) {
			return fmt.Errorf("%q must be a path from the pack's root that stays inside it, such as go.yaml", text)
		}
		return nil
	},
	"git-address": func(text string) error {
		_, err := pack.ParseAddress(text)
		return err
	},
	"git-ref": pack.CheckRef,
	"glob": func(text string) error {
		switch {
		case text == "" || !doublestar.ValidatePattern(text):
			return fmt.Errorf("%q is not a glob: check its brackets and braces", text)
		case strings.HasPrefix(text, "!"):
			return fmt.Errorf("%q: a glob cannot be negated; to skip files, list them under exclude", text)
		}
		return nil
	},
	durationFormat: func(text string) error {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d > 0 {
			return err
		}
		return errors.New("must be longer than zero")
	},
}

func matching(pattern, advice string) func(string) error {
	re := lazy.Regexp(pattern)
	return func(text string) error {
		if !re().MatchString(text) {
			return errors.New(advice)
		}
		return nil
	}
}
