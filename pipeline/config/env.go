package config

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	infer "github.com/google/jsonschema-go/jsonschema"
)

const envPrefix = "EMPANEL_"

// variables returns the EMPANEL_ variables, without that prefix.
func variables(env []string) map[string]string {
	found := map[string]string{}
	for _, entry := range env {
		if rest, ok := strings.CutPrefix(entry, envPrefix); ok {
			name, value, _ := strings.Cut(rest, "=")
			found[name] = strings.TrimSpace(value)
		}
	}
	return found
}

// fromEnv gives a layer for each variable that names a single value of the schema under key.
func (l *loader) fromEnv(vars map[string]string, s *infer.Schema, key []string) []*layer {
	var layers []*layer
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		// EMPANEL_VERSION is what an install script would call the release that it wants.
		if name != "version" && name != "extends" {
			layers = append(layers, l.fromEnv(vars, s.Properties[name], sub(key, name))...)
		}
	}
	name := strings.ToUpper(strings.Join(key, "_"))
	if vars[name] == "" || s.Type == "object" || s.Type == "array" {
		return layers
	}
	var value any = vars[name]
	if s.Type != "string" {
		var parsed any
		if json.Unmarshal([]byte(strings.ToLower(vars[name])), &parsed) == nil && parsed != nil {
			value = parsed
		}
	}
	return []*layer{l.single(envPrefix+name, value, key...)}
}

func (l *loader) fromFlags() []*layer {
	var values map[string]any
	if err := recode(l.Flags, &values); err != nil {
		l.fail("flags", "%v", err)
	}
	var layers []*layer
	for _, name := range slices.Sorted(maps.Keys(values)) {
		layers = append(layers, l.single("--"+strings.ReplaceAll(name, "_", "-"), values[name], name))
	}
	return layers
}

func (l *loader) single(name string, value any, key ...string) *layer {
	y := &layer{name: name, data: nest(value, key...), single: true}
	l.check(y)
	return y
}

// recode fills to from the JSON form of from.
func recode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
