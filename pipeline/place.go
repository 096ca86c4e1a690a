package pipeline

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// placer checks what a finding says about its place against the snapshot.
type placer struct {
	*Review
	// roots are the folders in which the finding's author saw the files.
	roots []string
	lines map[[2]string][]string
}

func (r *Review) placer(roots ...string) *placer {
	return &placer{r, append(roots, r.request.Snapshot.Dir), map[[2]string][]string{}}
}

func (p *placer) exists(name string) bool {
	_, changed := p.fileIndex(name)
	return changed || p.request.Snapshot.Head.Exists(name)
}

// resolve turns a path as written into the snapshot's. A path that exists is never taken for
// another, so real folders named "a", "b" or "repo" are safe.
func (p *placer) resolve(written string) (string, bool) {
	if p.exists(written) {
		return written, true
	}
	// A folder may be named like the value of a variable that was taken for a secret.
	for _, value := range p.secrets {
		if name := strings.ReplaceAll(written, secret.Mark, value); name != written && p.exists(name) {
			return name, true
		}
	}
	name := path.Clean(strings.ReplaceAll(lineSuffix.ReplaceAllString(strings.TrimSpace(written), ""), `\`, "/"))
	prefixes := []string{"", "repo/", "b/", "a/", "/"}
	for _, root := range p.roots {
		prefixes = append(prefixes, filepath.ToSlash(root)+"/")
	}
	for _, prefix := range prefixes {
		if rest, ok := strings.CutPrefix(name, prefix); ok && p.exists(rest) {
			return rest, true
		}
	}
	var meant []string
	for _, file := range p.files {
		if file.OldPath == name || strings.EqualFold(file.Path, name) || strings.HasSuffix(file.Path, "/"+name) || path.IsAbs(name) && strings.HasSuffix(name, "/"+file.Path) {
			meant = append(meant, file.Path)
		}
	}
	if len(meant) == 1 {
		return meant[0], true
	}
	return written, false
}

// place anchors a finding, hides its secrets and names it. One with a Reason is to be dropped.
func (p *placer) place(written sdk.Finding) (Finding, error) {
	f := Finding{Finding: written}
	f.Title, f.Body, f.Evidence = clip(p.mask(f.Title), 500), clip(p.mask(f.Body), 16<<10), clip(p.mask(f.Evidence), 4<<10)
	f.Category = clip(p.mask(f.Category), 100)
	if f.Suggestion = p.mask(f.Suggestion); strings.Contains(f.Suggestion, secret.Mark) {
		f.Suggestion = "" // Applying it would write the mark into the code.
	}
	f.RelatedFiles = nil
	for _, name := range written.RelatedFiles {
		// A fix may need a new file, but never one outside the repository.
		if name, ok := p.resolve(name); ok || fs.ValidPath(name) && filepath.IsLocal(name) {
			f.RelatedFiles = append(f.RelatedFiles, name)
		}
	}
	var found bool
	if f.Path, found = p.resolve(f.Path); !found {
		f.Reason = "its file is not in the snapshot"
	}
	i, changed := p.fileIndex(f.Path)
	if changed && p.files[i].Change == "deleted" {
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
func (p *placer) anchor(f *Finding) (string, error) {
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

func placeOf(path, code string) string { return store.Digest(path, squeeze(code))[:12] }

func (f *Finding) moveTo(line int) {
	if f.EndLine > 0 {
		f.EndLine += line - f.Line
	}
	f.Line = line
}

// quote gives the finding its excerpt.
func (f *Finding) quote(lines []string) {
	f.Excerpt = nil
	if f.EndLine > len(lines) {
		f.EndLine, f.Suggestion = 0, ""
	}
	for n := max(1, f.Line-2); n <= min(len(lines), max(f.Line, min(f.EndLine, f.Line+10))+2); n++ {
		f.Excerpt = append(f.Excerpt, Line{n, clip(lines[n-1], 300)})
	}
}

// read returns a file's lines with secrets masked, as they are in evidence.
func (p *placer) read(name, side string) ([]string, error) {
	if lines, ok := p.lines[[2]string{name, side}]; ok {
		return lines, nil
	}
	tree, stored := p.request.Snapshot.Head, name
	if side == "old" {
		tree = p.request.Snapshot.Base
	}
	if i, ok := p.fileIndex(name); ok && p.files[i].Type == "submodule" {
		return nil, nil
	} else if ok && side == "old" && p.files[i].OldPath != "" {
		stored = p.files[i].OldPath
	}
	content, err := tree.ReadFile(stored)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, snapshot.ErrTooLarge) {
		return nil, err
	}
	var lines []string
	mask := p.lineMasker()
	for line := range strings.Lines(strings.ToValidUTF8(string(content), "\uFFFD")) {
		lines = append(lines, mask(strings.TrimRight(line, "\r\n")))
	}
	p.lines[[2]string{name, side}] = lines
	return lines, nil
}

var (
	keyBody    = regexp.MustCompile(`[A-Za-z0-9+/=]{32,}|^\s*[A-Za-z0-9+/]+=*$`)
	lineSuffix = regexp.MustCompile(`(:\d+([-:]\d+)?|#L\d+)$`)
	diffMargin = regexp.MustCompile(`(?m)^\s*(\d+\s*[-+:|]?\s|[-+])`)
)

// find returns each line, from 1, at which the quote starts, and its length in lines. It tries the
// quote as it is, then without the diff's margin or backticks, then its first line alone.
func find(lines []string, quote string) (hits []int, length int) {
	bare := diffMargin.ReplaceAllString(strings.Trim(quote, "`\n "), "")
	first, _, _ := strings.Cut(bare, "\n")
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
			if slices.EqualFunc(lines[at:at+length], wanted, func(line, want string) bool { return strings.Contains(squeeze(line), want) }) {
				hits = append(hits, at+1)
			}
		}
		if len(hits) > 0 {
			break
		}
	}
	return hits, length
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// titleKey is the same for titles that differ only in case, spacing, quotes or a full stop.
func titleKey(title string) string {
	return strings.TrimRight(squeeze(strings.Map(func(r rune) rune {
		if strings.ContainsRune("`'\"", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, title)), ".")
}
