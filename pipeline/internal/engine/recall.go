package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

// Recall finds the dismissed findings' lines, and gives the pipeline the open findings that it can speak for.
// The notes account for the rest, which stay open for another review.
// A past stands in for the file.
func Recall(p *stage.Pipeline, file memory.File, past *memory.Past, fresh bool) (notes []string, err error) {
	if past != nil {
		p.Dismissed = append(p.Dismissed, past.Dismissed...)
	}
	places := p.Placer()
	for i, f := range p.Dismissed {
		if _, changed := p.Change.Index(f.Path); changed {
			if err := places.Follow(&f); err != nil {
				return nil, err
			}
			p.Dismissed[i].Line, p.Dismissed[i].Anchored = f.Line, f.Anchored
		}
	}
	for i := range p.Known {
		p.Known[i].State = "" // The caller has not followed their lines.
	}
	var entries []memory.Entry
	switch {
	case past != nil:
		entries = past.Findings
	case file != "" && !fresh:
		entries, err = file.Read()
	}
	if errors.Is(err, memory.ErrDamaged) {
		return []string{"Findings of earlier reviews may be missing, since " + err.Error() + "."}, nil
	} else if err != nil {
		return nil, err
	}
	hasModel, elsewhere, unchecked := slices.ContainsFunc(p.Members(), (*stage.Member).Calls), 0, 0
	for _, e := range entries {
		f := e.Finding
		if slices.ContainsFunc(p.Dismissed, f.Same) || slices.ContainsFunc(p.Known, f.Holds) {
			continue
		}
		if err := places.Follow(&f); err != nil {
			return nil, err
		}
		switch held := slices.Contains(e.Held, p.Change.Snapshot.ID); {
		case e.Closed && !held && (!e.LineGone || !f.Anchored):
		case !inScope(p, f):
			elsewhere++
		case held && hasModel, p.RaisedByProgram(f):
			p.Open = append(p.Open, f)
		case hasModel:
			p.Open, p.Recheck = append(p.Open, f), append(p.Recheck, f)
		default:
			unchecked++
		}
	}
	const left = "This review leaves out %d of the open findings of earlier reviews, since %s. They stay open."
	if elsewhere > 0 {
		notes = append(notes, fmt.Sprintf(left, elsewhere, "it does not cover their files"))
	}
	if unchecked > 0 {
		notes = append(notes, fmt.Sprintf(left, unchecked, "it has no model to recheck them"))
	}
	return notes, nil
}

// inScope holds a review of the whole branch to every open finding, also one whose file is now skipped or
// is no longer changed. A review of a part answers only for its own files.
func inScope(p *stage.Pipeline, f finding.Finding) bool {
	if len(p.Change.Reviewable()) == 0 {
		return false
	}
	return !p.Change.Snapshot.Partial || slices.ContainsFunc(append([]string{f.Path}, f.RelatedFiles...),
		func(path string) bool {
			_, changed := p.Change.Index(path)
			return changed
		})
}
