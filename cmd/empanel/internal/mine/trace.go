package mine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// place is where a defect is in the cause's head. With no line, only the file is known.
type place struct {
	path string
	line int
	text string
	// weight is how well the line stands for the defect.
	weight int
}

// compare puts the likelier place first.
func (p place) compare(other place) int {
	if p.path == "" || other.path == "" {
		return len(other.path) - len(p.path)
	}
	return cmp.Or(cmp.Compare(roleOf(other.path), roleOf(p.path)), other.weight-p.weight)
}

// around is how many lines on each side of an insertion are traced.
const around = 3

// trace finds the line of the cause that the fix mends. The path is "" if they share no file.
func (r repository) trace(ctx context.Context, cause *commit, caused []file, fix *commit) (best place, err error) {
	fixed, err := r.diff(ctx, fix, 0)
	if err != nil {
		return best, err
	}
	fixed = slices.DeleteFunc(fixed, func(f file) bool { return f.oldPath == "" })
	slices.SortStableFunc(fixed, func(a, b file) int {
		return cmp.Or(cmp.Compare(roleOf(b.oldPath), roleOf(a.oldPath)), len(b.text)-len(a.text))
	})
	for _, f := range fixed {
		if best.path != "" && roleOf(f.oldPath) < roleOf(best.path) {
			break
		}
		if strings.Contains(f.text, "\n-Subproject commit ") {
			continue // A submodule has no lines to blame.
		}
		// Blame is slow, and a file that the cause left alone matters only if it has since been renamed.
		if !slices.ContainsFunc(caused, func(c file) bool { return c.path == f.oldPath }) {
			if _, err := r.git(ctx, "", "cat-file", "-e", cause.id+":"+f.oldPath); err == nil || cause == fix.base() {
				continue
			}
		}
		origins, err := r.origins(ctx, cause, fix.base(), f.oldPath)
		if err != nil {
			return best, fmt.Errorf("tracing %s back from %s: %w", f.oldPath, fix.short(), err)
		}
		if p := locate(f, origins, caused); p.compare(best) < 0 {
			best = p
		}
	}
	return best, nil
}

// origins returns, by the number that each line of a file has later, its place in the cause's head if it was there.
func (r repository) origins(ctx context.Context, cause, later *commit, path string) (map[int]place, error) {
	if cause == later { // Given an empty range, git would blame the worktree.
		text, err := r.git(ctx, "", "cat-file", "blob", cause.id+":"+path)
		places := map[int]place{}
		for i, line := range strings.Split(text, "\n") {
			places[i+1] = place{path: path, line: i + 1, text: strings.TrimSpace(line)}
		}
		return places, err
	}
	// With the cause as the boundary, git stops there and numbers the lines as they then were.
	blame, err := r.git(ctx, "", "blame", "--line-porcelain", "-w", "--no-textconv", "--no-ignore-revs-file",
		cause.id+".."+later.id, "--", path)
	return parseBlame(blame, cause.id), err
}

func parseBlame(blame, id string) map[int]place {
	places := map[int]place{}
	var header []string
	var path string
	for line := range strings.SplitSeq(blame, "\n") {
		switch {
		case header == nil:
			header = strings.Fields(line)
		case strings.HasPrefix(line, "filename "):
			path = unquote(strings.TrimPrefix(line, "filename "))
		case strings.HasPrefix(line, "\t"):
			if len(header) >= 3 && header[0] == id {
				then, _ := strconv.Atoi(header[1])
				now, _ := strconv.Atoi(header[2])
				places[now] = place{path: path, line: then, text: strings.TrimSpace(line)}
			}
			header = nil
		}
	}
	return places
}

// locate picks, among the lines that the fix of one file touches, the best one that the cause wrote.
func locate(fixed file, origins map[int]place, caused []file) (best place) {
	hunks := map[string][]hunk{}
	for _, f := range caused {
		hunks[f.path] = f.hunks
	}
	if hunks[fixed.oldPath] != nil {
		best.path = fixed.oldPath
	}
	consider := func(line, distance int) {
		p := origins[line]
		wrote := func(h hunk) bool { return h.after.holds(p.line) }
		// What a cause only removed has no line in its head, so a neighbour stands for it.
		cutNear := func(h hunk) bool { return h.after.count == 0 && span{h.after.start, 2}.holds(p.line) }
		if p.line == 0 || !slices.ContainsFunc(hunks[p.path], wrote) &&
			(distance != 1 || !slices.ContainsFunc(hunks[p.path], cutNear)) {
			return
		}
		if p.weight = 1 + around - distance; isStatement(p.text) {
			p.weight += 1 + around
		}
		if p.weight > best.weight {
			best = p
		}
	}
	for _, h := range fixed.hunks {
		for i := range h.before.count {
			consider(h.before.start+i, 0)
		}
		for distance := 1; distance <= around && h.before.count == 0; distance++ {
			consider(h.before.start+1-distance, distance)
			consider(h.before.start+distance, distance)
		}
	}
	return best
}

// isStatement tells code that does something from comments, imports and lone brackets.
func isStatement(line string) bool {
	starts := func(start string) bool { return strings.HasPrefix(line, start) }
	quoted := strings.Count(line, `"`) == 2 && starts(`"`) && strings.HasSuffix(line, `"`)
	return strings.ContainsFunc(line, unicode.IsLetter) && !quoted && !slices.ContainsFunc(
		[]string{"//", "/*", "* ", "# ", "-- ", "#include", "import ", "from ", "use ", "package "}, starts)
}
