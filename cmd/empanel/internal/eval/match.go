package eval

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline"
)

// maxSpan is how many of a finding's lines count, so that pointing at a whole file earns nothing.
const maxSpan = 10

// claim is a finding, with the defects that it may stand for.
type claim struct {
	pipeline.Finding
	// defects index Case.Expected, nearest first.
	defects []int
	dropped bool
}

// claims pairs the kept findings, and those that validation removed, with the defects near them.
func claims(result *pipeline.Result, expected []Defect, tolerance int) (all []claim) {
	for i, f := range slices.Concat(result.Findings, result.Dropped) {
		c := claim{Finding: f, dropped: i >= len(result.Findings)}
		if c.dropped && !f.Validated {
			continue
		}
		gaps := map[int]int{}
		for n, d := range expected {
			if gap, ok := distance(f, d); ok && gap <= tolerance {
				c.defects, gaps[n] = append(c.defects, n), gap
			}
		}
		slices.SortStableFunc(c.defects, func(a, b int) int { return gaps[a] - gaps[b] })
		all = append(all, c)
	}
	return all
}

// anywhere lets each claim stand for a case's one defect, since a right finding often sits on another line.
func anywhere(claims []claim) {
	for i := range claims {
		claims[i].defects = []int{0}
	}
}

// distance is the fewest lines between the finding and a place of the defect.
func distance(f pipeline.Finding, d Defect) (lines int, ok bool) {
	end := min(max(f.Line, f.EndLine), f.Line+maxSpan-1)
	for _, p := range d.places() {
		gap := max(0, p.Line-end, f.Line-max(p.Line, p.EndLine))
		switch {
		case p.Path != f.Path:
		case p.Line == 0:
			return 0, true
		case f.Line > 0 && p.Side == f.Side && (!ok || gap < lines):
			lines, ok = gap, true
		}
	}
	return lines, ok
}

// match pairs claims and defects one to one, as many as can be, so that the order of findings has
// no say in a score. It maps each matched defect to its claim's index. A claim that has been
// matched stays so, which lets earlier claims come first.
func match(claims []claim) map[int]int {
	holder := map[int]int{}
	var place func(i int, tried map[int]bool) bool
	place = func(i int, tried map[int]bool) bool {
		for _, d := range claims[i].defects {
			if _, taken := holder[d]; !taken {
				holder[d] = i
				return true
			}
		}
		for _, d := range claims[i].defects {
			if tried[d] {
				continue
			}
			if tried[d] = true; place(holder[d], tried) {
				holder[d] = i
				return true
			}
		}
		return false
	}
	for i := range claims {
		place(i, map[int]bool{})
	}
	return holder
}
