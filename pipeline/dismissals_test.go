package pipeline_test

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/sdk"
)

// dismiss makes these the work tree's dismissals.
func (l *lab) dismiss(findings ...pipeline.Finding) {
	set := dismissed.Set{}
	for _, f := range findings {
		set[f.ID] = dismissed.Entry{Path: f.Path, Title: f.Title, Place: f.Place, Reason: "intended"}
	}
	must(0, set.Write(l.dir))
}

func TestDismissingCostsNoCallAndOutlivesMovesAndRewording(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.git("checkout", "-qb", "work")
	l.script = says(map[string][]sdk.Finding{
		"quick-review": {at(3, "The discount is too large"), at(5, "None is returned")},
	})
	first := l.complete()
	l.dismiss(first.Findings[0])
	for range 2 { // Untracked, then committed.
		result := l.complete()
		l.equal([]any{len(l.calls), titles(result.Findings), result.Dropped[0].Reason},
			[]any{0, []string{"None is returned"}, "dismissed: intended"})
		l.equal([]string{result.Files[0].Path, result.Files[0].Reason}, []string{dismissed.File, "dismissed findings"})
		l.git("add", dismissed.File)
		l.git("commit", "--allow-empty", "-qm", "Dismiss")
	}

	l.write(map[string]string{"pay.py": "import os\n\n" + pay})
	l.script = says(map[string][]sdk.Finding{"quick-review": {at(3, "The discount is far too large")}})
	l.equal(len(l.complete().Findings), 0)

	gated := l.complete(func(r *pipeline.Request) { r.Gate = true })
	l.equal(len(gated.Findings), 1)
	l.equal(slices.ContainsFunc(gated.Notes,
		func(note string) bool { return strings.Contains(note, "rules of its review ("+dismissed.File) }), true)
}

func TestARenameToTheDismissalsHidesNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.commit(map[string]string{"needed.json": `{"version": 1}`})
	l.git("mv", "needed.json", dismissed.File)
	l.equal(l.complete().Files[0].State, pipeline.Reviewed)
}

func TestSavedRunsAreListedNewestFirst(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	first, second := l.complete(), l.complete()
	l.equal(must(pipeline.Runs(l.state)), []string{second.RunID, first.RunID})
	l.equal(must(pipeline.LoadRun(l.state, first.RunID)).Files, first.Files)
	_, err := pipeline.LoadRun(l.state, "absent")
	l.equal(errors.Is(err, fs.ErrNotExist), true)
}
