package finding

import (
	"cmp"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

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
	if _, old, ok := strings.Cut("/"+tidy(f.Path), "/"+snapshot.BaseFolder+"/"); ok && !found {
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
	if name := spell.Plain(written); name != written && p.Exists(name) {
		return name, true
	}
	// A folder may be named like the value of a variable that was taken for a secret.
	for _, value := range p.change.Secrets {
		if name := strings.ReplaceAll(written, secret.Mark, value); name != written && p.Exists(name) {
			return name, true
		}
	}
	name := tidy(written)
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
	if meant := p.meantBy(name); len(meant) == 1 {
		return meant[0], true
	}
	return written, false
}

// meantBy returns the changed files for which the name may be short, long, old or in the wrong case.
func (p *Placer) meantBy(name string) (paths []string) {
	for _, file := range p.change.Files {
		if file.OldPath == name || strings.EqualFold(file.Path, name) || strings.HasSuffix(file.Path, "/"+name) ||
			path.IsAbs(name) && strings.HasSuffix(name, "/"+file.Path) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// namesakes returns the other changed files that have the same name, in any folder.
func (p *Placer) namesakes(name string) (paths []string) {
	for _, file := range p.change.Files {
		if file.Path != name && strings.EqualFold(path.Base(file.Path), path.Base(name)) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// narrow keeps the items that pass, unless none does.
func narrow[T any](items []T, passes func(T) bool) []T {
	if !slices.ContainsFunc(items, passes) {
		return items
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !passes(item) })
}

var lineSuffix = lazy.Regexp(`(:\d+([-:]\d+)?|#L\d+)$`)

func tidy(written string) string {
	return path.Clean(strings.ReplaceAll(lineSuffix().ReplaceAllString(strings.TrimSpace(written), ""), `\`, "/"))
}

func isInside(name string) bool { return fs.ValidPath(name) && filepath.IsLocal(name) }

// inside gives the name of no file a form that cannot lead a report's reader or a fixer out of the repository.
func inside(written string) string {
	name := tidy(written)
	if name = path.Clean("/" + name[len(filepath.VolumeName(name)):])[1:]; isInside(name) {
		return name
	}
	return "."
}
