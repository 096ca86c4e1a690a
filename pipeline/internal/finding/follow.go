package finding

import "slices"

// Follow moves an earlier finding to where its line is now, which may be in a renamed file. If the line was
// edited or removed, the finding is no longer anchored.
func (p *Placer) Follow(f *Finding) error {
	moved, best := *f, 0
	moved.unanchor() // Unless a file is found for it.
	for _, path := range p.successors(f.Path) {
		// The file is only a guess unless git or the lines round it agree.
		i, _ := p.change.Index(path)
		known, least := path == f.Path || p.change.Files[i].OldPath == f.Path, 0
		if !known {
			if least = max(best, ownLine+neighbour); len(f.Excerpt) == 0 {
				continue
			}
		}
		t, err := p.read(path, f.Side)
		if err != nil {
			return err
		}
		line, score := p.bestLine(f, t, least)
		if !known && line == 0 {
			continue
		}
		moved, best = *f, score
		if moved.Path = path; f.Anchored {
			p.settle(&moved, *f, t, line)
		}
		if known {
			break
		}
	}
	*f = moved
	return nil
}

// successors returns the files in which the content of a path may be now.
func (p *Placer) successors(path string) (paths []string) {
	if p.change.Snapshot.Head.Exists(path) {
		return []string{path}
	}
	for _, file := range p.change.Files {
		switch {
		case file.Path == path, file.OldPath == path:
			return []string{file.Path}
		case file.Skip == "" && (file.Change == "added" || file.OldPath != ""):
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// The weights of a likeness. Two neighbours outweigh the line itself, so that an edited line is not
// taken for its twin in another function.
const ownLine, neighbour = 3, 2

// offsets lead from a line to its neighbours.
var offsets = []int{-2, -1, 1, 2}

// bestLine returns the nearest of the lines that are most like the finding's, with those round it, or 0
// if none scores above the least.
func (p *Placer) bestLine(f *Finding, t *text, least int) (best, score int) {
	score = least
	// Of two lines that are as far away, the later wins.
	distance := func(n int) int { return max(2*(n-f.Line)-1, 2*(f.Line-n)) }
	consider := func(lines ...int) {
		for _, n := range lines {
			if n < 1 || n > len(t.lines) {
				continue
			}
			points := 0
			for _, offset := range offsets {
				if len(f.Excerpt) > 0 && f.reads(f.Line+offset, t.lines, n+offset) {
					points += neighbour
				}
			}
			if points+ownLine >= score && p.placeAt(f.Path, t, n) == f.Place {
				points += ownLine
			}
			if points > score || points == score && best > 0 && distance(n) < distance(best) {
				best, score = n, points
			}
		}
	}
	if consider(f.Line); score == ownLine+neighbour*len(offsets) {
		return best, score
	}
	needed := 2
	if least == 0 {
		own := p.linesAt(f.Path, t)[f.Place]
		if len(own) == 0 {
			return 0, 0 // The line is gone, wherever its neighbours are.
		}
		consider(own...)
		needed = (score + 1) / neighbour
	}
	consider(f.amongNeighbours(t, needed)...)
	return best, score
}

// amongNeighbours returns at least those lines that have the needed number of the finding's neighbours. It
// looks up only the rarest that it must, since a blank line or a brace is everywhere.
func (f *Finding) amongNeighbours(t *text, needed int) (lines []int) {
	if len(f.Excerpt) == 0 {
		return nil
	}
	near := slices.DeleteFunc(slices.Clone(f.Excerpt), func(l Line) bool {
		return !slices.Contains(offsets, l.Number-f.Line)
	})
	slices.SortFunc(near, func(a, b Line) int { return len(t.reading()[a.Text]) - len(t.reading()[b.Text]) })
	for _, l := range near[:max(0, len(near)-needed+1)] {
		for _, n := range t.reading()[l.Text] {
			lines = append(lines, n+f.Line-l.Number)
		}
	}
	return append(lines, 1, 2, len(t.lines)-1, len(t.lines)) // The file's ends count as neighbours.
}

// reads reports whether line n is as the excerpt has line was. Two lines beyond the file's ends are alike.
func (f *Finding) reads(was int, lines []string, n int) bool {
	i, inFile := was-f.Excerpt[0].Number, n >= 1 && n <= len(lines)
	if i < 0 || i >= len(f.Excerpt) || !inFile {
		return !inFile && (i < 0 || i >= len(f.Excerpt))
	}
	return f.Excerpt[i].is(lines[n-1])
}

// settle puts the finding on the line, if that is still the earlier one's.
func (p *Placer) settle(f *Finding, earlier Finding, t *text, line int) {
	if line == 0 || p.placeAt(earlier.Path, t, line) != earlier.Place {
		f.unanchor()
		return
	}
	f.moveTo(line)
	f.quote(t)
	f.Place = p.placeAt(f.Path, t, line)
	// A suggestion holds only for the lines that it was written for, and may have been applied round them.
	edited := func(l Line) bool { return !earlier.reads(l.Number, t.lines, l.Number+line-earlier.Line) }
	if n := len(earlier.Excerpt); n == 0 || earlier.Excerpt[n-1].Number < earlier.EndLine ||
		slices.ContainsFunc(earlier.Excerpt, edited) {
		f.Suggestion = ""
	}
}

func (f *Finding) unanchor() { f.Anchored, f.Excerpt, f.Suggestion = false, nil, "" }
