package mine

import (
	"path"
	"slices"
	"strings"
)

// role is what a file is for. A defect is sooner placed in a higher one.
type role int

const (
	// prose is docs, and also lock files, which no one writes.
	prose role = iota
	test
	// support is what is in no known language: build files, config and data.
	support
	source
)

func roleOf(file string) role {
	name := path.Base(file)
	stem := strings.TrimSuffix(name, path.Ext(name))
	under := func(folders ...string) bool {
		return slices.ContainsFunc(strings.Split(strings.ToLower(path.Dir(file)), "/"),
			func(folder string) bool { return slices.Contains(folders, folder) })
	}
	endsIn := func(text string, ends ...string) bool {
		return slices.ContainsFunc(ends, func(end string) bool { return strings.HasSuffix(text, end) })
	}
	switch {
	case under("test", "tests", "__tests__", "spec", "testdata", "test-data", "fixtures", "e2e"),
		endsIn(stem, "_test", "_tests", ".test", "_spec", ".spec", "Test", "Tests"),
		strings.HasPrefix(stem, "test_"), stem == "test", stem == "tests", stem == "conftest":
		return test
	case under("doc", "docs", "documentation"), name == strings.ToUpper(stem),
		endsIn(name, ".lock", "-lock.json", "-lock.yaml", "go.sum"),
		endsIn(name, ".md", ".mdx", ".rst", ".adoc", ".txt") && name != "CMakeLists.txt":
		return prose
	case language(file) == "", under("vendor", "third_party", "node_modules"):
		return support
	}
	return source
}

// language returns "" for a file that is not known to be code.
func language(file string) string {
	const table = "C c h|C++ cc cpp cxx hh hpp|C# cs|Clojure clj|Dart dart|Elixir ex exs|Erlang erl|Go go|" +
		"Haskell hs|Java java|JavaScript js jsx mjs cjs|Julia jl|Kotlin kt kts|Lua lua|Objective-C m mm|OCaml ml|" +
		"Perl pl pm|PHP php|Python py pyi|R r|Ruby rb|Rust rs|Scala scala|Shell sh bash fish|SQL sql|" +
		"Svelte svelte|Swift swift|Terraform tf|TypeScript ts tsx|Vue vue|Zig zig"
	extension := strings.TrimPrefix(strings.ToLower(path.Ext(file)), ".")
	for row := range strings.SplitSeq(table, "|") {
		if fields := strings.Fields(row); slices.Contains(fields[1:], extension) {
			return fields[0]
		}
	}
	return ""
}

// mainLanguage returns the language that most of the source files are in, or "" if there is none.
func mainLanguage(paths []string) (best string) {
	counts := map[string]int{}
	for _, file := range paths {
		if name := language(file); roleOf(file) == source {
			if counts[name]++; counts[name] > counts[best] {
				best = name
			}
		}
	}
	return best
}
