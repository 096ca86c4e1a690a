package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFile  = 1 << 20
	maxDepth = 32
)

var extensions = []string{".yaml", ".yml", ".json", ".toml"}

var errNotText = errors.New("the file is not Unicode text: save it as UTF-8")

// decode gives a file's text with plain line ends.
func decode(data []byte) (string, error) {
	if len(data) > maxFile {
		return "", errors.New("the file is larger than 1 MiB")
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return "", errNotText
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}

// parse reads a config file into JSON's types, whatever its format.
func parse(name, text string) (map[string]any, error) {
	var err error
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json":
	case ".yaml", ".yml":
		text, err = fromYAML(text)
	case ".toml":
		text, err = fromTOML(text)
	default:
		err = errors.New("the name must end in .yaml, .yml, .json or .toml")
	}
	if err != nil || strings.TrimSpace(text) == "" {
		return map[string]any{}, err
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), err)
		}
		return nil, err
	}
	if err := wellFormed(json.NewDecoder(strings.NewReader(text)), nil); err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case nil:
		return map[string]any{}, nil
	case map[string]any:
		return value, nil
	}
	return nil, errors.New("the file must hold keys with values, such as `model: PROVIDER/ID`")
}

// wellFormed refuses deep nesting, and the repeated keys of which encoding/json would keep the last.
func wellFormed(decoder *json.Decoder, key []string) error {
	if len(key) > maxDepth {
		return fmt.Errorf("values are nested more than %d deep", maxDepth)
	}
	open, err := decoder.Token()
	if _, nested := open.(json.Delim); !nested {
		return err
	}
	seen := map[string]bool{}
	for decoder.More() {
		var name any = len(seen)
		if open == json.Delim('{') {
			if name, err = decoder.Token(); err != nil {
				return err
			}
		}
		inner := sub(key, fmt.Sprint(name))
		if seen[inner[len(key)]] {
			return fmt.Errorf("%s: is set twice: keep one", dotted(inner))
		}
		seen[inner[len(key)]] = true
		if err := wellFormed(decoder, inner); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}

func fromYAML(text string) (string, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var value any
	for {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return toJSON(value)
		}
		var next any
		if err == nil {
			err = plain(&node)
		}
		if err == nil {
			err = node.Decode(&next)
		}
		if many := new(yaml.TypeError); errors.As(err, &many) {
			return "", errors.New(strings.Join(many.Errors[:min(len(many.Errors), 5)], "; "))
		}
		switch {
		case err != nil:
			return "", errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		case next != nil && value != nil:
			return "", fmt.Errorf("line %d: a second YAML document: remove the --- line", node.Line)
		case next != nil:
			value = next
		}
	}
}

// plain keeps keys and dates as they were written, and refuses tags, which would be dropped unseen.
func plain(node *yaml.Node) error {
	if strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!") {
		return fmt.Errorf("line %d: %s is a YAML tag: put text that starts with ! in quotes", node.Line, node.Tag)
	}
	// The library looks for repeated keys in quadratic time.
	if node.Kind == yaml.MappingNode && len(node.Content) > 2*1000 {
		return fmt.Errorf("line %d: a map has more than 1000 keys", node.Line)
	}
	for i, inner := range node.Content {
		if err := plain(inner); err != nil {
			return err
		}
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if inner.Kind == yaml.ScalarNode && (isKey && inner.Tag != "!!merge" || inner.Tag == "!!timestamp") {
			inner.Tag = "!!str"
		}
	}
	return nil
}

func fromTOML(text string) (string, error) {
	var value map[string]any
	if err := toml.Unmarshal([]byte(text), &value); err != nil {
		if located := new(toml.DecodeError); errors.As(err, &located) {
			line, _ := located.Position()
			err = fmt.Errorf("line %d: %s", line, strings.TrimPrefix(err.Error(), "toml: "))
		}
		return "", err
	}
	return toJSON(value)
}

func toJSON(value any) (string, error) {
	// YAML's aliases can repeat a long text without end.
	if weigh(value, 0) > 8*maxFile {
		return "", errors.New("the file's values are nested too deep, or too large with their aliases filled in")
	}
	data, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("a key is not text, or a number is not finite: %w", err)
	}
	return string(data), nil
}

func weigh(value any, depth int) int {
	if depth > maxDepth {
		return 8*maxFile + 1
	}
	size := 1
	switch value := value.(type) {
	case string:
		size += len(value)
	case []any:
		for _, item := range value {
			size += weigh(item, depth+1)
		}
	case map[string]any:
		for name, item := range value {
			size += len(name) + weigh(item, depth+1)
		}
	}
	return size
}
