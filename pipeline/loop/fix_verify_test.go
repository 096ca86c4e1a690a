//go:build unix

package loop_test

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/loop"
)

// findUntilMended raises both bugs while a.txt has its own, and then none.
const findUntilMended = `{kind: review, file: a.txt, contains: bug, findings: [` + findA + `, ` + findB + `]},
  {kind: review}`

func TestFixOnARedSuiteKeepsItsFixesAndIsNotVerified(t *testing.T) {
	b := newBench(t, findUntilMended, `{kind: fix, file: a.txt, edits: [{path: a.txt, new: good}]}`,
		`{kind: fix, edits: [{path: b.txt, new: good}]}`)
	b.job.Verify = []string{"test -e ../mended"}
	result := b.fix(loop.Blocked, "already before any edit", "NOT verified", "2 VERIFIED_FIX")
	if b.holds("a.txt", "good", "b.txt", "good"); strings.Contains(result.Notes, "Verification pass") {
		t.Errorf("a red round is called verified:\n%s", result.Notes)
	}
	b.fix(loop.Blocked, "as it did already before the fixes")
	b.write("../mended", "")
	b.fix(loop.Clean, "Verification passes now")
}

func TestFixWithNoCommandPassesNothing(t *testing.T) {
	b := newBench(t, findUntilMended, mendA, mendB)
	b.fix(loop.Clean, "Nothing was verified")
	b.job.Verify = []string{"false"}
	b.fix(loop.Blocked, "verification fails")
}

func TestFixKeepsTheFixesThatPass(t *testing.T) {
	const findC = `{path: c.txt, line: 1, severity: high, title: Bug C, body: Scripted., confidence: 90}`
	b := newBench(t, `{kind: review, findings: [`+findA+`, `+findB+`, `+findC+`]}`,
		`{kind: fix, file: a.txt, edits: [{path: a.txt, new: good}]}`,
		`{kind: fix, file: b.txt, edits: [{path: b.txt, new: worse}]}`,
		`{kind: fix, file: c.txt, edits: [{path: c.txt, new: good}]}`)
	b.write("c.txt", "bug c\n")
	b.job.Verify = []string{"false", "! grep worse b.txt"} // One that is always red hides no other.
	var stop func()
	b.on = func(_ pipeline.Event, cancel func()) { stop = cancel }
	b.job.Say = func(line string) {
		if strings.Contains(line, "fixes of group-1, group-2") {
			stop()
		}
	}
	b.fix(loop.Blocked, "interrupted")
	b.job.Say = nil
	b.fix(loop.Blocked, "Kept the fixes of group-1, group-3, and took back those of group-2", "NOT verified")
	b.called()
	b.holds("a.txt", "good", "b.txt", "bug b\n", "c.txt", "good")

	b.write("b.txt", "mine\n")
	if _, err := b.undo(); err != nil {
		t.Fatal(err)
	}
	b.holds("a.txt", "bug a\n", "b.txt", "mine\n", "c.txt", "bug c\n")
}

func TestFixOfARequestKeepsForgeTokensFromTheCommandsAndCountsItsCost(t *testing.T) {
	t.Setenv("EMPANEL_FORGE_TOKEN", "dummy")
	t.Setenv("GITLAB_TOKEN", "dummy")
	b := newSerialBench(t, findUntilMended, mendA,
		`{kind: fix, usage: {input: 700, cost_usd: 2}, edits: [{path: b.txt, new: good}]}`,
		`{kind: recheck, usage: {input: 50, cost_usd: 1}}`)
	b.gate, b.job.Verify = true, []string{`echo "$EMPANEL_FORGE_TOKEN$GITLAB_TOKEN${PATH:+path}" >>../seen`}
	usage := b.fix(loop.Clean).Usage
	if b.holds("../seen", "path\npath\n"); usage.Calls != b.started || usage.CostUSD != 3 || usage.Input < 750 {
		t.Errorf("%d calls were made, and the usage is %+v", b.started, usage)
	}
}

func TestFixRefusesAReviewThatCannotBegin(t *testing.T) {
	b := newBench(t, mendA, mendB)
	for says, stage := range map[string]string{
		"never runs without a sandbox": "{kind: prove, sandbox: [no-such-sandbox]}",
		"no-such-plugin":               "{name: owners, kind: filter, plugin: no-such-plugin}",
	} {
		b.write("../config.yaml", `{extends: none, executor: script, reviewers: {solo: {prompt: Find bugs.}},
  executors: {script: {options: {file: script.yaml}}}, stages: [{kind: review}, `+stage+`]}`)
		if b.fix(refused, says); b.started > 0 {
			t.Errorf("%d calls were made", b.started)
		}
	}
}
