package related

import (
	"path"
	"slices"
	"strings"
)

// use is a name on a line of code.
type use struct {
	in   *source
	line int
	name string
	// selected is set after a dot or the like, and qualifier is the name before that.
	selected  bool
	qualifier string
}

func (s *source) useAt(line, at int, name string) use {
	u, before := use{in: s, line: line, name: name}, s.code[line][:at]
	for _, dot := range []string{".", "->", "::"} {
		if left, ok := strings.CutSuffix(before, dot); ok && !strings.HasSuffix(left, ".") {
			u.selected, u.qualifier = true, lastWord(left)
		}
	}
	// A key in a literal names a field.
	after := s.code[line][at+len(name):]
	if s.language == golang && strings.HasPrefix(after, ": ") {
		u.selected = true
	}
	return u
}

func (s *source) usesOn(line int) (uses []use) {
	words(s.code[line], func(at int, name string) { uses = append(uses, s.useAt(line, at, name)) })
	return uses
}

func (s *source) usesOf(name string) (uses []use) {
	for n, line := range s.parse().code {
		if at := indexWord(line, name); at >= 0 {
			uses = append(uses, s.useAt(n, at, name))
		}
	}
	return uses
}

func indexWord(text, word string) int {
	for from := 0; ; {
		n := strings.Index(text[from:], word)
		if n < 0 {
			return -1
		}
		at := from + n
		if from = at + len(word); (at == 0 || !isWord(text[at-1])) && (from == len(text) || !isWord(text[from])) {
			return at
		}
	}
}

// distinctive reports whether a name is made of several words, and so is unlikely to be someone else's too.
func distinctive(name string) bool {
	return len(name) >= 7 && strings.ContainsAny(name[1:len(name)-1], "_ABCDEFGHIJKLMNOPQRSTUVWXYZ")
}

// How well a definition fits a use. There are no types to go by, so nearness stands in for them.
const (
	noFit = iota
	fitsByName
	fitsImport
	fitsFolder
	fitsFile
	fitsOwner
)

func fit(u use, d *definition) int {
	from, to := u.in, d.in
	near := fitsByName
	if from.path == to.path {
		near = fitsFile
	} else if from.dir == to.dir {
		near = fitsFolder
	}
	switch {
	case to.test && !from.test, d.local && (near != fitsFile || u.selected):
		return noFit
	case from.language == golang:
		return fitInGo(u, d, near)
	case near != fitsFile && from.language == clang && !strings.Contains(path.Ext(to.path), "h") &&
		(d.kind != function || slices.ContainsFunc(to.code[d.start:d.head+1], isStatic)):
		return noFit
	case u.selected && u.qualifier != "" && (u.qualifier == d.owner || !d.member && u.qualifier == module(to.path)):
		return fitsOwner
	case u.selected && !d.member:
		return when(distinctive(u.name) && from.imports[u.qualifier] != "", fitsByName)
	case u.selected:
		return fitOfMember(u, d, near)
	case d.member: // Some languages need no "this".
		implicit := from.language == java || from.language == ruby || from.language == clang && d.kind == function
		return when(implicit && (near == fitsFile || distinctive(u.name)), near)
	case near == fitsFile:
		return near
	case from.language == python, from.language == script, from.language == rust && !distinctive(u.name):
		return when(from.imports[u.name] != "", near)
	}
	return when(d.kind != value || distinctive(u.name) || u.name[0] <= 'Z', near)
}

func isStatic(line string) bool { return strings.HasPrefix(line, "static") }

func fitInGo(u use, d *definition, near int) int {
	if pkg := u.in.imports[u.qualifier]; pkg != "" {
		// The standard library's paths have no dot, and the path of a module's root does not say so.
		inside := strings.HasSuffix(pkg, "/"+d.in.dir) || d.in.dir == "." && strings.Contains(pkg, ".")
		return when(inside && !d.member, fitsImport)
	}
	switch {
	case u.selected != d.member, near < fitsFolder && u.name[0] > 'Z':
		return noFit
	case d.member:
		return fitOfMember(u, d, near)
	}
	return when(near >= fitsFolder, near)
}

func fitOfMember(u use, d *definition, near int) int {
	if within := u.in.enclosing(u.line); within != nil && within.owner != "" {
		self := among(u.qualifier, " self this cls Self ") ||
			strings.HasPrefix(u.in.code[within.head], "func ("+u.qualifier+" ")
		if self && within.owner == d.owner && near >= fitsFolder {
			return fitsOwner
		}
		// A plain name on oneself is another type's only by inheritance, which would name that type.
		if self && !distinctive(u.name) && indexWord(u.in.text, d.owner) < 0 {
			return noFit
		}
	}
	if near == fitsFile || d.owner != "" && indexWord(u.in.text, d.owner) >= 0 {
		return max(near, fitsImport)
	}
	return when(distinctive(u.name), min(near, fitsImport))
}

func when(holds bool, fit int) int {
	if holds {
		return fit
	}
	return noFit
}

// module is the name by which other files know this one.
func module(name string) string {
	stem := strings.TrimSuffix(path.Base(name), path.Ext(name))
	if among(stem, " __init__ mod index ") {
		return path.Base(path.Dir(name))
	}
	return stem
}

const (
	// maxHolders is the number of files past which a name is looked for only in the nearest folder.
	maxHolders = 60
	// maxMeanings is the number of equally good definitions past which none is shown.
	maxMeanings = 3
)

// holders returns the files in which to look for a name that is used or defined in a folder.
func (c *Code) holders(name string, from *source) []*source {
	common, files := c.common(name), c.files[name]
	if common && from.dir != "." { // They are sorted, and "0" comes next after a slash.
		byPath := func(s *source, path string) int { return strings.Compare(s.path, path) }
		first, _ := slices.BinarySearchFunc(files, from.dir+"/", byPath)
		end, _ := slices.BinarySearchFunc(files, from.dir+"0", byPath)
		files = files[first:end]
	}
	return slices.DeleteFunc(slices.Clone(files), func(s *source) bool {
		return s.language != from.language || common && s.dir != from.dir
	})
}

func (c *Code) common(name string) bool { return len(c.files[name]) > maxHolders && !distinctive(name) }

type lookup struct {
	name, dir string
	language  language
}

func (c *Code) definitionsOf(name string, from *source) []*definition {
	key := lookup{name: name, language: from.language}
	if c.common(name) {
		key.dir = from.dir
	}
	defs, known := c.definitions[key]
	if !known {
		for _, s := range c.holders(name, from) {
			defs = append(defs, s.parse().byName[name]...)
		}
		c.definitions[key] = defs
	}
	return defs
}

// shadowed reports whether the name is a parameter or a variable of the function that uses it.
func (u use) shadowed(within *definition) bool {
	if u.selected || within == nil || within.kind != function || within.name == u.name {
		return false
	}
	for n := within.head; n <= min(u.line, within.head+longFunction); n++ {
		line := u.in.code[n]
		if at := indexWord(line, u.name); at >= 0 {
			before, after := strings.TrimSpace(line[:at]), line[at+len(u.name):]
			listed := n == within.head && strings.ContainsAny(lastByte(before), "(,")
			return listed && u.name[0] > 'Z' && u.in.language != clang ||
				strings.HasPrefix(after, " :=") || among(lastWord(before), " let const var ")
		}
	}
	return false
}

// resolve returns the definitions that the use most likely means, and how well they fit.
func (c *Code) resolve(u use) (best []*definition, bestFit int) {
	defs := c.definitionsOf(u.name, u.in)
	if len(defs) == 0 || len(defs) > maxHolders {
		return nil, noFit
	}
	within := u.in.enclosing(u.line)
	shadowed := u.shadowed(within)
	for _, d := range defs {
		// A method that calls its own name on something else is a wrapper.
		if d == within && u.selected || shadowed && !d.local {
			continue
		}
		if n := fit(u, d); n > bestFit {
			best, bestFit = []*definition{d}, n
		} else if n == bestFit && n != noFit {
			best = append(best, d)
		}
	}
	// What only declares a function, or only adds methods to a type, says less than the thing itself.
	if slices.ContainsFunc(best, func(d *definition) bool { return !d.secondary() }) {
		best = slices.DeleteFunc(best, (*definition).secondary)
	} else if len(best) > 0 {
		for _, d := range defs {
			if !d.secondary() && fit(u, d) != noFit {
				best = append(best, d)
			}
		}
	}
	return best, bestFit
}

func (d *definition) secondary() bool {
	return d.kind == prototype || d.kind == class && strings.HasPrefix(d.in.trimmed(d.head), "impl")
}
