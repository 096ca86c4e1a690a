package finding

import (
	"slices"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// Placer checks what a finding says about its place against the snapshot. It is for one goroutine.
type Placer struct {
	change *change.Change
	// given are the files that the finding's author was asked about, and roots the folders in which it saw them.
	given, roots []string
	texts        *sync.Map
	places       map[lineOf]string
	byPlace      map[textAs]map[string][]int
}

// NewPlacer returns a placer that has read no file yet.
func NewPlacer(c *change.Change) *Placer {
	return (&Placer{change: c, texts: &sync.Map{}}).For(nil, c.Snapshot.Dir)
}

// For returns a placer for one author's findings, which shares the files read with p and all its others.
func (p *Placer) For(given []string, roots ...string) *Placer {
	return &Placer{
		change: p.change, given: given, roots: slices.Concat(roots, p.roots), texts: p.texts,
		places: map[lineOf]string{}, byPlace: map[textAs]map[string][]int{},
	}
}

// maxGuesses bounds the files that are named as those which a finding may be about.
const maxGuesses = 3

// Place anchors a finding, hides its secrets and names it. One that has no place is left for a validator to judge.
func (p *Placer) Place(written sdk.Finding) (Finding, error) {
	f, secrets := Finding{Finding: written}, p.change.Secrets
	f.Title, f.Body = secrets.Clip(f.Title, 500), secrets.Clip(f.Body, 16<<10)
	f.Evidence, f.Category = secrets.Clip(f.Evidence, 4<<10), secrets.Clip(f.Category, 100)
	f.Suggestion = secrets.Mask(f.Suggestion)
	if strings.Contains(f.Suggestion, secret.Mark) || spell.Marked(f.Suggestion) ||
		strings.Contains(f.Suggestion, "\uFFFD") {
		f.Suggestion = "" // Applying it would write the mark into the code.
	}
	f.RelatedFiles = nil
	for _, name := range written.RelatedFiles {
		// A fix may need a new file, but never one outside the repository.
		if name, ok := p.Resolve(name); ok || isInside(name) {
			f.RelatedFiles = append(f.RelatedFiles, name)
		}
	}
	var found bool
	// It may be about a file that the change should have added.
	if f.Finding, found = p.Locate(f.Finding); !found {
		f.Path = inside(secrets.Clip(f.Path, 1000))
	}
	quoted, err := p.anchor(&f)
	if err == nil && !quoted {
		err = p.guess(&f, found)
	}
	if err != nil {
		return f, err
	}
	if !f.Anchored {
		f.Place = placeOf(f.Path, f.Evidence)
	}
	if !f.Anchored || f.Side == "old" {
		f.Suggestion = "" // There are no lines that it is known to replace.
	}
	f.ID = store.Digest(f.Place, titleKey(f.Title))[:12]
	return f, nil
}

// guess looks for the quote of a finding whose own file lacks it, in the changed files of the same name. If
// that does not decide it, the files that it may be about become its related ones.
func (p *Placer) guess(f *Finding, found bool) error {
	var options []Finding
	for _, name := range p.namesakes(f.Path) {
		moved := *f
		moved.Path, moved.Anchored = name, false
		if quoted, err := p.anchor(&moved); err != nil {
			return err
		} else if quoted {
			options = append(options, moved)
		}
	}
	meant := p.meantBy(f.Path)
	if len(options) == 0 && !found {
		for _, name := range meant {
			moved := *f
			moved.Path = name
			options = append(options, moved)
		}
	}
	options = narrow(options, func(o Finding) bool { return slices.Contains(meant, o.Path) })
	options = narrow(options, func(o Finding) bool { return slices.Contains(p.given, o.Path) })
	options = narrow(options, func(o Finding) bool { return o.Anchored && o.Line == f.Line })
	if len(options) == 1 {
		*f = options[0]
		return nil
	}
	for _, o := range options[:min(len(options), maxGuesses)] {
		f.RelatedFiles = union(f.RelatedFiles, []string{o.Path})
	}
	return nil
}

// anchor finds the finding's line in its file, and reports whether the quote is anywhere in that file.
func (p *Placer) anchor(f *Finding) (quoted bool, err error) {
	i, changed := p.change.Index(f.Path)
	if changed && p.change.Files[i].Change == "deleted" {
		f.Side = "old"
	}
	if quoted, err = p.anchorOnSide(f); err != nil || f.Anchored || f.Side != "" || !changed || f.Evidence == "" {
		return quoted, err
	}
	// Models quote a removed line and forget to say so.
	removed := *f
	removed.Side = "old"
	was, err := p.anchorOnSide(&removed)
	if removed.Anchored {
		*f = removed
	}
	return quoted || was, err
}

// anchorOnSide keeps the finding on its line if the quote is there, and moves it if the quote is in
// exactly one other place.
func (p *Placer) anchorOnSide(f *Finding) (quoted bool, err error) {
	t, err := p.read(f.Path, f.Side)
	if err != nil {
		return false, err
	}
	ways := forms(f.Evidence)
	f.Anchored = squeeze(spell.Plain(f.Evidence)) == "" && f.Line >= 1 && f.Line <= len(t.lines)
	for _, wanted := range ways {
		last := min(max(f.Line, f.EndLine), len(t.lines))
		for n := max(1, f.Line-len(wanted)+1); f.Line >= 1 && n <= last && !f.Anchored; n++ {
			f.Anchored = t.holds(n, wanted)
		}
		if quoted = f.Anchored; quoted {
			break
		}
		hits := t.search(wanted)
		if f.Anchored = len(hits) == 1; f.Anchored {
			f.moveTo(hits[0])
		}
		if quoted = len(hits) > 0; quoted {
			break
		}
	}
	if f.Anchored {
		f.quote(t)
		f.Place = p.placeAt(f.Path, t, f.Line)
	}
	return quoted, nil
}

func (f *Finding) moveTo(line int) {
	if f.Line == 0 {
		f.EndLine = 0 // Its length is not known.
	} else if f.EndLine > 0 {
		f.EndLine += line - f.Line
	}
	f.Line = line
}
