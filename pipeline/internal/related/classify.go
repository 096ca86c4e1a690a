package related

import (
	"slices"
	"strings"
)

const (
	functionWords = " def fn fun func function macro_rules "
	classWords    = " class struct union enum interface trait impl record object module "
	controlWords  = " if else elif for foreach while do switch case try catch except finally with return throw raise " +
		"await new assert end pass where unless begin rescue ensure match "
)

// lead returns the names that open a statement, without type arguments, and the rest of the line.
func lead(line string) (names []string, rest string) {
	angles := 0
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '<' && i+1 < len(line) && line[i+1] != ' ':
			angles++
		case angles > 0:
			if c == '>' {
				angles--
			}
		case isWord(c):
			word := wordAt(line, i)
			names, i = append(names, word), i+len(word)-1
		case strings.HasPrefix(line[i:], "::"), strings.HasPrefix(line[i:], "[]"):
			i++
		case c == '(' && len(names) == 1 && names[0] == "pub":
			i += max(0, strings.IndexByte(line[i:], ')'))
		case strings.IndexByte("(={:;,[<", c) >= 0:
			return names, line[i:]
		}
	}
	return names, ""
}

// classify gives the statement a kind and a name, if it defines something.
func (s *source) classify(d *definition) {
	line := s.trimmed(d.head)
	names, rest := lead(line)
	if len(names) == 0 || line[0] == '@' || among(names[0], controlWords) && (len(names) > 1 || s.language != script) {
		return
	}
	first, last := names[0], names[len(names)-1]
	keyword := func(list string) int {
		return slices.IndexFunc(names, func(name string) bool { return among(name, list) })
	}
	called := strings.HasPrefix(rest, "(")
	switch fn, typ := keyword(functionWords), keyword(classWords); {
	case line[0] == '#':
		if first == "define" && len(names) > 1 {
			d.kind, d.name, d.member, d.owner = value, names[1], false, ""
		}
	case d.parent == nil && (among(first, " import from use using package ") || strings.Contains(line, "require(")),
		s.language == rust && keyword(" use ") >= 0:
		d.kind = imported
	case s.language == golang:
		classifyGo(d, line, names)
	case fn >= 0 && fn < len(names)-1 && s.language != clang:
		if d.kind, d.name = function, last; !called {
			d.name = names[fn+1]
		}
	case among(first, " namespace extern ") && !called && d.end > d.head, s.language == rust && keyword(" mod ") >= 0:
		d.kind = group
	case typ >= 0 && !d.local && s.opensClass(d, names[typ:], rest):
	case d.local:
		s.classifyLocal(d, names, rest)
	case called:
		s.classifyCall(d, names, rest)
	case rest == "" && !d.member, s.language == python && (len(names) > 1 || rest == ""):
	default:
		if d.kind, d.name = value, last; isClosure(rest) {
			d.kind = function
		}
		if d.parent != nil && d.parent.kind == value { // a property of an object
			d.member, d.owner, d.local = true, d.parent.name, d.kind == value
		}
		if d.member && s.language == clang && strings.Contains(s.code[d.parent.head], "enum") {
			d.member = false
		}
	}
}

func isClosure(rest string) bool {
	return strings.HasSuffix(rest, "=> {") || strings.HasSuffix(rest, "=> (") || strings.Contains(rest, " function")
}

func classifyGo(d *definition, line string, names []string) {
	switch first := names[0]; {
	case d.parent != nil:
		d.kind, d.name = value, first
	case strings.HasPrefix(line, "func ("):
		receiver, rest, _ := strings.Cut(line, ")")
		receiver, _, _ = strings.Cut(receiver, "[")
		d.kind, d.name, d.owner, d.member = function, wordAt(strings.TrimSpace(rest), 0), lastWord(receiver), true
	case len(names) == 1:
		d.kind = group
	case first == "func":
		d.kind, d.name = function, names[1]
	case first == "type":
		d.kind, d.name = class, names[1]
	default:
		d.kind, d.name = value, names[1]
	}
}

// opensClass tells "struct list {" from "struct list *next;". The names start at the keyword.
func (s *source) opensClass(d *definition, names []string, rest string) bool {
	switch {
	case s.language == clang && (d.end == d.head && !strings.HasPrefix(rest, "{") || strings.ContainsAny(rest, "(=")):
		return false
	case len(names) > 1 && (names[0] == "impl" || names[1] == "class" || s.language == clang):
		d.name = names[len(names)-1]
	case len(names) > 1:
		d.name = names[1]
	case s.language != clang:
		return false
	}
	if d.kind = class; s.language == clang && strings.HasPrefix(s.trimmed(d.head), "typedef") {
		alias := lastWord(strings.TrimSuffix(s.code[d.end], ";"))
		if d.name == "" {
			d.name = alias
		} else if alias != d.name {
			s.byName[alias] = append(s.byName[alias], d)
		}
	}
	return true
}

// classifyLocal keeps only closures, and the fields that a Python constructor sets.
func (s *source) classifyLocal(d *definition, names []string, rest string) {
	sets := len(names) == 2 && rest != "" && (rest[0] == '=' || rest[0] == ':')
	if sets && names[0] == "self" && d.parent.name == "__init__" {
		d.kind, d.name, d.owner, d.member, d.local = value, names[1], d.parent.owner, true, false
	} else if sets && isClosure(rest) {
		d.kind, d.name = function, names[1]
	}
}

// classifyCall looks at a name with a bracket after it, in the languages whose functions need no keyword.
func (s *source) classifyCall(d *definition, names []string, rest string) {
	typed, last := s.language == clang || s.language == java, names[len(names)-1]
	body := strings.Contains(rest, "{") || strings.HasPrefix(s.trimmed(d.end), "}")
	switch {
	case s.language == clang && strings.HasPrefix(rest, "(*"):
		d.kind, d.name = value, wordAt(rest, 2)
	case body && (typed || s.language == shell || s.language == script && d.parent != nil && d.parent.name != ""):
		if d.kind, d.name = function, last; len(names) > 1 && strings.Contains(s.code[d.head], "::"+last) {
			d.owner, d.member = names[len(names)-2], true
		} else if s.language == script {
			d.owner, d.member = d.parent.name, true
		}
	case typed && len(names) > 1:
		d.kind, d.name = prototype, last
	case d.member && s.language != python && s.language != ruby:
		d.kind, d.name = value, last
	}
}
