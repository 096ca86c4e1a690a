// Package glob matches paths as the globs of a config do.
package glob

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Match reports whether one of the globs matches path or a folder above it. A glob with no slash
// matches a name at any depth. One that ends in a slash matches folders only. A leading "./" or "/"
// ties it to the root.
func Match(globs []string, path string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if glob == "." || glob == "./" || glob == "/" {
			return true
		}
		glob, folderOnly := strings.CutSuffix(glob, "/")
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return false
		}
		glob = Anchor(glob)
		return !folderOnly && doublestar.MatchUnvalidated(glob, path) || doublestar.MatchUnvalidated(glob+"/**/*", path)
	})
}

// Anchor makes a glob relative to the root.
func Anchor(glob string) string {
	if !strings.Contains(glob, "/") {
		return "**/" + glob
	}
	return strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
}

// IsPattern reports whether a guideline's name is a glob: a valid one that has a wildcard or ends in a slash.
func IsPattern(name string) bool {
	return (strings.ContainsAny(name, "*?[{") || strings.HasSuffix(name, "/")) && doublestar.ValidatePattern(name)
}

// Quote returns the glob that matches only path.
func Quote(path string) string { return quoter.Replace(path) }

var quoter = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

// Guideline reports whether one of the names or globs under guidelines, taken from the root or from any folder, means
// the file. Letter case does not count.
func Guideline(names []string, file string) bool {
	file = strings.ToLower(file)
	return slices.ContainsFunc(names, func(name string) bool {
		name = strings.ToLower(name)
		switch {
		case strings.HasSuffix("/"+file, "/"+path.Clean(name)):
			return true
		case !IsPattern(name):
			return false
		case Rooted(name):
			return Match([]string{name}, file)
		case !strings.Contains(name, "/"):
			return doublestar.MatchUnvalidated(name, path.Base(file))
		}
		return Match([]string{"**/" + name}, file)
	})
}

// Rooted reports whether a glob is tied to the root.
func Rooted(glob string) bool { return strings.HasPrefix(glob, "/") || strings.HasPrefix(glob, "./") }
