// Package glob matches paths as the globs of a config do.
package glob

import (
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
