//go:build unix

package loop_test

import (
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// review is `empanel review` with a panel that raises these findings. It returns their ids by title.
func (b *bench) review(findings string) map[string]string {
	b.Helper()
	b.write("../found.yaml", `{version: 1, rules: [{kind: review, findings: [`+findings+`]}]}`)
	b.write("../review.yaml", `{extends: quick, executor: script, executors: {script: {options: {file: found.yaml}}}}`)
	state := b.path("../state")
	settings, err := config.Load(b.Context(), config.Options{File: b.path("../review.yaml"), StateDir: state})
	if err != nil {
		b.Fatal(err)
	}
	snap, err := snapshot.Take(b.Context(), snapshot.Target{Dir: b.path("."), StateDir: state})
	if err != nil {
		b.Fatal(err)
	}
	defer snap.Close()
	result, err := pipeline.Run(b.Context(), pipeline.Request{
		Snapshot: snap, Config: settings, Builtins: fixBuiltins, StateDir: state, Memory: snap.Branch,
	})
	if err != nil {
		b.Fatal(err)
	}
	ids := map[string]string{}
	for _, f := range result.Findings {
		ids[f.Title] = f.ID
	}
	return ids
}

func (b *bench) reviewed(want int) {
	b.Helper()
	if b.reviews != want {
		b.Errorf("%d reviews, want %d", b.reviews, want)
	}
}

func TestFixPutsAnObjectionToTheUser(t *testing.T) {
	b := newBench(t)
	ids := b.review(findA + ", " + findB)
	b.script("{kind: review}", `{kind: fix, file: b.txt, text: B is meant so.}`, `{kind: fix, text: "Tidied.\n`+
		`**OBJECTION `+ids["Bug A"]+`:** A is no bug.", edits: [{path: a.txt, new: tidy}]}`)
	b.fix(loop.UserDecisionRequired, "objects: A is no bug.", "objects: B is meant so.")

	b.script("{kind: review}", mendB)
	b.job.Decisions = []string{ids["Bug A"] + "=reject", ids["Bug B"] + "=fix:INSIST"}
	b.fix(loop.Clean, "1 VERIFIED_FIX, 1 REJECTED", "INSIST")
	b.holds("b.txt", "good b\n")
}

func TestAFixersReasoningIsNoObjection(t *testing.T) {
	b := newBench(t)
	b.review(findB)
	b.script("{kind: review}", `{kind: fix, text: "Perhaps B is meant so.\n</think>"}`)
	b.fix(loop.Blocked, "reasoning and no final text")
	b.script("{kind: review}", mendB)
	b.fix(loop.Clean)
}

func TestFixNeverEndsCleanOnASavedReview(t *testing.T) {
	b := newBench(t, "{kind: review}")
	ids := b.review(findA + ", " + findB)
	b.write(dismissed.File, `{"`+ids["Bug B"]+`": {"path": "b.txt", "reason": "Meant so."}, "version": 1}`)
	b.fix(loop.UserDecisionRequired, "those of the saved review", "dismissed: Meant so.")
	b.called("group-1")
	b.reviewed(0)
	b.job.Decisions = []string{ids["Bug A"] + "=reject"}
	b.fix(loop.Clean, "Attempt 2")
	b.reviewed(1)
}

func TestFixTakesUpWhatAReviewFoundAfterItsClean(t *testing.T) {
	b := newBench(t, "{kind: review}", mendA)
	b.fix(loop.Clean)
	b.review(findA)
	b.fix(loop.Clean, "1 VERIFIED_FIX")
	b.holds("a.txt", "good a\n")
}

func TestFixRemembersTheBranchAndCreatesAMissingFile(t *testing.T) {
	b := newBench(t, "{kind: review}", `{kind: fix, edits: [{path: db/1.sql, new: made}]}`,
		`{kind: recheck, verdicts: {No migration: {fixed: false}}}`)
	b.review(`{path: db/1.sql, line: 1, severity: high, title: No migration, body: Scripted., confidence: 90}`)
	b.write("a.txt", "edited since\n")
	b.on = func(e pipeline.Event, _ func()) {
		if e.Event == "unit-complete" && e.Stage == "fix" {
			b.script("{kind: review}")
		}
	}
	b.fix(loop.Clean, "1 VERIFIED_FIX")
	b.reviewed(2)
	if b.holds("db/1.sql", "made"); len(b.review("")) > 0 {
		t.Error("the branch's memory still has the finding")
	}
}

func TestFixOnly(t *testing.T) {
	const (
		lowA   = `{path: a.txt, line: 1, severity: low, title: Bug A, body: Scripted., evidence: bug a, confidence: 90}`
		fresh  = `{path: a.txt, line: 1, severity: high, title: Fresh, body: Scripted., confidence: 90}`
		bHolds = `{kind: recheck, verdicts: {Bug B: {fixed: false}}}`
	)
	b := newBench(t, `{kind: review, findings: [`+fresh+`]}`, bHolds, mendA, mendB)
	ids := b.review(lowA + ", " + findB)
	b.job.Only = []string{"nonesuch"}
	b.fix(refused, "no saved review")
	b.job.Only = []string{ids["Bug A"][:5]}
	found := b.fix(loop.UserDecisionRequired, "It is new, and --only did not choose it").State.Findings
	b.called("group-1")
	b.job.Decisions = []string{found[len(found)-1].ID + "=reject"}
	b.fix(loop.Clean, "Still open: "+ids["Bug B"])
	b.holds("a.txt", "good a\n", "b.txt", "bug b\n")

	b.job.Only = nil
	b.script("{kind: review}", mendB)
	b.fix(loop.Clean, "2 VERIFIED_FIX, 1 REJECTED, 0 DEFERRED")
	b.holds("b.txt", "good b\n")
}

func TestFixLeavesAloneWhatWasDismissedWhileItWaited(t *testing.T) {
	b := newBench(t, "{kind: review}", `{kind: fix, text: It is meant so.}`)
	id := b.review(findA)["Bug A"]
	b.fix(loop.UserDecisionRequired)
	b.write(dismissed.File, `{"`+id+`": {"path": "a.txt", "reason": "Meant so."}, "version": 1}`)
	b.script("{kind: review}", mendA)
	b.fix(loop.Clean, "1 REJECTED", "dismissed: Meant so.")
	b.holds("a.txt", "bug a\n")
}
