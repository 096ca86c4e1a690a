package report

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// writeQuickfix writes a line for each remark as a C compiler would, which editors read with no set-up.
func writeQuickfix(w io.Writer, r *pipeline.Result, options Options) error {
	var first, last strings.Builder
	for _, a := range annotations(r) {
		out, text := &first, a.title
		switch a.rule {
		case ruleFinding, ruleFixed:
			text += " (id " + a.id + ")"
		case ruleIncomplete:
			if len(r.Failures) > 0 {
				e := mostTelling(r.Failures)
				text += fmt.Sprintf(" %s failed (empanel show says more): %.300s", e.Label, e.Error)
			}
		case ruleScripted:
			out = &last // An editor jumps to the first line.
		}
		// Vim takes a word in double quotes for the file's name, if a number and a colon follow it.
		fmt.Fprintf(out, "%s:%d:1: %s: %s\n", Line(seenFrom(options.Dir, r.Change.Dir, a.path)), max(a.line, 1),
			a.level("error", "warning", "note"), strings.ReplaceAll(Line(text), `"`, "'"))
	}
	_, err := io.WriteString(w, first.String()+last.String())
	return err
}

// seenFrom gives a path of the work tree at root as one from dir, if dir is in that tree.
func seenFrom(dir, root, path string) string {
	if below, err := filepath.Rel(root, dir); err == nil && root != "" && filepath.IsLocal(below) {
		if seen, err := filepath.Rel(below, filepath.FromSlash(path)); err == nil {
			return seen
		}
	}
	return path
}
