// Package suggestion puts findings' suggestions into a file that may have been edited since its review.
package suggestion

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

const bom = "\uFEFF"

// Edit is a suggestion at its place in today's file.
type Edit struct {
	ID string
	// Line counts from 1. Old and New have no line ends.
	Line     int
	Old, New []string
	// Done says that New is there already.
	Done bool
}

// split returns the lines without their ends, and without a BOM.
func split(text string) (lines []string) {
	for line := range strings.Lines(strings.TrimPrefix(text, bom)) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// Locate finds the finding's lines, or its suggestion, in the file as it is now.
func Locate(f pipeline.Finding, reviewed, now string) (Edit, error) {
	was, is := split(reviewed), split(now)
	meant := span{was, f.Line - 1, max(f.Line, f.EndLine)}
	if meant.from < 0 || meant.to > len(was) {
		return Edit{}, errors.New("what its lines held at the review is no longer known; review again")
	}
	e := Edit{ID: f.ID, Old: meant.text(), New: split(f.Suggestion)}
	old, oldFit := meant.heirs(is, e.Old)
	done, doneFit := meant.heirs(is, e.New)
	// Both are found if one holds the other, as when a suggestion only adds a line.
	if len(done) > 0 && (doneFit > oldFit || doneFit == oldFit && len(e.New) >= len(e.Old)) {
		e.Line, e.Done = done[0].from+1, true
		return e, nil
	}
	switch {
	case len(old) == 0 && Hidden(f, reviewed):
		return e, errors.New("its lines held a secret or a byte that is not UTF-8, which no run saves, " +
			"and the work tree has changed since; edit them by hand, or review again")
	case len(old) == 0:
		return e, errors.New("its lines have changed since the review; edit them by hand, or review again")
	case len(old) > 1:
		return e, fmt.Errorf("its lines are now at both %d and %d; edit them by hand, or review again",
			old[0].from+1, old[1].from+1)
	}
	e.Line = old[0].from + 1
	return e, nil
}

// span is a range of a file's lines, counted from 0.
type span struct {
	file     []string
	from, to int
}

func (s span) text() []string { return s.file[s.from:s.to] }

func occurrences(file, text []string) (all []span) {
	for at := 0; at+len(text) <= len(file); at++ {
		if slices.Equal(file[at:at+len(text)], text) {
			all = append(all, span{file, at, at + len(text)})
		}
	}
	return all
}

// reach bounds the neighbours that are compared, on each side.
const reach = 50

// fit says how alike two spans are placed: by the neighbours that agree, and then by the line's number.
func (s span) fit(other span) (points int) {
	agree := func(i, j int) bool {
		if i == -1 && j == -1 || i == len(s.file) && j == len(other.file) {
			return true // The edge of a file is a neighbour too.
		}
		return min(i, j) >= 0 && i < len(s.file) && j < len(other.file) && s.file[i] == other.file[j]
	}
	for n := 1; n <= reach && agree(s.from-n, other.from-n); n++ {
		points += 2
	}
	for n := 0; n < reach && agree(s.to+n, other.to+n); n++ {
		points += 2
	}
	if s.from == other.from {
		points++
	}
	return points
}

// heirs returns the places of the text in the file that may stand for s, and the best fit. A place that
// fits another such text of the reviewed file as well is left out: "return nil" has many twins.
func (s span) heirs(file, text []string) (places []span, best int) {
	twins := slices.DeleteFunc(occurrences(s.file, text), func(t span) bool { return t.from == s.from && t.to == s.to })
	places = slices.DeleteFunc(occurrences(file, text), func(place span) bool {
		fit := place.fit(s)
		return slices.ContainsFunc(twins, func(twin span) bool { return place.fit(twin) >= fit })
	})
	best = -1
	for _, place := range places {
		best = max(best, place.fit(s))
	}
	// A close second is a copy, and only the user knows which of them is meant.
	return slices.DeleteFunc(places, func(place span) bool { return 2*place.fit(s) < best }), best
}

// Apply returns the text with the edits made. Its BOM, line ends and final newline stay as they are.
func Apply(text string, edits []Edit) (string, error) {
	edits = slices.DeleteFunc(slices.Clone(edits), func(e Edit) bool { return e.Done })
	slices.SortStableFunc(edits, func(a, b Edit) int { return a.Line - b.Line })
	body := strings.TrimPrefix(text, bom)
	lines := slices.Collect(strings.Lines(body))
	end := func(i int) string { return lines[i][len(strings.TrimRight(lines[i], "\r\n")):] }
	var out strings.Builder
	out.WriteString(text[:len(text)-len(body)])
	next := 0
	for i, e := range edits {
		from := e.Line - 1
		if from < next {
			return "", fmt.Errorf("%s and %s both replace line %d; apply one of them", edits[i-1].ID, e.ID, e.Line)
		}
		out.WriteString(strings.Join(lines[next:from], ""))
		next = from + len(e.Old)
		out.WriteString(strings.Join(e.New, cmp.Or(end(from), end(0), "\n")) + end(next-1))
	}
	return out.String() + strings.Join(lines[next:], ""), nil
}
