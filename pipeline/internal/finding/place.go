package finding

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// Placer checks what a finding says about its place against the snapshot.
type Placer struct {
	change *change.Change
	// roots are the folders in which the finding's author saw the files.
	roots []string
	lines map[[2]string][]string
}

// NewPlacer returns a placer for one goroutine.
func NewPlacer(c *change.Change, roots ...string) *Placer {
	return &Placer{c, append(roots, c.Snapshot.Dir), map[[2]string][]string{}}
}

// Exists reports whether the path is in the change or in the head.
func (p *Placer) Exists(name string) bool {
	_, changed := p.change.Index(name)
	return changed || p.change.Snapshot.Head.Exists(name)
}

// Resolve turns a path as written into the snapshot's. A path that exists is never taken for
// another, so real folders named "a", "b" or "repo" are safe.
func (p *Placer) Resolve(written string) (string, bool) {
	f, found := p.Locate(sdk.Finding{Path: written})
	return f.Path, found
}

// Locate resolves a finding's path. One in the agents' copy of the base means the old side of that file.
func (p *Placer) Locate(f sdk.Finding) (_ sdk.Finding, found bool) {
	f.Path, found = p.resolve(f.Path)
	name := lineSuffix().ReplaceAllString(strings.ReplaceAll(strings.TrimSpace(f.Path), `\`, "/"), "")
	if _, old, ok := strings.Cut("/"+name, "/"+snapshot.BaseFolder+"/"); ok && !found {
		for _, file := range p.change.Files {
			if file.Change != "added" && cmp.Or(file.OldPath, file.Path) == old {
				f.Path, f.Side = file.Path, "old"
				return f, true
			}
		}
	}
	return f, found
}

func (p *Placer) resolve(written string) (string, bool) {
	if p.Exists(written) {
		return written, true
	}
	// A folder may be named like the value of a variable that was taken for a secret.
	for _, value := range p.change.Secrets {
		if name := strings.ReplaceAll(written, secret.Mark, value); name != written && p.Exists(name) {
			return name, true
		}
	}
	name := path.Clean(strings.ReplaceAll(lineSuffix().ReplaceAllString(strings.TrimSpace(written), ""), `\`, "/"))
	prefixes := []string{"", "repo/", "b/", "a/", "/"}
	for _, root := range p.roots {
		prefixes = append(prefixes, filepath.ToSlash(root)+"/")
	}
	for _, prefix := range prefixes {
		if rest, ok := strings.CutPrefix(name, prefix); ok && p.Exists(rest) {
			return rest, true
		}
	}
	if strings.Contains(name, snapshot.BaseFolder+"/") {
		return written, false // Its end would pass for the file of the head.
	}
	var meant []string
	for _, file := range p.change.Files {
		if file.OldPath == name || strings.EqualFold(file.Path, name) || strings.HasSuffix(file.Path, "/"+name) ||
			path.IsAbs(name) && strings.HasSuffix(name, "/"+file.Path) {
			meant = append(meant, file.Path)
		}
	}
	if len(meant) == 1 {
		return meant[0], true
	}
	return written, false
}

// Place anchors a finding, hides its secrets and names it. One with a Reason is to be dropped.
func (p *Placer) Place(written sdk.Finding) (Finding, error) {
	f, secrets := Finding{Finding: written}, p.change.Secrets
	f.Title, f.Body = secrets.Clip(f.Title, 500), secrets.Clip(f.Body, 16<<10)
	f.Evidence, f.Category = secrets.Clip(f.Evidence, 4<<10), secrets.Clip(f.Category, 100)
	if f.Suggestion = secrets.Mask(f.Suggestion); strings.Contains(f.Suggestion, secret.Mark) {
		f.Suggestion = "" // Applying it would write the mark into the code.
	}
	f.RelatedFiles = nil
	for _, name := range written.RelatedFiles {
		// A fix may need a new file, but never one outside the repository.
		if name, ok := p.Resolve(name); ok || fs.ValidPath(name) && filepath.IsLocal(name) {
			f.RelatedFiles = append(f.RelatedFiles, name)
		}
	}
	var found bool
	// It may be about a file that the change should have added.
	if f.Finding, found = p.Locate(f.Finding); !found && (!fs.ValidPath(f.Path) || !filepath.IsLocal(f.Path)) {
		f.Reason = "its file is not in the snapshot"
	}
	i, changed := p.change.Index(f.Path)
	if changed && p.change.Files[i].Change == "deleted" {
		f.Side = "old"
	}
	code, err := p.anchor(&f)
	if !f.Anchored && f.Side == "" && changed && err == nil {
		// Models quote a removed line and forget to say so.
		removed := f
		removed.Side = "old"
		if text, err := p.anchor(&removed); err == nil && removed.Anchored && f.Evidence != "" {
			f, code = removed, text
		}
	}
	if !f.Anchored {
		code = f.Evidence
	}
	if !f.Anchored || f.Side == "old" {
		f.Suggestion = "" // There are no lines that it is known to replace.
	}
	f.Place = placeOf(f.Path, code)
	f.ID = store.Digest(f.Place, titleKey(f.Title))[:12]
	return f, err
}

// anchor keeps the finding on its line if the evidence is there, and moves it if the evidence is
// in exactly one other place. It returns the text of the line.
func (p *Placer) anchor(f *Finding) (string, error) {
	lines, err := p.read(f.Path, f.Side)
	if err != nil {
		return "", err
	}
	inFile := f.Line >= 1 && f.Line <= len(lines)
	hits, length := find(lines, f.Evidence)
	switch {
	case length == 0:
		f.Anchored = inFile
	case slices.ContainsFunc(hits, func(at int) bool { return at <= max(f.Line, f.EndLine) && f.Line < at+length }):
		f.Anchored = true
	case len(hits) == 1:
		f.moveTo(hits[0])
		f.Anchored = true
	}
	if !f.Anchored || f.Line < 1 {
		f.Anchored = false
		return "", nil
	}
	f.quote(lines)
	return lines[f.Line-1], nil
}

func (f *Finding) moveTo(line int) {
	if f.EndLine > 0 {
		f.EndLine += line - f.Line
	}
	f.Line = line
}

const maxExcerptLine = 300

// quote gives the finding its excerpt.
func (f *Finding) quote(lines []string) {
	f.Excerpt = nil
	if f.EndLine > len(lines) {
		f.EndLine, f.Suggestion = 0, ""
	}
	for n := max(1, f.Line-2); n <= min(len(lines), max(f.Line, min(f.EndLine, f.Line+10))+2); n++ {
		f.Excerpt = append(f.Excerpt, Line{n, redact.Clip(lines[n-1], maxExcerptLine)})
	}
}

// read returns a file's lines with secrets masked, as they are in evidence.
func (p *Placer) read(name, side string) ([]string, error) {
	if lines, ok := p.lines[[2]string{name, side}]; ok {
		return lines, nil
	}
	tree, stored := p.change.Snapshot.Head, name
	if side == "old" {
		tree = p.change.Snapshot.Base
	}
	if i, ok := p.change.Index(name); ok && p.change.Files[i].Type == "submodule" {
		return nil, nil
	} else if ok && side == "old" && p.change.Files[i].OldPath != "" {
		stored = p.change.Files[i].OldPath
	}
	content, err := tree.ReadFile(stored)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, snapshot.ErrTooLarge) {
		return nil, err
	}
	var lines []string
	mask := p.change.Secrets.Lines()
	for line := range strings.Lines(strings.ToValidUTF8(string(content), "\uFFFD")) {
		lines = append(lines, mask(strings.TrimRight(line, "\r\n")))
	}
	p.lines[[2]string{name, side}] = lines
	return lines, nil
}

var (
	lineSuffix = lazy.Regexp(`(:\d+([-:]\d+)?|#L\d+)$`)
	diffMargin = lazy.Regexp(`(?m)^\s*(\d+\s*[-+:|]?\s|[-+])`)
)

// find returns each line, from 1, at which the quote starts, and its length in lines. It tries the
// quote as it is, then without the diff's margin or backticks, then its first line alone.
func find(lines []string, quote string) (hits []int, length int) {
	bare := diffMargin().ReplaceAllString(strings.Trim(quote, "`\n "), "")
	first, _, _ := strings.Cut(bare, "\n")
	holds := func(line, want string) bool { return strings.Contains(squeeze(line), want) }
	for _, form := range []string{quote, bare, first} {
		wanted := strings.Split(strings.TrimSpace(form), "\n")
		for i := range wanted {
			wanted[i] = squeeze(wanted[i])
		}
		if wanted[0] == "" {
			continue
		}
		length = len(wanted)
		for at := 0; at+length <= len(lines); at++ {
			if slices.EqualFunc(lines[at:at+length], wanted, holds) {
				hits = append(hits, at+1)
			}
		}
		if len(hits) > 0 {
			break
		}
	}
	return hits, length
}
