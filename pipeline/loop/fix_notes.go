package loop

import (
	"fmt"
	"os"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/loop/internal/worktree"
)

func paths(edits []worktree.Edit) string {
	var names []string
	for _, e := range edits {
		names = append(names, e.Path)
	}
	return strings.Join(names, ", ")
}

func (r *round) leftOver() []string {
	if len(r.Left) == 0 {
		return nil
	}
	return []string{"NOT taken back, since they changed meanwhile: " + strings.Join(r.Left, ", ")}
}

// describe says what a round did, by group and not in the order in which the fixers ended.
func (w *workspace) describe(r *round) []string {
	lines := []string{fmt.Sprintf("Round %d:", r.Attempt)}
	if red := r.red(); red != nil {
		lines = append(lines, "Verification failed already before any edit: "+strings.Join(red, "; "))
	}
	for pass := 1; pass <= r.Pass; pass++ {
		if pass > 1 {
			lines = append(lines, "Verification failed, so the fixers had one more pass:")
		}
		for _, g := range r.Groups {
			if o := r.outcomeIn(pass, g); o != nil {
				lines = append(lines, fmt.Sprintf("- %s (%s): %s", g.ID, strings.Join(g.FindingIDs, ", "), o))
			}
		}
	}
	if r.Phase == kept && len(r.Dropped) > 0 {
		lines = append(lines, fmt.Sprintf("Kept the fixes of %s, and took back those of %s.",
			strings.Join(r.Passed, ", "), strings.Join(r.Dropped, ", ")))
	}
	if len(r.Verified) > 0 {
		lines = append(lines, "Verification passed: "+strings.Join(r.Verified, "; "))
	} else if len(r.Failing) > 0 && r.Phase == kept && len(r.edits()) > 0 {
		lines = append(lines, "The edits stay, NOT verified, since this failed without them too: "+
			strings.Join(r.Failing, "; "))
	}
	if _, err := os.Stat(w.roundPath(r.Number, ".patch")); err == nil {
		lines = append(lines, "The patch is "+w.roundPath(r.Number, ".patch"))
	}
	return append(lines, r.leftOver()...)
}

// maxNamed bounds a list of discarded files, which a fixer that ran a build could make endless.
const maxNamed = 20

func (o *outcome) String() string {
	text := "edited " + paths(o.Edits)
	if o.Failure != "" {
		text = o.Failure
	} else if len(o.Edits) == 0 {
		text = fmt.Sprintf("changed nothing, and said: %.500s", strings.Join(strings.Fields(o.Answer), " "))
	}
	if n := len(o.Discarded); n > 0 {
		text += "\n  discarded its edits to " + strings.Join(o.Discarded[:min(n, maxNamed)], ", ")
		if n > maxNamed {
			text += fmt.Sprintf(" and %d more", n-maxNamed)
		}
	}
	return text
}
