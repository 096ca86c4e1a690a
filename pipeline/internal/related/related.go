// Package related picks the code that a reader of a diff would look up: the rest of each changed
// function, the definitions that the changed lines use, and the users of what changed.
//
// It goes by names and indentation, so it needs no compiler and may pick a namesake.
package related

import (
	"cmp"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/sdk"
)

// Code is the source files of a head. Its methods may be called concurrently.
type Code struct {
	head    map[string]*source
	changed map[string]sdk.File
	// files lists, for each name in a changed file, the files that hold it.
	files map[string][]*source

	// mu guards what is worked out on first use, in each source too.
	mu          sync.Mutex
	base        map[string]*source
	definitions map[lookup][]*definition
}

type place struct {
	path string
	line int
}

// Wanted returns the paths that are in the language of a changed file, the nearest to one first.
func Wanted(paths []string, changed []sdk.File) []string {
	languages, near := map[language]bool{}, map[string]bool{}
	for _, f := range changed {
		languages[languageOf(f.Path)] = true
		for at := f.Path; at != "." && at != "/"; at = path.Dir(at) {
			near[at] = true
		}
	}
	distance := map[string]int{}
	paths = slices.DeleteFunc(slices.Clone(paths), func(name string) bool {
		l := languageOf(name)
		return l == unknown || !languages[l]
	})
	for _, name := range paths {
		for at := name; !near[at] && at != "." && at != "/"; at = path.Dir(at) {
			distance[name]++
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(distance[a]-distance[b], cmp.Compare(a, b)) })
	return paths
}

// Reads reports whether the file is in a language that this package knows.
func Reads(f sdk.File) bool { return languageOf(f.Path) != unknown && f.Diff != "" }

// New takes the texts of the head by path, and the changed files with their whole diffs.
func New(texts map[string]string, changed []sdk.File) *Code {
	c := &Code{
		head: map[string]*source{}, changed: map[string]sdk.File{},
		base: map[string]*source{}, definitions: map[lookup][]*definition{},
	}
	var sources []*source
	for name, text := range texts {
		c.head[name] = newSource(name, text)
		sources = append(sources, c.head[name])
	}
	slices.SortFunc(sources, func(a, b *source) int { return cmp.Compare(a.path, b.path) })
	wanted := map[string]int{}
	var names []string
	want := func(_ int, name string) {
		if _, known := wanted[name]; !known && len(name) >= minName {
			wanted[name], names = len(names), append(names, name)
		}
	}
	for _, f := range changed {
		c.changed[f.Path] = f
		words(f.Diff, want)
		words(texts[f.Path], want)
	}
	holders := make([][]*source, len(names))
	for i, held := range scan(sources, wanted) {
		for _, id := range held {
			holders[id] = append(holders[id], sources[i])
		}
	}
	c.files = make(map[string][]*source, len(names))
	for id, name := range names {
		c.files[name] = holders[id]
	}
	return c
}

// minName is the length of the shortest name that is looked up.
const minName = 3

// scan returns the numbers of the wanted names that each source holds. It reads every byte, so it uses every core.
func scan(sources []*source, wanted map[string]int) [][]int {
	held := make([][]int, len(sources))
	var scanning sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), 8)
	for worker := range workers {
		scanning.Go(func() {
			lastIn := make([]*source, len(wanted))
			for i := worker; i < len(sources); i += workers {
				words(sources[i].text, func(_ int, name string) {
					if len(name) < minName {
						return
					}
					if id, ok := wanted[name]; ok && lastIn[id] != sources[i] {
						lastIn[id], held[i] = sources[i], append(held[i], id)
					}
				})
			}
		})
	}
	scanning.Wait()
	return held
}

// before returns a changed file as it was, by undoing its diff.
func (c *Code) before(name string) *source {
	if c.base[name] == nil {
		var text strings.Builder
		var head []string
		if s := c.head[name]; s != nil {
			head = s.parse().lines
		}
		next, old := 1, 1
		copyUntil := func(done func() bool) {
			for ; next < len(head) && !done(); next, old = next+1, old+1 {
				text.WriteString(head[next] + "\n")
			}
		}
		for line := range c.changed[name].Lines() {
			copyUntil(func() bool { return line.New > 0 && next >= line.New || line.Old > 0 && old >= line.Old })
			if line.Old > 0 {
				text.WriteString(line.Text + "\n")
				old++
			}
			if line.New > 0 {
				next++
			}
		}
		copyUntil(func() bool { return false })
		c.base[name] = newSource(name, text.String()).parse()
	}
	return c.base[name]
}

// For returns at most room bytes of code for a call that is shown these diffs. The code round the
// findings, if there are any, comes first.
func (c *Code) For(shown []sdk.File, findings []sdk.Finding, room int) string {
	if room < minRoom {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	g := gatherer{Code: c, seen: map[seen]*excerpt{}, asked: map[*definition]bool{}}
	p := page{room: room, printed: map[place]origin{}}
	// Lookups are what takes time, and a file's part of the room holds only so many answers.
	lookups := max(4, room/150/max(1, len(shown)))
	for _, f := range findings {
		g.finding(f)
	}
	for _, f := range shown {
		for line := range f.Lines() {
			p.printed[place{f.Path, line.New}] = inDiff
		}
		if Reads(f) {
			g.file(f, lookups)
		}
	}
	return p.fill(g.excerpts)
}
