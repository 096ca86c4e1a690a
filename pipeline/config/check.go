package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// CheckOptions checks the options at key against a plugin's JSON Schema, which is empty for a plugin
// that takes none. Keys and choices in another letter case are respelled in options itself.
func (c *Config) CheckOptions(schema string, options map[string]any, key ...string) error {
	var found problems
	if schema == "" {
		for name := range options {
			found.add(c.Where(sub(key, name)...), "unknown key: this plugin takes no options")
		}
		return found.err()
	}
	s, err := compile(jsonschema.NewCompiler(), schema)
	if err != nil {
		found.add(c.Where(key...), "the plugin's schema for its options is broken; tell its author: %v", err)
		return found.err()
	}
	if options == nil {
		options = map[string]any{}
	}
	for _, f := range check(s, options) {
		found.add(c.Where(sub(key, f.key...)...), "%s", f.text)
	}
	return found.err()
}

func compile(compiler *jsonschema.Compiler, schema string) (*jsonschema.Schema, error) {
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return nil, err
	}
	// With no loader for any scheme, a $ref reaches neither the disk nor the network.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	const url = "empanel:///schema.json"
	if err := compiler.AddResource(url, doc); err != nil {
		return nil, err
	}
	return compiler.Compile(url)
}

// fault is a value that breaks a schema.
type fault struct {
	key  []string
	text string
}

type checker struct {
	root   *jsonschema.Schema
	faults []fault
}

// check respells data as the schema does, and returns what is wrong with it then.
func check(s *jsonschema.Schema, data map[string]any) []fault {
	c := checker{root: s}
	c.fold(s, data, nil)
	var invalid *jsonschema.ValidationError
	if errors.As(s.Validate(data), &invalid) {
		c.explain(invalid)
	}
	return c.faults
}

func (c *checker) add(key []string, format string, args ...any) {
	c.faults = append(c.faults, fault{key, fmt.Sprintf(format, args...)})
}

// fold returns value with the schema's letter case. It changes maps and lists in place.
func (c *checker) fold(s *jsonschema.Schema, value any, key []string) any {
	if s = deref(s); s == nil {
		return value
	}
	switch value := value.(type) {
	case string:
		if isName(s) {
			return strings.ToLower(value)
		}
		if s.Enum != nil {
			return respell(value, words(s.Enum.Values))
		}
	case []any:
		for i, item := range value {
			if text, changed := c.foldText(child(s, "0"), item, sub(key, strconv.Itoa(i))); changed {
				value[i] = text
			}
		}
	case map[string]any:
		c.foldMap(s, value, key)
	}
	return value
}

// foldText lets callers write only what changed, so that options in order can be checked by many at once.
func (c *checker) foldText(s *jsonschema.Schema, value any, key []string) (string, bool) {
	text, ok := c.fold(s, value, key).(string)
	return text, ok && text != value
}

func (c *checker) foldMap(s *jsonschema.Schema, data map[string]any, key []string) {
	known := slices.Sorted(maps.Keys(s.Properties))
	for _, written := range slices.Sorted(maps.Keys(data)) {
		name, value := respell(written, known), data[written]
		if isName(s.PropertyNames) {
			name = strings.ToLower(written)
			if err := formats[nameFormat](name); err != nil {
				c.add(sub(key, written), "%v", err)
				delete(data, written)
				continue
			}
		}
		if name != written {
			delete(data, written)
			if _, taken := data[name]; taken {
				c.add(sub(key, name), "is set twice, once as %q: keep one", written)
				continue
			}
			data[name] = value
		}
		// A key with nothing after it is what commenting out its lines leaves.
		if inner := deref(child(s, name)); value == nil && inner != nil && inner.Types != nil {
			switch types := inner.Types.ToStrings(); {
			case slices.Contains(types, "null"):
			case slices.Contains(types, "object"):
				data[name] = map[string]any{}
			default:
				delete(data, name)
			}
		} else if text, changed := c.foldText(inner, value, sub(key, name)); changed {
			data[name] = text
		}
	}
}

func isName(s *jsonschema.Schema) bool {
	return s != nil && s.Format != nil && s.Format.Name == nameFormat
}

func respell(word string, known []string) string {
	i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, word) })
	if i >= 0 && !slices.Contains(known, word) {
		return known[i]
	}
	return word
}

// deref follows $ref, a bounded number of times since references may form a cycle.
func deref(s *jsonschema.Schema) *jsonschema.Schema {
	for i := 0; i < maxDepth && s != nil && s.Ref != nil && s.Properties == nil; i++ {
		s = s.Ref
	}
	return s
}

// child returns the schema of a map's value or a list's item, or nil.
func child(s *jsonschema.Schema, name string) *jsonschema.Schema {
	if s = deref(s); s == nil {
		return nil
	}
	for _, candidate := range []any{s.Properties[name], s.Items2020, s.Items, s.AdditionalProperties} {
		if inner, _ := candidate.(*jsonschema.Schema); inner != nil {
			return inner
		}
	}
	return nil
}

var typeNames = map[string]string{
	"object": "a map", "array": "a list", "string": "text", "integer": "a whole number", "number": "a number",
	"boolean": "true or false", "null": "empty",
}

func (c *checker) explain(e *jsonschema.ValidationError) {
	key, s := e.InstanceLocation, c.root
	for _, name := range key {
		s = child(s, name)
	}
	s = deref(s)
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			c.explain(cause)
		}
	case *kind.AdditionalProperties:
		var known []string
		if s != nil {
			known = slices.Sorted(maps.Keys(s.Properties))
		}
		for _, name := range k.Properties {
			c.add(sub(key, name), "unknown key%s", choices(name, known))
		}
	case *kind.Required:
		for _, name := range k.Missing {
			c.add(sub(key, name), "is missing")
		}
	case *kind.Type:
		var want []string
		for _, name := range k.Want {
			if name != "null" || len(k.Want) == 1 {
				want = append(want, typeNames[name])
			}
		}
		if s != nil && s.Format != nil && s.Format.Name == durationFormat {
			want = []string{"a duration such as 90s or 20m"}
		}
		got := typeNames[k.Got]
		if k.Got == "number" && slices.Equal(want, []string{"text"}) {
			got += ": put it in quotes"
		}
		c.add(key, "must be %s, not %s", strings.Join(want, " or "), got)
	case *kind.Enum:
		got := fmt.Sprint(k.Got)
		c.add(key, "%q is not one of %s%s", got, strings.Join(words(k.Want), ", "), Suggest(got, words(k.Want)))
	case *kind.Const:
		want, _ := json.Marshal(k.Want)
		c.add(key, "must be %s in this version of empanel", want)
	case *kind.Minimum:
		c.add(key, "must be at least %s, not %s", number(k.Want), number(k.Got))
	case *kind.Maximum:
		c.add(key, "must be at most %s, not %s", number(k.Want), number(k.Got))
	case *kind.MinItems:
		c.add(key, "must list at least %d", k.Want)
	case *kind.MinLength:
		c.add(key, "is empty or too short")
	case *kind.UniqueItems:
		c.add(key, "lists the same item twice")
	case *kind.Format:
		c.add(key, "%v", k.Err)
	case *kind.Pattern: // The library's message would repeat the value, which may be a secret.
		c.add(key, "must match %s", k.Want)
	default:
		c.add(key, "%s", k.LocalizedString(message.NewPrinter(language.English)))
	}
}

func words(values []any) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return texts
}

func number(r *big.Rat) string {
	f, _ := r.Float64()
	return strconv.FormatFloat(f, 'f', -1, 64)
}
