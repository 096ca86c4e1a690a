// Package command lets any program be a reviewer or a stage. The reviewer turns a linter's
// diagnostics into findings, and tells a linter that found something from one that could not do its work.
package command

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// New returns the reviewer.
func New() *sdk.Reviewer {
	return &sdk.Reviewer{
		Name: "command", Version: "1",
		Doc:     "Runs a linter and reads SARIF, rdjson, errorformat or empanel's findings.",
		Options: agent.Schema[options](descriptions, choices), Checkout: true,
		Check: func(_ context.Context, raw sdk.Options) error {
			_, err := load(raw)
			return err
		},
		Review: review,
	}
}

func review(ctx context.Context, in sdk.Input) ([]sdk.Finding, error) {
	l, err := load(in.Options)
	if err != nil {
		return nil, err
	}
	// A linter prints real paths, and the temporary folder is behind a link on macOS.
	root, err := filepath.EvalSymlinks(in.Checkout)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.EvalSymlinks(filepath.Join(root, l.Dir))
	if err != nil {
		return nil, fmt.Errorf("options.dir: the folder %q is not in the reviewed files: %w", l.Dir, err)
	}
	if name, _ := within(root, dir); name != filepath.ToSlash(filepath.Clean(l.Dir)) {
		return nil, fmt.Errorf("options.dir: %q leads through a symbolic link, so other files would be checked; "+
			"name the real folder", l.Dir)
	}
	w := workspace{root: root, dir: dir, added: addedLines(in.Files)}
	batches := [][]string{nil}
	if l.PassFiles {
		batches = w.arguments(in.Files)
	}
	var findings []sdk.Finding
	for _, files := range batches {
		out, err := run(ctx, slices.Concat(l.Command, files), dir, "")
		if err != nil {
			return nil, err
		}
		found, err := l.read(ctx, w, out)
		if err != nil {
			return nil, fmt.Errorf("%s %w%s", filepath.Base(l.Command[0]), err, out.tail())
		}
		findings = append(findings, found...)
	}
	return findings, nil
}

// read returns the diagnostics that pass the filter. It judges the run by all of them, so that
// an error on a line that the change left alone cannot pass for a clean result.
func (l *linter) read(ctx context.Context, w workspace, out output) ([]sdk.Finding, error) {
	if err := l.crashed(out); err != nil {
		return nil, err
	}
	diagnostics, err := l.parse(w, out)
	if err != nil {
		return nil, err
	}
	var findings []sdk.Finding
	for _, f := range diagnostics {
		if f.Severity == "" {
			f.Severity = l.Severity
		}
		switch {
		case f.Category == "typecheck" && l.golangci():
			return nil, fmt.Errorf("could not analyse code that does not compile: %s:%d: %s", f.Path, f.Line, f.Body)
		case f.Path == "" && f.Severity.Rank() >= sdk.High.Rank():
			return nil, fmt.Errorf("reported an error that names no file: %s", f.Title)
		case f.Path == "":
			hclog.FromContext(ctx).Warn("left out a diagnostic that names no file", "message", f.Title)
			continue
		}
		name, inside, err := w.locate(f.Path)
		if err != nil {
			return nil, err
		}
		if f.Path = name; inside {
			findings = append(findings, f)
		}
	}
	if out.code != 0 && len(findings) == 0 {
		return nil, fmt.Errorf("exited with code %d, "+
			"and printed no diagnostic for a file of the repository that reads as %s", out.code, l.Format)
	}
	if len(diagnostics) == 0 && l.Format == "errorformat" {
		if line := w.mention(out); line != "" {
			return nil, fmt.Errorf("printed a place in a changed file that no pattern reads (%s); "+
				"set options.errorformat", clip(line, 300))
		}
	}
	return slices.DeleteFunc(findings, func(f sdk.Finding) bool { return !w.keeps(l.Filter, f) }), nil
}

// place is a file's name with a line, as in a.py:2 or a.ts(2,1).
var place = regexp.MustCompile(`([^\s/\\:()'"]+)[:(]\d`)

// mention returns a line of output that points into a changed file, or "".
func (w workspace) mention(out output) string {
	names := map[string]bool{}
	for name := range w.added {
		names[path.Base(name)] = true
	}
	for line := range strings.Lines(out.stdout + "\n" + out.stderr) {
		if match := place.FindStringSubmatch(line); match != nil && names[match[1]] {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

// workspace is where a linter runs.
type workspace struct {
	// root is the checkout, and dir the working folder in it.
	root, dir string
	// added holds the added lines of each changed file, in order.
	added map[string][]int
}

func addedLines(files []sdk.File) map[string][]int {
	added := map[string][]int{}
	for _, file := range files {
		lines := added[file.Path]
		for number := range file.Added() {
			lines = append(lines, number)
		}
		added[file.Path] = lines
	}
	return added
}

// locate turns a path as the linter printed it into one from the repository's root.
func (w workspace) locate(printed string) (name string, inside bool, err error) {
	tries := []string{filepath.Join(w.dir, printed), filepath.Join(w.root, printed)}
	if filepath.IsAbs(printed) {
		resolved, _ := filepath.EvalSymlinks(filepath.Dir(printed))
		tries = []string{filepath.Join(resolved, filepath.Base(printed))}
	}
	for _, file := range tries {
		name, inside := within(w.root, file)
		_, changed := w.added[name] // A deleted file is not on the disk.
		if _, err := os.Lstat(file); err == nil || changed {
			return name, inside, nil
		}
	}
	return "", false, fmt.Errorf("named the file %q, which does not exist; "+
		"have it print paths that are absolute or start at options.dir", printed)
}

func within(dir, file string) (string, bool) {
	name, err := filepath.Rel(dir, file)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}

func (w workspace) keeps(filter string, f sdk.Finding) bool {
	lines, changed := w.added[f.Path]
	if filter == "all" || !changed {
		return filter == "all"
	}
	if filter == "files" || f.Line <= 0 || strings.EqualFold(f.Side, "old") {
		return true
	}
	next, _ := slices.BinarySearch(lines, f.Line)
	return next < len(lines) && lines[next] <= max(f.Line, f.EndLine)
}

// maxArguments, in bytes, keeps a command line under the limit of Windows, which is the lowest.
const maxArguments = 24 << 10

// arguments returns the changed files under the working folder, in batches.
func (w workspace) arguments(files []sdk.File) [][]string {
	var batches [][]string
	size := maxArguments
	for _, file := range files {
		name, inside := within(w.dir, filepath.Join(w.root, file.Path))
		if !inside || file.Change == "deleted" || file.Type == "symlink" || file.Type == "submodule" {
			continue
		}
		// These start an option, or name a file of options.
		if strings.ContainsAny(name[:1], "-+@") {
			name = "./" + name
		}
		if size += len(name) + 3; size > maxArguments {
			batches, size = append(batches, nil), len(name)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], name)
	}
	return batches
}
