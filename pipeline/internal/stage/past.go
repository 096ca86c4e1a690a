package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
)

// Past is what a run knows of earlier ones.
type Past struct {
	// Dismissed holds the known false alarms.
	Dismissed []finding.Finding
	// Open holds the findings that stay in the result until something closes them.
	Open []finding.Finding
	// Known holds findings whose history the caller keeps. They only lend their ids.
	Known []finding.Finding
	// Recheck holds those of Open and Known that may have been fixed.
	Recheck []finding.Finding
}

// earlier returns all that a candidate may repeat.
func (p *Past) earlier() []finding.Finding { return slices.Concat(p.Open, p.Known, p.Dismissed) }

// RaisedByProgram reports whether all who raised an earlier finding run again, on its file and with no model.
// They are then their own recheck.
func (p *Pipeline) RaisedByProgram(f finding.Finding) bool {
	file, changed := p.Change.Index(f.Path)
	// A file that is no longer in the change is not read again, so only the line's going can speak for it.
	members, gone := p.Members(), !changed && !f.Anchored
	return len(f.Reviewers) > 0 && !slices.ContainsFunc(f.Reviewers, func(label string) bool {
		return !slices.ContainsFunc(members, func(m *Member) bool {
			return m.Label == label && m.Reviewer != "" && !m.Calls() &&
				(gone || changed && slices.Contains(m.Files, file))
		})
	})
}

// maxEarlier bounds the earlier findings that one call is shown.
const maxEarlier = 60

// earlierIn returns the earlier findings in the files of the unit's candidates. They come on top of
// its capacity, so that they cannot change how candidates are batched.
func (w *Work) earlierIn() (shown []prompt.Earlier) {
	p, files, room := w.Pipeline, map[string]bool{}, w.Unit.Capacity/5
	for _, f := range w.Unit.Findings {
		for _, path := range append([]string{f.Path}, f.RelatedFiles...) {
			files[path] = true
		}
	}
	all, seen := p.earlier(), map[string]bool{}
	for i, f := range all {
		e := prompt.Earlier{ID: f.ID, Path: f.Path, Line: f.Line, Title: f.Title, State: finding.Open, Text: f.Body}
		if i >= len(all)-len(p.Dismissed) {
			e.State, e.Text = "dismissed", "The team's reason: "+f.Reason
			if !f.Anchored {
				e.Text = "Its line has been edited since. " + e.Text
			}
		}
		e.Title, e.Text = p.Change.Secrets.Clip(e.Title, 300), p.Change.Secrets.Clip(e.Text, 600)
		size := 2*(len(e.Path)+len(e.Title)) + len(e.Text) + 100
		inFiles := files[f.Path] || slices.ContainsFunc(f.RelatedFiles, func(path string) bool { return files[path] })
		if inFiles && !seen[f.ID] && size <= room && len(shown) < maxEarlier {
			shown, seen[f.ID], room = append(shown, e), true, room-size
		}
	}
	return shown
}

// lessons lists the dismissals for a reviewer, as far as its margin goes. Those in its own files come first.
func (w *Work) lessons() string {
	c := w.Pipeline.Change
	distance := func(f finding.Finding) int {
		if i, changed := c.Index(f.Path); changed && w.Unit.shows(i) {
			return 0
		}
		return 1
	}
	nearest := func(a, b finding.Finding) int { return cmp.Compare(distance(a), distance(b)) }
	var text strings.Builder
	for _, f := range slices.SortedStableFunc(slices.Values(w.Pipeline.Dismissed), nearest) {
		line := fmt.Sprintf("%s: %s. Reason: %s", f.Path, c.Secrets.Clip(f.Title, 200), f.Reason)
		if line = c.Secrets.Clip(line, 700); text.Len()+len(line) > w.Unit.Margin {
			break
		}
		text.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
	}
	return text.String()
}
