package related

import (
	"path"
	"slices"
	"strings"
)

// language is a family of languages whose files can use each other's names.
type language int

const (
	unknown language = iota
	golang
	clang
	rust
	python
	script // JavaScript and TypeScript
	java   // and Kotlin and C#
	ruby
	php
	shell
)

func languageOf(name string) language {
	switch strings.ToLower(path.Ext(name)) {
	case ".go":
		return golang
	case ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx":
		return clang
	case ".rs":
		return rust
	case ".py", ".pyi":
		return python
	case ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts":
		return script
	case ".java", ".kt", ".kts", ".cs":
		return java
	case ".rb", ".rake":
		return ruby
	case ".php":
		return php
	case ".sh", ".bash":
		return shell
	}
	return unknown
}

// among reports whether word is in a list that has a space before and after each word.
func among(word, list string) bool { return word != "" && strings.Contains(list, " "+word+" ") }

func isTest(name string) bool {
	dir, base := path.Split(name)
	stem := strings.TrimSuffix(base, path.Ext(base))
	ends := func(suffix string) bool { return strings.HasSuffix(stem, suffix) }
	forTests := func(folder string) bool {
		return among(folder, " test tests __tests__ spec testdata testing benches fixtures ")
	}
	return strings.HasPrefix(stem, "test_") || among(stem, " test tests conftest ") ||
		slices.ContainsFunc([]string{"_test", "_spec", ".test", ".spec", "Test", "Tests"}, ends) ||
		slices.ContainsFunc(strings.Split(dir, "/"), forTests)
}

// wordBytes has a bit for each byte that can be in a name: digits, letters, the underscore and all past ASCII.
var wordBytes = [4]uint64{0x03ff_0000_0000_0000, 0x07ff_fffe_87ff_fffe, 1<<64 - 1, 1<<64 - 1}

func isWord(b byte) bool { return wordBytes[b>>6]>>(b&63)&1 != 0 }

// wordAt returns the name or number that starts at i, if any.
func wordAt(text string, i int) string {
	end := i
	for end < len(text) && isWord(text[end]) {
		end++
	}
	return text[i:end]
}

func lastWord(text string) string {
	start := len(text)
	for start > 0 && isWord(text[start-1]) {
		start--
	}
	return text[start:]
}

// words calls visit with each name in the text and its offset.
func words(text string, visit func(at int, word string)) {
	for i := 0; i < len(text); i++ {
		if isWord(text[i]) {
			word := wordAt(text, i)
			if text[i] > '9' {
				visit(i, word)
			}
			i += len(word)
		}
	}
}

// blank puts spaces in the place of comments and strings, so that all that is left is code.
func (l language) blank(text string) string {
	code := []byte(text)
	for i := 0; i < len(text); i++ {
		if c := text[i]; c != '/' && c != '#' && c != '"' && c != '\'' && c != '`' && c != '\\' {
			continue
		}
		end := i + l.prose(text, i)
		for n := i; n < end; n++ {
			if code[n] != '\n' {
				code[n] = ' '
			}
		}
		i = max(i, end-1)
	}
	return string(code)
}

// prose returns the length of the comment or string that starts at i, or 0.
func (l language) prose(text string, i int) int {
	rest, hashes := text[i:], l == python || l == ruby || l == shell
	starts := func(prefix string) bool { return strings.HasPrefix(rest, prefix) }
	through := func(skip int, end string) int {
		if n := strings.Index(rest[skip:], end); n >= 0 {
			return skip + n + len(end)
		}
		return len(rest)
	}
	switch c := rest[0]; {
	case c == '#' && (hashes || l == php) && (l != shell || i == 0 || text[i-1] <= ' '), !hashes && starts("//"):
		return through(1, "\n")
	case !hashes && starts("/*"):
		return through(2, "*/")
	case c == '\\' && len(rest) > 1 && rest[1] > ' ' && !isWord(rest[1]): // as in a regular expression
		return 2
	case (l == python || l == java) && (starts(`"""`) || starts("'''")):
		return through(3, rest[:3])
	case l == rust && starts(`#"`):
		return through(2, `"#`)
	case c == '`' && l == golang:
		return through(1, "`")
	case c == '\'' && l == rust && !starts(`'\`) && strings.IndexByte(rest[1:min(len(rest), 3)], c) < 0: // a lifetime
	case c == '"' && l == shell: // Its strings hold its variables and calls.
	case c == '"', c == '\'', c == '`' && l == script:
		// Where a string cannot span lines, a stray quote spoils only its own.
		for n := 1; n < len(rest); n++ {
			if rest[n] == '\\' {
				n++
			} else if rest[n] == c || rest[n] == '\n' && c != '`' && l != rust {
				return n + 1
			}
		}
	}
	return 0
}
