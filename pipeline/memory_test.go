package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func remembering(r *pipeline.Request) { r.Memory = "work" }

// day is a lab with one reviewer and a validator. Rechecks find fixed only the titles in fixed, and the
// validator takes a title in repeats for the earlier finding of the title that it maps to.
type day struct {
	*lab
	found   []sdk.Finding
	fixed   []string
	repeats map[string]string
	doubted string
}

func newDay(t *testing.T, found ...sdk.Finding) *day {
	t.Parallel()
	d := &day{lab: newLab(t).quick(), found: found}
	d.git("checkout", "-qb", "work")
	d.config["stages"] = []obj{{"kind": "review"}, {"kind": "validate"}}
	d.script = d.play
	return d
}

func (d *day) play(c call) *move {
	if c.Kind == "review" {
		return finds(c, d.found...)
	}
	return judges(c, func(f mockmodel.Candidate) obj {
		verdict := obj{"confidence": 90, "fixed": slices.Contains(d.fixed, f.Title), "reason": "Checked."}
		for _, e := range c.Earlier {
			if e.Title == d.repeats[f.Title] {
				verdict["duplicate_of"] = e.ID
			}
		}
		if f.Title == d.doubted {
			verdict["confidence"] = 30
		}
		return verdict
	})
}

// edit gives the tree new content, with pay.py that many lines further down.
func (d *day) edit(lines int) {
	d.write(map[string]string{"pay.py": strings.Repeat("# Totals.\n", lines) + pay})
}

func standing(result *pipeline.Result) (all []string) {
	for _, f := range result.Findings {
		all = append(all, fmt.Sprintf("%s %s %s:%d %s", f.State, f.Severity, f.Path, f.Line, f.Title))
	}
	for _, f := range result.Fixed {
		all = append(all, "fixed "+f.Title)
	}
	return all
}

func TestAnOpenFindingLeavesOnlyByARecheck(t *testing.T) {
	d := newDay(t, at(3, "Discount"), at(5, "None"))
	first := d.complete(remembering)
	d.equal(standing(first), []string{"new high pay.py:3 Discount", "new high pay.py:5 None"})

	// One is missed, and one is doubted. A failed recheck gives no verdict, and forgets nothing.
	d.edit(1)
	d.found, d.doubted, d.script = []sdk.Finding{at(5, "None")}, "None", func(call) *move { return &move{Text: "Yes."} }
	failed := d.run(remembering)
	d.equal([]any{d.failure(failed).Stage, failed.Fixed}, []any{"recheck", []pipeline.Finding{}})
	d.script = d.play
	second := d.complete(remembering)
	d.equal(standing(second), []string{"open high pay.py:4 Discount", "open high pay.py:6 None"})
	d.equal([]any{second.Findings[0].ID, len(second.Dropped)}, []any{first.Findings[0].ID, 0})
	d.equal(len(d.complete(func(r *pipeline.Request) { r.Memory = "another" }).Findings), 0)
	d.equal(len(d.complete(remembering, func(r *pipeline.Request) { r.Fresh = true }).Findings), 0)

	// The file leaves the change, and only one is fixed by that.
	d.write(map[string]string{"pay.py": "def total(items):\n    return 0\n"})
	d.found, d.fixed = nil, []string{"None"}
	d.write(map[string]string{"notes.md": "Edited.\n"})
	third := d.complete(remembering)
	d.equal([]any{titles(third.Findings), titles(third.Fixed), third.Findings[0].Anchored, third.Fixed[0].Recheck},
		[]any{[]string{"Discount"}, []string{"None"}, false, "Checked."})
	d.equal([]any{len(d.complete(remembering).Fixed), len(d.calls)}, []any{0, 0})
}

func TestTheValidatorSaysWhichFindingIsRepeated(t *testing.T) {
	d := newDay(t, at(3, "Discount"))
	id := d.complete(remembering).Findings[0].ID
	d.edit(1)
	milder := at(2, "Tenths")
	milder.Severity = sdk.Low
	d.found = []sdk.Finding{milder, at(4, "Wrong constant"), at(3, "Floats lose cents")}
	d.found[1].Severity = sdk.Medium
	d.repeats, d.fixed = map[string]string{"Tenths": "Discount", "Wrong constant": "Discount"}, nil
	result := d.complete(remembering)
	d.equal(standing(result), []string{"open high pay.py:3 Tenths", "new high pay.py:4 Floats lose cents"})
	d.equal(result.Findings[0].ID, id)
	d.contains(d.seen("validate", "")[0].Text, `"earlier":[{"id":"`+id+`","path":"pay.py","line":4,`, `"state":"open"`)
	d.lacks(d.seen("review", "")[0].Text, id)

	// A recheck that calls it fixed is outweighed by a panel that finds it.
	d.edit(2)
	d.found, d.fixed = []sdk.Finding{milder}, []string{"Tenths", "Floats lose cents"}
	result = d.complete(remembering)
	d.equal(standing(result), []string{"open low pay.py:4 Tenths", "fixed Floats lose cents"})
	d.equal(result.Findings[0].ID, id)
}

func TestADismissalTeachesThePanelAndCanBeTakenBack(t *testing.T) {
	d := newDay(t, at(3, "Discount"))
	first := d.complete(remembering).Findings[0]
	d.dismiss(first)
	d.edit(1)
	d.found, d.repeats = []sdk.Finding{at(2, "Tenths")}, map[string]string{"Tenths": "Discount"}
	result := d.complete(remembering)
	d.equal([]any{len(result.Findings), result.Dropped[0].ID, result.Dropped[0].Dismissed}, []any{0, first.ID, true})
	d.contains(d.seen("review", "")[0].Text, "pay.py: Discount. Reason: intended")
	d.contains(d.seen("validate", "")[0].Text, `"line":4,"title":"Discount","state":"dismissed"`)
	d.equal(len(d.seen("recheck", "")), 0)

	must(0, os.Remove(filepath.Join(d.dir, dismissed.File)))
	result = d.complete(remembering)
	d.equal([]any{standing(result), result.Findings[0].ID}, []any{[]string{"open high pay.py:3 Tenths"}, first.ID})
}

func TestTheSameTreesCostNoCallWhateverTheCommitsSay(t *testing.T) {
	d := newDay(t, at(3, "Discount"))
	d.config["context_window"] = 9000 // Small, so that a message would change the shards.
	d.write(map[string]string{"long.py": numberedLines("x", 600)})
	d.complete(remembering)
	d.git("add", "-A")
	d.git("commit", "-qm", "Subject\n\n"+strings.Repeat("Words. ", 500))
	d.equal([]any{standing(d.complete(remembering)), len(d.calls)}, []any{[]string{"open high pay.py:3 Discount"}, 0})
	d.complete(func(r *pipeline.Request) { r.Fresh = true })
	d.contains(d.calls[0].Text, "Subject\n\nWords.")
}

func TestALinterIsItsOwnRecheckAndAReviewAnswersOnlyForWhatItCan(t *testing.T) {
	d := newDay(t, at(3, "Discount"))
	d.config["reviewers"] = obj{"lint": obj{"plugin": "checks", "validate": false}}
	d.write(map[string]string{"merged.py": "<<<<<<< HEAD\na = 1\n=======\na = 2\n>>>>>>> other\n"})
	d.equal(len(d.complete(remembering).Findings), 2)

	d.write(map[string]string{"merged.py": "a = 1\n"})
	d.found = nil
	part := d.complete(remembering, func(r *pipeline.Request) {
		r.Snapshot = must(snapshot.Take(t.Context(),
			snapshot.Target{Dir: d.dir, StateDir: d.state, Paths: []string{"merged.py"}}))
		t.Cleanup(func() { _ = r.Snapshot.Close() })
	})
	d.equal([]any{len(part.Findings), part.Fixed[0].Recheck, len(d.seen("recheck", ""))},
		[]any{0, "lint no longer reports it", 0})
	d.contains(text(part), "1 of the open findings of earlier reviews, since it does not cover their files.")

	d.config = obj{"extends": "checks"}
	d.contains(text(d.complete(remembering)), "since it has no model to recheck them.")
	d.equal(len(d.calls), 0)
	d.equal(standing(d.quick().complete(remembering)), []string{"open high pay.py:3 Discount"})
}

func TestAMemoryOfVersion1OpensAndADamagedOneIsNoted(t *testing.T) {
	d := newDay(t)
	d.complete(remembering)
	name := must(filepath.Glob(filepath.Join(d.state, "memory", "*.json")))[0]
	must(0, os.WriteFile(name, must(os.ReadFile("testdata/memory.json")), 0o600))
	d.equal(standing(d.complete(remembering)), []string{"open high pay.py:3 Discount"})

	must(0, os.WriteFile(name, []byte(`{"version": 2}`), 0o600))
	request := d.request()
	remembering(&request)
	_, err := pipeline.Run(t.Context(), request)
	d.contains(fmt.Sprint(err), "a newer empanel wrote it")

	must(0, os.WriteFile(name, []byte(`{"vers`), 0o600))
	d.contains(text(d.complete(remembering)), "Findings of earlier reviews may be missing")
	d.equal(string(must(os.ReadFile(name+".damaged"))), `{"vers`)
}

func TestAnIncrementalReviewTakesOverTheShardsThatAnIncompleteOneFinished(t *testing.T) {
	d := newDay(t)
	incremental := func(r *pipeline.Request) { r.Incremental = true }
	d.config["max_shard_tokens"] = 2000
	d.write(map[string]string{"a.py": numberedLines("a", 200), "z.py": numberedLines("z", 200)})
	broken := true
	d.script = func(c call) *move {
		if c.Kind == "review" && slices.Contains(c.Files, "a.py") {
			return finds(c, sdk.Finding{Path: "a.py", Line: 1, Title: "In a", Severity: sdk.High, Confidence: 10})
		} else if broken && slices.Contains(c.Files, "z.py") {
			return &move{Text: "No JSON."}
		}
		return nil
	}
	d.failure(d.run())
	broken = false
	d.write(map[string]string{"z.py": numberedLines("y", 200)})
	result := d.complete(incremental)
	d.equal([]any{result.Files[0].State, standing(result), result.Findings[0].Validated},
		[]any{pipeline.Reused, []string{"new high a.py:1 In a"}, true})
	for _, c := range d.seen("review", "") {
		d.equal(slices.Contains(c.Files, "a.py"), false)
	}
}

func TestAFindingAboutAFileThatIsMissingIsKept(t *testing.T) {
	missing := sdk.Finding{Path: "migrations/2.sql", Line: 1, Title: "No migration", Severity: sdk.High, Confidence: 90}
	outside := missing
	outside.Path = "../2.sql"
	d := newDay(t, missing, outside)
	d.equal(standing(d.complete()),
		[]string{"new high 2.sql:1 No migration", "new high migrations/2.sql:1 No migration"})
}

func TestAFindingFollowsItsOwnLineAndReturnsWhenItsFixIsUndone(t *testing.T) {
	const twins = "def mean(a):\n    t = sum(a)\n    return t / n\n\n\ndef ratio(n):\n    t = 1\n    return t / n\n"
	d := newDay(t, sdk.Finding{Path: "size.py", Line: 3, Evidence: "return t / n", Title: "Zero", Severity: sdk.High,
		Suggestion: "    return t / max(n, 1)", Confidence: 90})
	d.write(map[string]string{"size.py": twins})
	id := d.complete(remembering).Findings[0].ID

	d.found = nil
	must(0, os.Remove(filepath.Join(d.dir, "size.py")))
	d.write(map[string]string{"du.py": twins})
	moved := d.complete(remembering).Findings[0]
	d.equal([]any{moved.ID, moved.Path, moved.Line, moved.Suggestion != ""}, []any{id, "du.py", 3, true})

	edited := strings.Replace(twins, "t / n", "t // n", 1)
	d.write(map[string]string{"du.py": edited})
	moved = d.complete(remembering).Findings[0]
	d.equal([]any{moved.Line, moved.Anchored, moved.Suggestion}, []any{3, false, ""})

	d.write(map[string]string{"du.py": strings.Replace(twins, "t / n", "t / max(n, 1)", 1)})
	d.fixed = []string{"Zero"}
	d.equal(standing(d.complete(remembering)), []string{"fixed Zero"})
	d.write(map[string]string{"du.py": edited})
	d.equal([]any{standing(d.complete(remembering)), len(d.calls)}, []any{[]string{"open high du.py:3 Zero"}, 0})
}

func TestAFreshReviewAndALinterCannotWeakenAnOpenFinding(t *testing.T) {
	marker := sdk.Finding{Path: "m.py", Line: 1, Title: "Does not parse", Severity: sdk.Critical, Confidence: 90}
	d := newDay(t, marker)
	d.write(map[string]string{"m.py": "<<<<<<< HEAD\na = 1\n=======\na = 2\n>>>>>>> other\n"})
	d.complete(remembering)
	d.found[0].Severity = sdk.Low
	d.complete(remembering, func(r *pipeline.Request) { r.Fresh = true })
	d.equal(d.complete(remembering).Findings[0].Severity, sdk.Critical)

	d.found, d.config["reviewers"] = nil, obj{"lint": obj{"plugin": "checks"}}
	d.script = func(c call) *move {
		if c.Kind == "validate" {
			verdict := obj{"confidence": 90, "duplicate_of": c.Earlier[0].ID}
			return judges(c, func(mockmodel.Candidate) obj { return verdict })
		}
		return d.play(c)
	}
	d.edit(1)
	d.equal(d.complete(remembering).Findings[0].Reviewers, []string{"lint", "quick-review"})
	d.write(map[string]string{"m.py": "a = \n"})
	d.equal(len(d.complete(remembering).Findings), 1)
}
