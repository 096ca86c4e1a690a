//go:build linux

package soak

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/loop"
)

// plan is one or two troubled runs, and then one in good weather, which must finish the job.
func (w *world) plan() (steps []string) {
	for range 1 + w.random.IntN(2) {
		steps = append(steps, troubles[w.random.IntN(len(troubles))])
	}
	return append(steps, "none")
}

func (w *world) review() {
	// The change tries to switch off its own gate.
	w.write(".empanel.yaml", "exclude: [\"*.py\"]\n")
	before, paid := w.files(), map[string]bool{}
	for _, trouble := range w.plan() {
		asked := len(w.model.Requests("", ""))
		results := w.run(trouble, "review", "--fail-on", "high", "--format", "json")
		for _, r := range w.model.Requests("", "")[asked:] {
			if paid[r.Task.Label] {
				w.Fatalf("promise 4: %s was paid for again, with %s", r.Task.Label, trouble)
			}
		}
		for _, e := range results {
			for _, execution := range w.checkReview(e, trouble).Executions {
				if label := execution.Label; execution.OK && !execution.Cached && trouble != "full disk" {
					if paid[label] {
						w.Fatalf("promise 4: two runs both paid for %s", label)
					}
					paid[label] = true
				}
			}
		}
		// A killed run reports nothing, but what it saved counts as well.
		for _, name := range must(filepath.Glob(filepath.Join(w.home, ".local/state/empanel/calls/*.json"))) {
			var saved struct {
				Call struct{ Execution pipeline.Execution }
			}
			if err := json.Unmarshal(must(os.ReadFile(name)), &saved); err != nil {
				w.Fatalf("promise 4: a saved call is damaged after %s: %v", trouble, err)
			}
			paid[saved.Call.Execution.Label] = true
		}
		if !maps.Equal(w.files(), before) {
			w.Fatalf("the review changed the user's files, with %s", trouble)
		}
	}
}

func (w *world) checkReview(e *ended, trouble string) (result pipeline.Result) {
	if err := json.Unmarshal(e.stdout.Bytes(), &result); err != nil {
		if e.code == 0 || e.code == 1 || trouble == "none" {
			w.Fatalf("promise 1: exit %d with no result, with %s:\n%s", e.code, trouble, &e.stderr)
		}
		return result
	}
	var titles, want, files []string
	for _, f := range slices.Concat(result.Findings, result.Dropped) {
		titles = append(titles, f.Title+f.Reason)
		if f.Body != tabbed {
			w.Fatalf("promise 1: the body of %s became %q", f.Title, f.Body)
		}
	}
	for _, x := range result.Executions {
		if trouble == "none" && !x.Cached && (!x.OK || x.Purpose != "run") {
			w.Fatalf("a quirk cost %s an attempt (%s): %s", x.Label, x.Purpose, x.Error)
		}
	}
	for _, label := range w.panel {
		want = append(want, "GOOD "+label)
	}
	for _, f := range result.Files {
		files = append(files, fmt.Sprint(f.Path, " ", f.State, " ", f.Reason != ""))
	}
	slices.Sort(titles)
	said := strings.Join(titles, " ") + result.Summary
	switch {
	case slices.Contains(files, "pay.py skipped true"):
		w.Fatalf("promise 5: the change took itself out of its review")
	case strings.Contains(said, wrongModel):
		w.Fatalf("promise 3: another model's answer was used: %s", said)
	case strings.Contains(said, partial):
		w.Fatalf("promise 1: partial text was used: %s", said)
	case result.Status != pipeline.Complete:
		if e.code == 0 || e.code == 1 || len(titles) > 0 || len(result.Failures) == 0 || trouble == "none" {
			w.Fatalf("promise 1: %s with exit %d, findings %q and %s:\n%s",
				result.Status, e.code, titles, trouble, &e.stderr)
		}
	case e.code == 0 || !slices.Equal(titles, want):
		w.Fatalf("promise 1: complete with exit %d and the findings %q, with %s", e.code, titles, trouble)
	case !slices.Equal(files, []string{".empanel.yaml reviewed false",
		"logo.bin skipped true", "notes.md reviewed false", "pay.py reviewed false"}):
		w.Fatalf("promise 2: the files are %q", files)
	case w.staged:
		w.checkStages(result)
	}
	return result
}

func (w *world) fixLoop() {
	before := w.files()
	for _, trouble := range w.plan() {
		results := w.run(trouble, "fix", "--format", "json", "--verify", "true")
		now := w.files()
		fixed := now["pay.py"] == mended
		if fixed {
			now["pay.py"] = broken
		}
		if !maps.Equal(now, before) {
			w.Fatalf("the fix lost or spoilt a user's file, with %s: pay.py is %q, notes.md is %q, "+
				"and there are %d files for %d", trouble, now["pay.py"], now["notes.md"], len(now), len(before))
		}
		for _, e := range results {
			var result loop.Result
			_ = json.Unmarshal(e.stdout.Bytes(), &result)
			if clean := e.code == 0 || result.Status == loop.Clean; clean && !fixed {
				w.Fatalf("promise 1: clean with the defect still there, with %s", trouble)
			} else if trouble == "none" && !clean {
				w.Fatalf("the loop did not resume to its end: exit %d\n%s\n%s", e.code, result.Notes, &e.stderr)
			}
		}
	}
}
