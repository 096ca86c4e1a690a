package related

import (
	"path"
	"strings"
)

// source is a file. Its lines are numbered from 1, and exist once it has been parsed.
type source struct {
	path, dir, text string
	language        language
	test            bool

	lines []string
	// code is the lines without comments and strings.
	code   []string
	defs   []*definition
	byName map[string][]*definition
	// imports gives each word of an import statement; for Go, each package's name and its path.
	imports map[string]string
}

func newSource(name, text string) *source {
	text = strings.TrimPrefix(text, "\uFEFF")
	return &source{path: name, dir: path.Dir(name), text: text, language: languageOf(name), test: isTest(name)}
}

type kind int

const (
	statement kind = iota
	imported
	function
	prototype
	value
	// A class is any type with members. A group, such as a namespace, holds names without owning them.
	class
	group
)

// definition covers the lines from its comment at start, through its name at head, to end.
type definition struct {
	in               *source
	kind             kind
	name, owner      string
	start, head, end int
	parent           *definition
	// member is set for a field or method, and local for what is defined within a function.
	member, local bool
}

func (d *definition) String() string {
	if d.owner != "" && d.owner != d.name {
		return d.owner + "." + d.name
	}
	return d.name
}

// maxDepth bounds the work on a file that is nested without end.
const maxDepth = 8

// parse finds the definitions by indentation. That misreads unformatted code, but unlike counting
// brackets it recovers at once from a macro or a string that it does not understand.
func (s *source) parse() *source {
	if s.lines == nil {
		split := func(text string) []string { return strings.Split("\n"+strings.TrimSuffix(text, "\n"), "\n") }
		s.lines, s.code = split(s.text), split(s.language.blank(s.text))
		for n, line := range s.code {
			s.code[n] = strings.TrimRight(line, " \t\r")
		}
		s.byName, s.imports = map[string][]*definition{}, map[string]string{}
		s.outline(1, len(s.code)-1, nil, 0)
	}
	return s
}

func indent(line string) (n int) {
	for n < len(line) && (line[n] == ' ' || line[n] == '\t') {
		n++
	}
	return n
}

func (s *source) trimmed(n int) string { return s.code[n][indent(s.code[n]):] }

// aside reports whether the line's indentation means nothing, as with a directive or a label.
func (s *source) aside(line string) bool {
	return line == "" || line[0] == '#' ||
		s.language != python && line[len(line)-1] == ':' && len(wordAt(line, 0)) == len(line)-1
}

// extent returns the last line of the statement that starts at head.
func (s *source) extent(head, limit int) int {
	end, depth := head, indent(s.lines[head])
	if s.trimmed(head)[0] == '#' {
		for end < limit && strings.HasSuffix(s.code[end], `\`) {
			end++
		}
		return end
	}
	for n := head + 1; n <= limit; n++ {
		line := s.trimmed(n)
		if s.aside(line) {
			continue
		}
		// A line that starts with the end of a long string has the string's indentation.
		own := indent(s.lines[n])
		afterString := own != indent(s.code[n]) && strings.ContainsAny(line[:1], "),.;+")
		if own <= depth && !afterString {
			goesOn := strings.ContainsAny(line[:1], "{})]>") || among(wordAt(line, 0), " end where rescue ensure ")
			if own < depth || !goesOn {
				break
			}
		}
		end = n
	}
	return end
}

func (s *source) outline(from, to int, parent *definition, depth int) {
	for n := from; n <= to && depth < maxDepth; n++ {
		line := s.trimmed(n)
		if line == "" || s.aside(line) && !strings.Contains(line, "define ") {
			continue
		}
		d := &definition{in: s, start: n, head: n, end: s.extent(n, to), parent: parent}
		if parent != nil {
			d.local = parent.local || parent.kind == function
			if d.member = parent.kind == class; d.member {
				d.owner = parent.name
			}
		}
		s.classify(d)
		if d.kind == imported {
			s.noteImports(d)
		} else if d.name != "" || d.kind != statement || parent == nil && d.end > n {
			for d.start > from && d.head-d.start < 15 && s.introduces(d.start-1) {
				d.start--
			}
			s.defs, s.byName[d.name] = append(s.defs, d), append(s.byName[d.name], d)
		}
		switch nests := s.language == python || s.language == script || s.language == ruby || s.language == php; {
		case d.kind == class, d.kind == group, nests && (d.kind == function || d.kind == value):
			s.outline(n+1, d.end, d, depth+1)
		case nests && d.kind == statement:
			s.outline(n+1, d.end, &definition{parent: parent, local: d.local || s.language == script}, depth+1)
		}
		n = d.end
	}
}

// introduces reports whether the line belongs to a definition below it: a comment, a decorator or a return type.
func (s *source) introduces(n int) bool {
	line := s.trimmed(n)
	if line == "" {
		return strings.TrimSpace(s.lines[n]) != ""
	}
	return line[0] == '@' || strings.HasPrefix(line, "#[") ||
		s.language == clang && line == s.code[n] && !strings.ContainsAny(line, "#;,(){}:\\")
}

func (s *source) noteImports(d *definition) {
	for n := d.head; n <= d.end; n++ {
		if s.language != golang {
			words(s.code[n], func(_ int, word string) { s.imports[word] = word })
		} else if parts := strings.Split(s.lines[n], `"`); len(parts) > 2 {
			name := lastWord(s.code[n])
			if name == "" || name == "import" {
				name = path.Base(parts[1])
			}
			s.imports[name] = parts[1]
		}
	}
}

// around returns the definitions that cover the line, outermost first.
func (s *source) around(line int) (found []*definition) {
	for _, d := range s.defs {
		if d.start > line {
			break
		}
		if line <= d.end {
			found = append(found, d)
		}
	}
	return found
}

// longFunction is the length past which a function is known by the one within it, if there is one.
const longFunction = 150

// enclosing returns the function that holds the line or, outside any, the innermost block.
func (s *source) enclosing(line int) (found *definition) {
	for _, d := range s.around(line) {
		inFunction := found != nil && found.kind == function
		if inFunction && found.end-found.head < longFunction {
			break
		}
		if d.kind == function || !inFunction && (found == nil || d.end > d.head) {
			found = d
		}
	}
	return found
}
