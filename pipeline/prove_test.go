package pipeline_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// These scripted proofs are the tests' own, so env stands in for a sandbox. `make test-sandbox` tests the real one.
func (l *lab) proving(keys obj) *lab {
	prove := obj{"kind": "prove", "sandbox": []string{"env"}}
	maps.Copy(prove, keys)
	l.quick().config["stages"] = []obj{{"kind": "review"}, {"kind": "validate"}, prove}
	return l
}

// showsDiscount fails on the lab's head, passes on its base, and never prints the same twice.
var showsDiscount = obj{
	"files":   obj{"t/proof.sh": `if grep -q '/ 10$' pay.py; then echo "WRONG TOTAL in $$"; exit 1; fi`},
	"command": "sh t/proof.sh", "expect": "WRONG TOTAL",
}

func proves(c call, proof func(title string) obj) *move {
	var proofs []obj
	for _, candidate := range c.Candidates {
		p := maps.Clone(proof(candidate.Title))
		p["id"], proofs = candidate.ID, append(proofs, p)
	}
	return &move{Text: string(must(json.Marshal(obj{"proofs": proofs})))}
}

func proofStates(findings []pipeline.Finding) (all []string) {
	for _, f := range findings {
		all = append(all, fmt.Sprintf("%s: %s %s, %d tries", f.Title, f.Proof.State, f.Proof.Base, f.Proof.Tries))
	}
	return all
}

func TestTheHostRunsEachProofOnBothTrees(t *testing.T) {
	t.Parallel()
	l := newLab(t).proving(obj{"only_reproduced": true})
	slight := at(6, "Slight")
	slight.Severity = sdk.Low
	reviewers := says(map[string][]sdk.Finding{"quick-review": {
		at(1, "Old"), at(2, "Race"), at(3, "Doubted"), at(4, "Disproved"), at(5, "Rigged"), slight,
	}})
	l.script = func(c call) *move {
		switch c.Kind {
		case "validate":
			return judges(c, func(f mockmodel.Candidate) obj {
				return obj{"confidence": 95 - map[string]int{"Doubted": 35, "Disproved": 95}[f.Title]}
			})
		case "prove":
			return proves(c, func(title string) obj {
				switch {
				case title == "Race":
					return obj{"cannot": "It needs two machines."}
				case title == "Rigged" && c.Nth == 1:
					return obj{"command": "rm notes.md; grep discount pay.py && false", "expect": "discount"}
				case title == "Rigged" && c.Nth > 0:
					return obj{"command": "echo >>pay.py; grep discount pay.py && false", "expect": "discount"}
				case title == "Rigged":
					return obj{"files": obj{"./pay.py": ""}, "command": "echo X; false", "expect": "X"}
				case title == "Old" && c.Nth == 0:
					return obj{"command": "echo WRONG $$; false", "expect": "WRONG"}
				case title == "Doubted" && c.Nth == 1:
					return showsDiscount
				}
				return obj{"command": "echo NO-COMPILE $$; false", "expect": "WRONG"}
			})
		}
		return reviewers(c)
	}
	want := []string{
		"Doubted: reproduced passes, 2 tries", "Old: not_reproduced shows, 3 tries", "Race: not_tried , 1 tries",
		"Rigged: not_reproduced , 3 tries", "Slight: not_tried , 0 tries",
	}
	result := l.complete()
	l.equal([]any{proofStates(result.Findings), titles(result.Dropped)}, []any{want, []string{"Disproved"}})
	l.contains(l.seen("prove", "")[1].Text, "NO-COMPILE", "the base shows it too", "pay.py is the project's own file")
	l.equal(len(l.seen("prove", "")[2].Candidates), 2)
	l.contains(l.seen("prove", "")[2].Text, "it edits the project's own notes.md")
	l.contains(result.Findings[3].Proof.Reason, "it edits the project's own pay.py")
	for _, format := range []string{"text", "markdown", "html", "sarif"} {
		var out strings.Builder
		must(0, report.Write(&out, result, report.Options{Format: format}))
		l.contains(out.String(), "reproduced", "passes on the base", "$ sh t/proof.sh", "WRONG TOTAL in")
	}
	l.contains(report.Comment(result.Findings[0], ""), "HIGH, reproduced", "$ sh t/proof.sh", "t/proof.sh")
	rest := &pipeline.Result{Findings: result.Findings[1:3]}
	l.equal([]bool{result.Reaches(sdk.High), rest.Reaches(sdk.Low)}, []bool{true, false})
	l.equal(result.Findings[3].Advisory, false) // Its proof came to no result.

	// The proofs run again and print something else, and still no call is paid for.
	l.equal([]any{proofStates(l.complete().Findings), len(l.calls)}, []any{want, 0})
}

func TestAFindingThatThereWasNoRoomToProveStillFailsTheGate(t *testing.T) {
	t.Parallel()
	l := newLab(t).proving(obj{"only_reproduced": true, "max_proofs": 1})
	reviewers := says(map[string][]sdk.Finding{"quick-review": {at(2, "First"), at(3, "Second")}})
	l.script = func(c call) *move {
		if c.Kind == "prove" {
			return proves(c, func(string) obj { return obj{"cannot": "No."} })
		}
		return reviewers(c)
	}
	found := l.complete().Findings
	l.equal([]any{found[0].Advisory, found[1].Advisory, found[1].Proof.Reason}, []any{true, false, "max_proofs is 1"})
}

func TestWithoutItsAgentItsSetUpOrItsSandboxAProveStageGivesNoVerdict(t *testing.T) {
	t.Parallel()
	l := newLab(t).proving(nil)
	proof, reviewers := obj{"command": "true"}, says(map[string][]sdk.Finding{"quick-review": {at(3, "Discount")}})
	l.script = func(c call) *move {
		if c.Kind == "prove" {
			return proves(c, func(string) obj { return proof })
		}
		return reviewers(c)
	}
	l.contains(l.failure(l.run()).Error, `needs "command" and "expect"`)
	proof = showsDiscount
	l.contains(l.failure(l.proving(obj{"setup": "echo NO-DEPS; exit 4"}).run()).Error, "exited with 4", "NO-DEPS")
	proof = obj{"cannot": "No."}
	l.contains(l.failure(l.run(func(r *pipeline.Request) { r.Fresh = true })).Error, "NO-DEPS")
	l.calls = nil
	_, err := pipeline.Run(l.Context(), l.proving(obj{"sandbox": []string{"no-such-sandbox"}}).request())
	l.contains(fmt.Sprint(err, len(l.calls)), "never runs without a sandbox", "no-such-sandbox")
	l.equal(len(l.calls), 0)
}

func TestAFindingIsNotFixedWhileItsProofShowsIt(t *testing.T) {
	t.Parallel()
	l := newLab(t).proving(nil)
	earlier := pipeline.Finding{ID: "earlier", Finding: at(3, "Discount")}
	must(0, json.Unmarshal(must(json.Marshal(showsDiscount)), &earlier.Proof))
	earlier.Proof.State = pipeline.Reproduced
	recheck := func(r *pipeline.Request) { r.Recheck = []pipeline.Finding{earlier} }

	// The scripted agent would call it fixed, and a fixer has put a toothless test in the proof's place.
	l.write(map[string]string{"t/proof.sh": "true\n"})
	l.equal(l.complete(recheck).Rechecks,
		[]pipeline.Recheck{{ID: "earlier", Reason: "its proof still shows the defect"}})
	l.equal(len(l.seen("recheck", "")), 0)
	l.write(map[string]string{"pay.py": strings.Replace(pay, "/ 10", "/ 100", 1)})
	l.equal([]any{l.complete(recheck).Rechecks[0].Fixed, len(l.seen("recheck", ""))}, []any{true, 1})

	earlier.Proof.Command = "echo OTHER WRONG RESULT; false"
	l.contains(l.complete(recheck).Rechecks[0].Reason, "its proof fails in another way")
	l.contains(l.seen("recheck", "")[0].Text, "the defect:\nOTHER WRONG RESULT", "t/proof.sh:")
}
