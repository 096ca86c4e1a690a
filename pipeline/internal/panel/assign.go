package panel

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/glob"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// Assign decides who runs on this change, gives each member its files, and skips the files that no
// reviewer takes. The notes name what `when` leaves out.
func Assign(p *stage.Pipeline, cfg *config.Config) (notes []string, err error) {
	if !slices.ContainsFunc(p.Change.Files, reviewable) {
		return nil, nil
	}
	notes, orphans := leaveOut(p, cfg), false
	reviews := func(m *stage.Member) bool { return m.Reviewer != "" }
	for i := range p.Change.Files {
		file := &p.Change.Files[i]
		if file.Skip != "" {
			continue
		}
		takers := slices.DeleteFunc(p.Members(), func(m *stage.Member) bool {
			paths := cfg.Reviewers[m.Reviewer].Paths
			return len(paths) > 0 && !matches(paths, *file)
		})
		if !slices.ContainsFunc(takers, reviews) {
			file.Skip = "no reviewer's paths cover it"
			continue
		}
		takers = slices.DeleteFunc(takers, func(m *stage.Member) bool { return m.LeftOut != "" })
		if !slices.ContainsFunc(takers, reviews) {
			file.Skip, orphans = "`when` leaves out every reviewer that covers it", true
			continue
		}
		for _, m := range takers {
			m.Files = append(m.Files, i)
		}
	}
	if orphans && !slices.ContainsFunc(p.Change.Files, reviewable) {
		return nil, fmt.Errorf("`when` leaves no reviewer for this change; loosen a condition, or add a reviewer "+
			"that has no `when`:\n  %s", strings.Join(notes, "\n  "))
	}
	return notes, nil
}

func reviewable(f snapshot.File) bool { return f.Skip == "" }

func matches(globs []string, f snapshot.File) bool {
	return glob.Match(globs, f.Path) || f.OldPath != "" && glob.Match(globs, f.OldPath)
}

// leaveOut marks the stages and members whose `when` does not hold.
func leaveOut(p *stage.Pipeline, cfg *config.Config) (notes []string) {
	for i, s := range p.Stages {
		why := unmet(cfg.Stages[i].When, p.Change)
		if s.LeftOut = why != ""; s.LeftOut {
			notes = append(notes, fmt.Sprintf("The stage %q is left out: %s.", s.Name, why))
		}
		for _, m := range s.Members {
			m.LeftOut = cmp.Or(why, unmet(cfg.Reviewers[m.Reviewer].When, p.Change))
			note := fmt.Sprintf("The reviewer %s is left out: %s.", m.Reviewer, m.LeftOut)
			if m.LeftOut != why && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}

// unmet returns the first condition that does not hold, in words, or "".
func unmet(when *config.When, c *change.Change) string {
	if when == nil {
		return ""
	}
	matching := func(f snapshot.File) bool { return matches(when.Paths, f) }
	switch lines := c.Lines(); {
	case len(when.Paths) > 0 && !slices.ContainsFunc(c.Files, matching):
		return "no changed file matches " + strings.Join(when.Paths, ", ")
	case lines < when.MinLines:
		return fmt.Sprintf("min_lines is %d, and the change has %d", when.MinLines, lines)
	case when.MaxLines != nil && lines > *when.MaxLines:
		return fmt.Sprintf("max_lines is %d, and the change has %d", *when.MaxLines, lines)
	}
	return ""
}
