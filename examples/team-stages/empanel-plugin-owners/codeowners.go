package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// rules are the lines of a CODEOWNERS file as GitHub reads it: a pattern, and then its owners.
type rules [][]string

func readRules(dir string) (all rules, _ error) {
	for _, name := range []string{".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
			line, _, _ = strings.Cut(line, "#")
			// A space in a pattern is escaped.
			if words := strings.Fields(strings.ReplaceAll(line, `\ `, "\x00")); len(words) > 0 {
				words[0] = strings.ReplaceAll(words[0], "\x00", " ")
				all = append(all, words)
			}
		}
		return all, err
	}
	return nil, errors.New("there is no CODEOWNERS in .github, the root or docs; add one, or remove this stage")
}

// owners are those of the last line that matches.
func (r rules) owners(path string) []string {
	for _, rule := range slices.Backward(r) {
		if matches(rule[0], path) {
			return rule[1:]
		}
	}
	return nil
}

var literal = strings.NewReplacer("[", `\[`, "{", `\{`)

func matches(pattern, path string) bool {
	glob, folderOnly := strings.CutSuffix(literal.Replace(pattern), "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	glob = strings.TrimPrefix(glob, "/")
	// Unlike in .gitignore, docs/* leaves out the folders in docs.
	return !folderOnly && doublestar.MatchUnvalidated(glob, path) ||
		!strings.HasSuffix(glob, "/*") && doublestar.MatchUnvalidated(glob+"/**/*", path)
}
