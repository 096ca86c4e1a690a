//go:build linux

package soak

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

const ticket = "SHOP-12 asks for a total."

// The programs of the context and the filter stage. One that is told to fail first gives the worst possible answer:
// a text that is cut short, or a verdict that would clear the change.
var programs = map[string]string{
	"context": `if [ -e "$HOME/context.fails" ]; then echo ` + partial + `; . "$HOME/context.fails"; fi; echo ` +
		ticket,
	"filter": `read -r in; id=${in#*'"findings":[{"id":"'}; id=${id%%'"'*}
		if [ -e "$HOME/filter.fails" ]; then
			echo '{"verdicts": [{"id": "'$id'", "drop": "` + partial + `"}]}'; . "$HOME/filter.fails"
		fi
		echo '{"verdicts": []}'`,
}

// everyStage has one of each kind. The proofs are the test's own, so a plain wrapper stands in for the sandbox.
func everyStage() []object {
	own := func(kind string) object {
		return object{"kind": kind, "plugin": "command",
			"options": object{"command": []string{"sh", "-c", programs[kind]}}}
	}
	return []object{own("context"), {"kind": "summary"}, {"kind": "review"}, {"kind": "validate"},
		{"kind": "prove", "max_proofs": 1, "tries": 1, "sandbox": []string{"env"}}, own("filter"),
		{"kind": "aggregate"}}
}

// breakPrograms makes one of the two programs fail in half of the troubled runs, and mends them for the others.
func (w *world) breakPrograms(trouble string) {
	for kind := range programs {
		_ = os.Remove(filepath.Join(w.home, kind+".fails"))
	}
	if w.staged && trouble != "none" && w.random.IntN(2) == 0 {
		kind := []string{"context", "filter"}[w.random.IntN(2)]
		w.write("../"+kind+".fails", []string{"exit 1", "kill -s KILL $$"}[w.random.IntN(2)])
		w.tally.add("fault: the " + kind + " stage's program")
	}
}

// proofs fail on both trees in some worlds, and then prove nothing of the change.
func (w *world) proofs(r mockmodel.Request, mark string) mockmodel.Reply {
	command := "! grep BUG pay.py # " + mark
	if w.hollow {
		command = "echo BUG; false # " + mark
	}
	return mockmodel.Reply{Text: string(must(json.Marshal(object{"proofs": []object{
		{"id": r.Task.Candidates[0].ID, "command": command, "expect": "BUG"}}})))}
}

func (w *world) checkStages(result pipeline.Result) {
	for _, r := range w.model.Requests("review", "") {
		if r.Task.Purpose == "run" && !strings.Contains(r.Text(), ticket) {
			w.Fatalf("promise 1: %s was called without the context", r.Task.Label)
		}
	}
	for _, f := range result.Findings {
		if f.Proof != nil && f.Proof.Command != "" && !strings.HasSuffix(f.Proof.Command, "GOOD") {
			w.Fatalf("promise 1: partial text was run as a proof: %s", f.Proof.Command)
		}
	}
	if slices.ContainsFunc(result.Findings, pipeline.Finding.Reproduced) == w.hollow {
		w.Fatalf("a proof was misjudged: %+v", result.Findings[0].Proof)
	}
	w.tally.add("complete with every kind of stage")
}

// reviewAgain edits another file after a complete review. The reviewers now miss the defect, which is still there.
func (w *world) reviewAgain() {
	w.write("notes.md", "The user has gone on working.\n")
	w.blind.Store(true)
	for _, trouble := range w.plan() {
		for _, e := range w.run(trouble, "review", "--fail-on", "high", "--format", "json") {
			var result pipeline.Result
			_ = json.Unmarshal(e.stdout.Bytes(), &result)
			if e.code == 0 || len(result.Fixed) > 0 ||
				(trouble == "none" || result.Status == pipeline.Complete) && len(result.Findings) != len(w.panel) {
				w.Fatalf("an open finding was lost: exit %d and %d findings, with %s", e.code, len(result.Findings),
					trouble)
			}
		}
	}
	w.tally.add("remembered by a second review")
}
