package glob

import (
	"slices"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for glob, want := range map[string]string{
		"*.go": "a.go src/a.go src/x/b.go lib/src/c.go", "./*.go": "a.go", "/a.go": "a.go", "src/*.go": "src/a.go",
		"src": "src/a.go src/x/b.go lib/src/c.go bin/src", "src/": "src/a.go src/x/b.go lib/src/c.go",
		"./src/": "src/a.go src/x/b.go",
		"src/**": "src/a.go src/x/b.go", "**/{b,c}.go": "src/x/b.go lib/src/c.go", "sr": "", "": "", "[": "",
	} {
		paths := strings.Fields("a.go src/a.go src/x/b.go lib/src/c.go bin/src")
		got := slices.DeleteFunc(paths, func(path string) bool { return !Match([]string{glob}, path) })
		if strings.Join(got, " ") != want {
			t.Errorf("%q matches %q, want %q", glob, got, want)
		}
	}
}
