package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"

	"github.com/empanel-dev/empanel/pipeline/internal/pack"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// maxProblems is as many as anyone reads.
const maxProblems = 50

// problems collects all that is wrong, so that one round of edits mends it.
type problems []string

func (p *problems) add(where, format string, args ...any) {
	*p = append(*p, printable(pack.Mask(where+": "+fmt.Sprintf(format, args...))))
}

func (p *problems) err() error {
	lines := slices.Compact(slices.Sorted(slices.Values(*p)))
	switch n := len(lines); {
	case n == 0:
		return nil
	case n == 1:
		return errors.New(lines[0])
	case n > maxProblems:
		first := strings.Join(lines[:maxProblems], "\n  ")
		return fmt.Errorf("the config has %d problems; the first %d:\n  %s", n, maxProblems, first)
	default:
		return fmt.Errorf("the config has %d problems:\n  %s", n, strings.Join(lines, "\n  "))
	}
}

// printable makes a file's text safe for one line of a terminal.
func printable(text string) string {
	var b strings.Builder
	for _, r := range secret.Mask(text) {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Suggest returns ` (did you mean "x"?)` for the known word that is nearest to word, or "" if none is near.
func Suggest(word string, known []string) string {
	word = strings.ToLower(word)
	// Two edits mend swapped letters, but turn any short word into any other.
	limit := min(max(2, len(word)/3), len(word)/2, 5)
	best, least := "", limit+2
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		lower := strings.ToLower(candidate)
		distance := levenshtein.Distance(word, lower, nil)
		if distance > limit {
			if len(word) < 3 || !strings.HasPrefix(lower, word) {
				continue
			}
			distance = limit + 1
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %q?)", best)
}

// choices gives the near match, or else all that could be meant.
func choices(word string, known []string) string {
	if near := Suggest(word, known); near != "" || len(known) == 0 {
		return near
	}
	return " (known: " + strings.Join(known, ", ") + ")"
}

// Where returns "FILE: reviewers.sql.options" for the layer that set the key, or its nearest parent.
// An item of a list is named by its index, and a stage by its index in Stages or by its name.
func (c *Config) Where(key ...string) string {
	key = c.asWritten(key)
	if l, _ := c.setter(key); l != nil {
		first := l.writers(key)[0]
		return first.from.where(first.key[:len(key)]...)
	}
	return (&layer{name: "config"}).where(key...)
}

// setter returns the last of the layers that hold most of the key, and whether it holds all of it.
func (c *Config) setter(key []string) (best *layer, whole bool) {
	most := 0
	for _, l := range slices.Backward(c.layers) {
		depth, inList := 0, false
		for value := any(l.data); depth < len(key); depth++ {
			_, isList := value.([]any)
			inList = inList || isList
			if value = at(value, key[depth]); value == nil {
				break
			}
		}
		if depth > most {
			best, most = l, depth
		}
		if inList { // It replaced the lists of earlier layers.
			break
		}
	}
	return best, best != nil && most == len(key)
}

// at returns the value under the key, or nil.
func at(value any, key ...string) any {
	for _, name := range key {
		switch v := value.(type) {
		case map[string]any:
			value = v[name]
		case []any:
			i, err := strconv.Atoi(name)
			if err != nil || i < 0 || i >= len(v) {
				return nil
			}
			value = v[i]
		default:
			return nil
		}
	}
	return value
}

// mapAt returns the map under the key, or nil.
func mapAt(value any, key ...string) map[string]any {
	m, _ := at(value, key...).(map[string]any)
	return m
}

// textAt returns the text under the key, or "".
func textAt(value any, key ...string) string {
	text, _ := at(value, key...).(string)
	return text
}

func sub(key []string, more ...string) []string { return slices.Concat(key, more) }

// dotted writes a key as stages[2].kind.
func dotted(key []string) string {
	var b strings.Builder
	for _, name := range key {
		if _, err := strconv.Atoi(name); err == nil {
			b.WriteString("[" + name + "]")
		} else {
			b.WriteString("." + name)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// Source names the file, variable or flag that set the key, or is "" for a value that was filled in.
// For a list that was added up, it names each file that added to it.
func (c *Config) Source(key ...string) string {
	var sources []string
	if l, whole := c.setter(c.asWritten(key)); whole {
		for _, writer := range l.writers(key) {
			source, _, _ := strings.Cut(writer.from.where(), ": ")
			sources = append(sources, source)
		}
	}
	return strings.Join(slices.Compact(sources), ", ")
}

// asWritten turns the name or index of a resolved stage into its index in the file.
func (c *Config) asWritten(key []string) []string {
	if len(key) > 1 && key[0] == "stages" {
		for i, at := range c.stageAt {
			if i < len(c.Stages) && (key[1] == strconv.Itoa(i) || key[1] == c.Stages[i].Name) {
				return sub([]string{"stages", strconv.Itoa(at)}, key[2:]...)
			}
		}
	}
	return key
}
