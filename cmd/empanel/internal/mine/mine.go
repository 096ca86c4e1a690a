// Package mine makes cases for eval from a repository's own history: the commits that a later fix
// names as the cause of a defect, and ordinary ones that nothing names.
package mine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Case is one line of the output. With no Defect, it is an ordinary commit.
type Case struct {
	Version    int    `json:"version"`
	ID         string `json:"id"`
	Repository string `json:"repository"`
	Language   string `json:"language,omitempty"`
	Base       string `json:"base"`
	Head       string `json:"head"`
	Date       string `json:"date"`
	Files      int    `json:"files"`
	Lines      int    `json:"lines"`

	FixedBy    string `json:"fixed_by,omitempty"`
	Link       string `json:"link,omitempty"`
	Path       string `json:"path,omitempty"`
	Line       int    `json:"line,omitempty"`
	Defect     string `json:"defect,omitempty"`
	Needs      string `json:"needs,omitempty"`
	FixHasTest *bool  `json:"fix_has_test,omitempty"`
	// Scripted says that a script worded the defect, and not a model.
	Scripted bool `json:"scripted,omitempty"`
}

// Options says which commits to take.
type Options struct {
	// Dir is any folder of the repository, and Head the revision whose history is read.
	Dir, Head string
	// Since leaves out the commits before it.
	Since time.Time
	// Limit bounds the causes, and MaxLines the size of a case. Zero is no limit.
	Limit, MaxLines int
	// Ordinary is how many commits to draw that nothing names. Seed chooses the draw.
	Ordinary, Seed int
	// Explain is told of each commit that is left out.
	Explain func(commit, why string)
}

// maxFixLines keeps a fix within one call. A larger one does much else beside mending one defect.
const maxFixLines = 2000

// Why something is left out. Each reads on from a number.
const (
	whyUnknown    = "naming a commit or pull request that is not in this history"
	whyAmbiguous  = "naming more than one commit by the same id, number or subject"
	whyNotEarlier = "naming a commit that is not an ancestor of the fix"
	whyFirst      = "with a cause that has no parent here"
	whyEmpty      = "with a cause that changes no line"
	whyLarge      = "with a cause larger than --max-lines"
	whyLargeFix   = "with a fix too large to show one defect"
	whyReland     = "that only undo a revert"
	whyUntraced   = "with a fix that touches no line or file of the cause"
	whyLimit      = "older than the newest that --limit allows"
	whyNoDefect   = "that the model found to be no defect"
	whyFailed     = "whose call failed"
)

// Plan is what git alone can tell: the causes with their places, and the ordinary commits.
type Plan struct {
	repository repository
	candidates []candidate
	drawn      []Case
	explain    func(commit, why string)

	commits, causes int
	leftOut         map[string]int
}

// candidate is a case whose defect is not yet in words. Its fixes are those that trace back, the best first.
type candidate struct {
	Case
	suspect
}

// Find reads the history. It calls no model.
func Find(ctx context.Context, o Options) (*Plan, error) {
	r, err := open(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	h, err := r.history(ctx, o.Head)
	if err != nil {
		return nil, err
	}
	p := &Plan{repository: r, explain: o.Explain, commits: len(h.commits), leftOut: map[string]int{}}
	suspects := h.suspects(o.Since, p.leave)
	p.causes = len(suspects)
	for _, s := range suspects {
		if o.Limit > 0 && len(p.candidates) == o.Limit {
			p.leave(s.cause, whyLimit)
			continue
		}
		c, why, err := r.examine(ctx, s, o.MaxLines)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w; mining needs a whole clone, made with no --filter", err)
		case why != "":
			p.leave(s.cause, why)
		default:
			p.candidates = append(p.candidates, c)
		}
	}
	if r.shallow && len(p.candidates) == 0 {
		return nil, errors.New("this is a shallow clone, and the history that it has gives no case; " +
			"run `git fetch --unshallow` first")
	}
	p.drawn, err = p.ordinary(ctx, h, o)
	return p, err
}

func (p *Plan) leave(c *commit, why string) {
	p.leftOut[why]++
	p.explain(c.short(), why)
}

// examine traces each fix back to the cause. If none holds, it says why.
func (r repository) examine(ctx context.Context, s suspect, maxLines int) (c candidate, why string, err error) {
	if len(s.cause.parents) == 0 {
		return c, whyFirst, nil
	}
	commits := []*commit{s.cause}
	for _, f := range s.fixes {
		commits = append(commits, f.commit)
	}
	sizes, err := r.sizes(ctx, commits...)
	switch lines := sizes[s.cause.id].lines; {
	case err != nil:
		return c, "", err
	case lines == 0:
		return c, whyEmpty, nil
	case maxLines > 0 && lines > maxLines:
		return c, whyLarge, nil
	}
	caused, err := r.diff(ctx, s.cause, 0)
	if err != nil {
		return c, "", err
	}
	c = candidate{r.newCase(s.cause, sizes[s.cause.id]), suspect{cause: s.cause}}
	for _, f := range s.fixes {
		if f.link == linkRevert && strings.HasPrefix(s.cause.message, `Revert "`) {
			why = whyReland
			continue
		}
		if sizes[f.id].lines > max(maxFixLines, c.Lines) {
			why = whyLargeFix
			continue
		}
		if f.place, err = r.trace(ctx, s.cause, caused, f.commit); err != nil {
			return c, "", err
		}
		if why = whyUntraced; f.place.path != "" {
			f.hasTest = slices.ContainsFunc(sizes[f.id].paths, func(path string) bool {
				return roleOf(path) == test && f.link != linkRevert // A revert only takes tests away.
			})
			c.fixes = append(c.fixes, f)
		}
	}
	if len(c.fixes) == 0 {
		return c, why, nil
	}
	slices.SortStableFunc(c.fixes, func(a, b fix) int { return a.place.compare(b.place) })
	// A merge and the commits that it brought in are one fix.
	landed := map[*commit]bool{}
	c.fixes = slices.DeleteFunc(c.fixes, func(f fix) bool {
		seen := landed[f.landing]
		landed[f.landing] = true
		return seen
	})
	return c, "", nil
}

func (r repository) newCase(c *commit, s size) Case {
	return Case{
		Version: 1, ID: r.names[0] + "-" + c.short(), Repository: r.dir, Language: mainLanguage(s.paths),
		Base: c.base().id, Head: c.id, Date: c.date.Format(time.DateOnly), Files: len(s.paths), Lines: s.lines,
	}
}
