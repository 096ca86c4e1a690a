package finding

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/redact"
)

// Follow moves an earlier finding to where its line is now, which may be in a renamed file. If the line was
// edited or removed, the finding is no longer anchored.
func (p *Placer) Follow(f *Finding) error {
	moved, best := *f, 0
	moved.settle(*f, nil, 0) // Unless a file is found for it.
	for _, path := range p.successors(f.Path) {
		lines, err := p.read(path, f.Side)
		if err != nil {
			return err
		}
		line, score := f.bestLine(lines)
		// The file is only a guess unless git or the lines round it agree.
		i, _ := p.change.Index(path)
		known := path == f.Path || p.change.Files[i].OldPath == f.Path
		if !known && score <= max(best, ownLine+neighbour) {
			continue
		}
		moved, best = *f, score
		if moved.Path = path; f.Anchored {
			moved.settle(*f, lines, line)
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

// bestLine returns the nearest of the lines that are most like the finding's, with those round it.
func (f *Finding) bestLine(lines []string) (best, score int) {
	const offsets = 4
	perfect := ownLine + neighbour*min(offsets, offsets*len(f.Excerpt))
	for distance := 0; distance <= max(f.Line, len(lines)) && score < perfect; distance++ {
		for _, n := range []int{f.Line + distance, f.Line - distance} {
			if n < 1 || n > len(lines) {
				continue
			}
			points := 0
			for _, offset := range [offsets]int{-2, -1, 1, 2} {
				if len(f.Excerpt) > 0 && f.reads(f.Line+offset, lines, n+offset) {
					points += neighbour
				}
			}
			if points+ownLine > score && placeOf(f.Path, lines[n-1]) == f.Place {
				points += ownLine
			}
			if points > score {
				best, score = n, points
			}
		}
	}
	return best, score
}

// reads reports whether line n is as the excerpt has line was. Two lines beyond the file's ends are alike.
func (f *Finding) reads(was int, lines []string, n int) bool {
	i, inFile := was-f.Excerpt[0].Number, n >= 1 && n <= len(lines)
	if i < 0 || i >= len(f.Excerpt) || !inFile {
		return !inFile && (i < 0 || i >= len(f.Excerpt))
	}
	return f.Excerpt[i].Text == redact.Clip(lines[n-1], maxExcerptLine)
}

// settle puts the finding on the line, if that is still the earlier one's.
func (f *Finding) settle(earlier Finding, lines []string, line int) {
	if line == 0 || placeOf(earlier.Path, lines[line-1]) != earlier.Place {
		f.Anchored, f.Excerpt, f.Suggestion = false, nil, ""
		return
	}
	f.moveTo(line)
	f.quote(lines)
	f.Place = placeOf(f.Path, lines[line-1])
	// A suggestion holds only for the lines that it was written for, and may have been applied round them.
	edited := func(l Line) bool { return !earlier.reads(l.Number, lines, l.Number+line-earlier.Line) }
	if n := len(earlier.Excerpt); n == 0 || earlier.Excerpt[n-1].Number < earlier.EndLine ||
		slices.ContainsFunc(earlier.Excerpt, edited) {
		f.Suggestion = ""
	}
}
