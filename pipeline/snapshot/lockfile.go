package snapshot

import (
	"encoding/json"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
)

// maxReviewedLock is the size up to which a gate reviews the first lock file of its name.
const maxReviewedLock = 32 << 10

// lockFiles gives, by its name in lower case, the test of each lock file's format. One with none is seldom large.
var lockFiles = func() map[string]func([]byte) bool {
	formats := map[string]func([]byte) bool{}
	add := func(names string, format func([]byte) bool) {
		for name := range strings.FieldsSeq(names) {
			formats[name] = format
		}
	}
	add(`package-lock.json npm-shrinkwrap.json deno.lock composer.lock pipfile.lock package.resolved
		packages.lock.json flake.lock module.bazel.lock renv.lock`, json.Valid)
	add(`cargo.lock poetry.lock uv.lock pdm.lock`, isTOML)
	// YAML takes in the JSON of bun.lock, with its trailing commas.
	add(`pnpm-lock.yaml pixi.lock conda-lock.yml pubspec.lock podfile.lock chart.lock bun.lock`, isYAML)
	add(`go.sum go.work.sum`, eachLine(`[\w./~-]+ v[\w.+/-]+ h1:[\w+/=]+`))
	add(`mix.lock`, eachLine(`%\{|\}|  "\w+": \{:(hex|git), [^()#;]*\},?`))
	add(`gradle.lockfile`, eachLine(`#.*|[\w.:+-]+=[\w,-]*`))
	add(`gemfile.lock`, eachLine(`[A-Z ]+| +(specs:|\w+: [\w:/@.+-]+|[\w. -]+( \([\w.,<>=~! -]+\))?!?( sha256=\w+)?)`))
	firstYarn := eachLine(`#.*|"?[@\w][^()]*:| +("[^"]*"|[\w.-]+)(:| "[^"]*"| [\w+/=.-]+)`)
	add(`yarn.lock`, func(data []byte) bool { return firstYarn(data) || isYAML(data) })
	add(`bun.lockb paket.lock .terraform.lock.hcl`, nil)
	return formats
}()

// isBulkyLock reports whether a file is too large to be worth a review, and is what its name says.
func isBulkyLock(file string, data []byte) bool {
	format := lockFiles[strings.ToLower(path.Base(file))]
	return len(data) > maxReviewedLock && format != nil && format(data)
}

func isTOML(data []byte) bool {
	var table map[string]any
	return toml.Unmarshal(data, &table) == nil
}

func isYAML(data []byte) bool {
	var document yaml.Node
	return yaml.Unmarshal(data, &document) == nil && len(document.Content) == 1 &&
		document.Content[0].Kind == yaml.MappingNode
}

func eachLine(pattern string) func([]byte) bool {
	wanted := lazy.Regexp(`^(` + pattern + `)?$`)
	return func(data []byte) bool {
		for line := range strings.Lines(string(data)) {
			if !wanted().MatchString(strings.TrimRight(line, "\r\n")) {
				return false
			}
		}
		return true
	}
}
