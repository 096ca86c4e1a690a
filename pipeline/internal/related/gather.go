package related

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/empanel-dev/empanel/sdk"
)

// An excerpt's rank starts at one of these. Fit and rarity move it by about ten.
const (
	rankFinding    = 200
	rankChanged    = 120
	rankDangling   = 85
	rankDefinition = 60
	rankUser       = 60
	rankFieldUser  = 38
	// These are taken off for a name that is only near the change, and for each further user.
	lessNearby, lessPerUser = 25, 5
	// testDivisor puts a changed test behind what the changed source uses.
	testDivisor = 3

	// nearby is how many lines round a change count as near it.
	nearby   = 8
	maxUsers = 8
)

// excerpt is code that may be shown.
type excerpt struct {
	in *source
	// of is the definition that it is cut from, or nil.
	of *definition
	// at holds the lines that matter. With none, the definition is read from its start.
	at []int
	// about says why it is shown, and name is what it is called if it is left out.
	about, name string
	// cause is the changed file whose part of the room it takes.
	cause string
	rank  int
	// whole marks a function to be shown in full if it can be, and use the user of a name.
	whole, use bool
}

type seen struct {
	of    *definition
	about string
}

// gatherer lists the excerpts for one call.
type gatherer struct {
	*Code
	excerpts []*excerpt
	seen     map[seen]*excerpt
	asked    map[*definition]bool
	cause    string
}

func (g *gatherer) add(e excerpt) {
	if e.in.test || isTest(g.cause) {
		e.rank /= testDivisor
	}
	key := seen{e.of, e.about}
	if earlier := g.seen[key]; earlier != nil && e.of != nil {
		earlier.at, earlier.rank = append(earlier.at, e.at...), max(earlier.rank, e.rank)
		return
	}
	e.cause, g.seen[key] = g.cause, &e
	g.excerpts = append(g.excerpts, &e)
}

// surround adds the function or block that holds the line.
func (g *gatherer) surround(s *source, line int, why string, rank int) {
	d := s.enclosing(line)
	if d == nil {
		return
	}
	name := cmp.Or(d.String(), "a block")
	if d.kind != function {
		rank -= rankChanged - rankDefinition
	}
	g.add(excerpt{in: s, of: d, at: []int{line}, about: name + why, name: name, rank: rank, whole: d.kind == function})
}

func (g *gatherer) finding(f sdk.Finding) {
	s := g.head[f.Path]
	if s == nil {
		return
	}
	line, side := f.Line, s.parse()
	if _, changed := g.changed[f.Path]; changed && f.Side == "old" {
		side = g.before(f.Path)
		for l := range g.changed[f.Path].Lines() {
			if l.Old > f.Line {
				break
			}
			line = cmp.Or(l.New, line)
		}
	}
	g.cause = f.Path
	g.surround(s, line, ", which holds a candidate", rankFinding)
	const more = (rankFinding - rankDefinition) / 2
	for n := max(1, f.Line-2); n <= max(f.Line, min(f.EndLine, f.Line+nearby))+2 && n < len(side.code); n++ {
		for _, u := range side.usesOn(n) {
			g.define(u, "used at a candidate", rankDefinition+more)
		}
	}
	if d := s.enclosing(line); d != nil && d.kind == function {
		g.users(d, "which holds a candidate", rankUser+more)
	}
}

// file adds what belongs to one file's diff, or to a piece of it.
func (g *gatherer) file(f sdk.File, lookups int) {
	head := g.head[f.Path]
	if head == nil && f.Change != "deleted" {
		return
	} else if head == nil {
		head = newSource(f.Path, "")
	}
	head.parse()
	g.cause = f.Path
	var uses, near []use
	var touched, gone []*definition
	// A line is false in edited if only its comment is.
	edited, last := map[int]bool{}, 0
	for line := range f.Lines() {
		switch last = cmp.Or(line.New, last); {
		case line.Old == 0 && line.New < len(head.code):
			uses, edited[line.New] = append(uses, head.usesOn(line.New)...), head.code[line.New] != ""
			if d := innermost(head, line.New); d != nil && edited[line.New] {
				touched = append(touched, d)
			}
		case line.New == 0 && line.Old < len(g.before(f.Path).code):
			base := g.before(f.Path)
			uses = append(uses, base.usesOn(line.Old)...)
			if d := innermost(base, line.Old); d != nil && len(head.byName[d.name]) == 0 {
				gone = append(gone, d)
			} else if now := innermost(head, last); d != nil && now != nil && now.name == d.name {
				if edited[last] = edited[last] || base.code[line.Old] != ""; edited[last] {
					touched = append(touched, now)
				}
			}
		}
	}
	next := 1
	for _, n := range slices.Sorted(maps.Keys(edited)) {
		d := head.enclosing(n)
		inFunction := d != nil && d.kind == function
		if edited[n] {
			g.surround(head, n, ", which is changed", rankChanged)
		} else if inFunction {
			g.surround(head, n, ", which is changed", rankDefinition)
		}
		if edited[n] && inFunction {
			for next = max(next, d.head, n-nearby); next <= min(d.end, n+nearby); next++ {
				near = append(near, head.usesOn(next)...)
			}
		}
	}
	for _, d := range first(slices.Compact(gone), lookups) {
		g.users(d, "which this change removes from "+quoted(f.Path), rankDangling)
	}
	for _, d := range first(slices.Compact(touched), lookups) {
		g.users(d, "which is changed", rankUser)
	}
	for _, u := range g.rarest(uses, lookups) {
		for _, d := range g.define(u, "used by the changed lines", rankDefinition) {
			// Whoever else reads or writes a field holds the change to their own assumptions.
			if d.kind == value && len(g.files[u.name]) <= maxUsers {
				g.users(d, "which the changed lines use too", rankFieldUser)
			}
		}
	}
	for _, u := range g.rarest(near, lookups/2) {
		g.define(u, "used near the change", rankDefinition-lessNearby)
	}
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

// innermost returns the definition that other code would name to reach the line.
func innermost(s *source, line int) (found *definition) {
	for _, d := range s.around(line) {
		if d.name != "" && !d.local {
			found = d
		}
	}
	if found != nil && found.kind == class && found.head != line {
		return nil
	}
	return found
}

// rarest returns the first use of each name, for the n names that the fewest files hold.
func (g *gatherer) rarest(uses []use, n int) []use {
	known := map[use]bool{}
	uses = slices.DeleteFunc(uses, func(u use) bool {
		key := use{name: u.name, selected: u.selected, qualifier: u.qualifier}
		again := known[key]
		known[key] = true
		return again || len(g.files[u.name]) == 0 || among(u.name, controlWords)
	})
	slices.SortStableFunc(uses, func(a, b use) int { return len(g.files[a.name]) - len(g.files[b.name]) })
	return first(uses, n)
}

// define adds the definitions that the use means, and returns them.
func (g *gatherer) define(u use, why string, rank int) []*definition {
	defs, fit := g.resolve(u)
	if len(defs) > maxMeanings || len(defs) > 1 && rank < rankDefinition {
		return nil
	}
	rank += fit + 8 - 2*bits.Len(uint(len(g.files[u.name]))) - 6*(len(defs)-1)
	for _, d := range defs {
		about := "the definition of " + d.String() + ", " + why
		if len(defs) > 1 {
			about = "one definition of " + d.String() + ", " + why
		}
		e := excerpt{in: d.in, of: d, about: about, name: d.String(), rank: rank}
		if d.kind == class {
			e.rank -= 8 // Its members that matter come by their own names.
		}
		g.add(e)
	}
	return defs
}

// users adds the places that use a definition, the likeliest first.
func (g *gatherer) users(d *definition, why string, rank int) {
	if g.asked[d] || d.name == "" {
		return
	}
	g.asked[d] = true
	name, removed := d.name, g.head[d.in.path] != d.in
	if d.parent != nil && d.parent.kind == class && among(name, " __init__ constructor initialize __construct ") {
		d, name = d.parent, d.parent.name
	}
	if removed && d.member && len(g.definitionsOf(name, d.in)) > 0 {
		return // Its uses cannot be told from those of the namesake that is left.
	}
	type user struct {
		use
		order int
	}
	var found []user
	for _, s := range first(g.holders(name, d.in), 4*maxHolders) {
		inFile := 0
		for _, u := range first(s.usesOf(name), 4*maxUsers) {
			own := s == d.in && u.line >= d.start && u.line <= d.end
			declares := func(other *definition) bool { return other.head == u.line }
			if own || slices.ContainsFunc(s.byName[name], declares) || fit(u, d) == noFit {
				continue
			}
			defs, fit := g.resolve(u)
			if removed && len(defs) > 0 || !removed && (len(defs) > maxMeanings || !slices.Contains(defs, d)) {
				continue
			}
			// An import says nothing, unless what it imports is gone.
			if !removed && s.enclosing(u.line) == nil && s.imports[name] != "" && !s.calls(u) {
				continue
			}
			order := 2*inFile - fit + 2*len(defs)
			if inFile++; s.test {
				order += 1000
			}
			found = append(found, user{u, order})
		}
	}
	slices.SortStableFunc(found, func(a, b user) int { return a.order - b.order })
	for i, u := range first(found, maxUsers) {
		about, within := "a use of "+d.String()+", "+why, u.in.enclosing(u.line)
		if within != nil && within.name != "" {
			about = within.String() + " uses " + d.String() + ", " + why
		}
		g.add(excerpt{
			in: u.in, of: within, at: []int{u.line}, about: about, name: "a use of " + d.String(),
			rank: rank + 6 - i*lessPerUser, use: true,
		})
	}
}

func (s *source) calls(u use) bool {
	line := s.code[u.line]
	end := indexWord(line, u.name) + len(u.name)
	return end < len(line) && line[end] == '('
}
