package loop_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/sdk"
)

func TestBadInputIsBlockedWithAllThatIsWrong(t *testing.T) {
	l := newLab(t)
	l.contains(loop.Enter(t.Context(), loop.Host{}, []byte("\uFEFF{}")).Notes,
		"plan_path, execution_root, changed_files, language, recipe_list, skip_code_review, prior_review_notes")
	l.contains(loop.Enter(t.Context(), loop.Host{}, []byte("[")).Notes, "not a JSON object")
	for want, fields := range map[string]object{
		"skip_code_review is true":     {"skip_code_review": true},
		"not an absolute path":         {"plan_path": "plan.md"},
		"changed_files may not be":     {"changed_files": "a.py"},
		"outside the repository":       {"changed_files": []string{"../plan.md"}},
		"in neither the work tree nor": {"changed_files": []string{"a.py", "typo.py"}},
		"verification needs passed":    {"verification": object{}},
		`there is no finding "x"`:      decide("x", "fix"),
		"review_state cannot be used":  {"review_state": object{"current_phase": "clean"}},
	} {
		l.contains(l.enter(loop.Blocked, fields).Notes, want)
	}
	l.equal(l.calls(), 0)
}

func TestTheBackgroundReachesTheReviewers(t *testing.T) {
	l := newLab(t)
	l.config = object{"loop": object{"pipeline": "team", "recipes": object{"named": "named.md"}}}
	l.write("../named.md", "NAMED-RECIPE")
	l.write("../file.md", "FILE-RECIPE")
	l.write("unlisted.py", "x = 1\n")
	result := l.enter(loop.Clean, object{
		"changed_files":      []string{filepath.Join(l.repo, "a.py"), "same.py"},
		"recipe_list":        []string{"Named", "../file.md", "absent"},
		"prior_review_notes": "PRIOR", "deviation_journal_path": "/some/journal.jsonl",
		"deviation_digest": "- DIGEST\n  verbatim", "languages": "x",
	})
	l.contains(l.lastReview().Text(), "THE-PLAN", "python", "NAMED-RECIPE", "FILE-RECIPE", "PRIOR", "1+ same = 0",
		"deviation_journal_path", "/some/journal.jsonl", "deviation_digest", "- DIGEST\n  verbatim")
	l.contains(result.Notes, "bug-review, guideline-review, security-review", "(3/3)", "Attempt 1 of 3",
		`recipe "absent" was not found`, "leaves them out: unlisted.py", `did you mean "language"`)
}

func TestOnlyARecheckClosesAFindingAndHistoryIsKept(t *testing.T) {
	l := newLab(t)
	l.found = []sdk.Finding{defect("Real", 1, sdk.High), defect("Minor", 2, sdk.Low), defect("False", 2, sdk.High)}
	l.verdicts = map[string]object{"False": {"confidence": 10}}
	first := l.enter(loop.FixRequired)
	l.equal(triages(first), map[string]string{"Real": "FIX_REQUIRED", "Minor": "DEFERRED", "False": "REJECTED"})
	l.contains(first.State.FixGroups[0].Prompt, "Real", `"a.py"`, "no unrelated edit", "REJECTED", "DEFERRED")
	calls := l.calls()
	l.equal(encode(l.enter(loop.FixRequired)), encode(first))

	// An edit needs verification. Neither its lack, its failure nor a failed review uses an attempt.
	l.write("a.py", "a = 2\nb = 1\n")
	l.contains(l.enter(loop.Blocked).Notes, "nothing verifies it")
	l.contains(l.enter(loop.Blocked, object{"verification": object{"passed": false, "summary": "RED"}}).Notes, "RED")
	l.equal(l.calls(), calls)
	l.down = true
	blocked := l.enter(loop.Blocked, passed)
	l.contains(blocked.Notes, "Review incomplete during recheck", "- stop reason: error")
	l.equal(blocked.State.CurrentAttempt, 1)

	// Nobody mentions the real one again.
	l.down, l.found = false, []sdk.Finding{defect("False", 2, sdk.High)}
	second := l.enter(loop.FixRequired, passed)
	l.equal(triages(second), triages(first))
	l.contains(l.lastReview().Text(), "REJECTED "+first.State.Findings[2].ID)

	// The fix is committed, and touches a file that was never listed.
	l.write("a.py", "a = 3\nb = 1\n")
	l.write("helper.py", "h = 1\n")
	l.git("add", "a.py", "helper.py")
	l.git("commit", "-qm", "Fix")
	l.found, l.fixed = nil, true
	clean := l.enter(loop.Clean, passed)
	l.equal([]any{clean.State.Findings[0].ID, clean.State.Findings[0].Triage, clean.State.CurrentAttempt},
		[]any{first.State.Findings[0].ID, "VERIFIED_FIX", 3})
	l.equal(l.lastReview().Task.Files, []string{"a.py", "helper.py"})
	if strings.Contains(clean.NextStep, "execute-plan") {
		t.Errorf("the next step speaks of another tool: %s", clean.NextStep)
	}
	calls = l.calls()
	l.equal([]any{encode(l.enter(loop.Clean)), l.calls()}, []any{encode(clean), calls})

	l.write("a.py", "a = 4\n")
	anew := l.enter(loop.Clean).State
	_, err := os.Stat(filepath.Join(l.repo, "state.json.1.archived"))
	l.equal([]any{anew.CurrentAttempt, len(anew.Findings), err}, []any{1, 0, nil})
}

func TestTheCapAsksTheUser(t *testing.T) {
	l := newLab(t)
	l.config = object{"loop": object{"pipeline": "quick", "max_attempts": 2}}
	l.found, l.fixed = []sdk.Finding{defect("Stubborn", 1, sdk.High)}, true // Found again, it is not fixed.
	id := l.enter(loop.FixRequired).State.Findings[0].ID
	l.write("a.py", "a = 2\n")
	capped := l.enter(loop.UserDecisionRequired, passed)
	l.contains(capped.Notes, "Attempt 2 of 2", id, "attempts are used up")
	l.equal(len(capped.State.Findings), 1)

	l.write("a.py", "a = 3\n")
	calls := l.calls()
	l.enter(loop.UserDecisionRequired, passed)
	l.equal(l.calls(), calls)
	l.equal(l.enter(loop.UserDecisionRequired, passed, decide(id, "fix")).State.CurrentAttempt, 3)
	l.contains(l.enter(loop.FixRequired, decide(id, "Fix")).State.FixGroups[0].Prompt, "MY-REASON")
	l.contains(l.enter(loop.Blocked, decide(id, "maybe")).Notes, "not fix, defer or reject")
	l.equal(triages(l.enter(loop.Clean, decide(id, "defer"))), map[string]string{"Stubborn": "DEFERRED"})
}

func TestAQuestionWaitsForTheUserAndNewEvidenceReopensOpenly(t *testing.T) {
	l := newLab(t)
	l.found = []sdk.Finding{defect("Choice", 1, sdk.High), defect("Other", 2, sdk.High)}
	l.found[0].Evidence, l.verdicts = "a = 1", map[string]object{"Choice": {"needs_decision": "Round up or down?"}}
	asked := l.enter(loop.UserDecisionRequired)
	l.contains(asked.Notes, "Round up or down?")
	l.equal(triages(l.enter(loop.FixRequired, decide(asked.State.Findings[0].ID, "reject")))["Choice"], "REJECTED")

	l.write("a.py", "a = 2\nb = 1\n")
	l.found[0].Evidence, l.verdicts = "a = 2", nil
	again := l.enter(loop.FixRequired, passed)
	l.equal(triages(again), map[string]string{"Choice": "FIX_REQUIRED", "Other": "FIX_REQUIRED"})
	l.contains(again.Notes, "it is reopened")
}

func TestTheFirstAttemptsConfigAndItsVerificationHold(t *testing.T) {
	l := newLab(t)
	l.config = object{"loop": object{"pipeline": "quick", "verify": []string{"echo SAID; test -f ../ok"}}}
	l.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	l.contains(l.enter(loop.FixRequired).State.FixGroups[0].Prompt, "test -f ../ok")

	l.write("a.py", "a = 2\n")
	l.config = object{"exclude": []string{"*.py"}}
	l.contains(l.enter(loop.Blocked, passed).Notes, "verification failed", "SAID")
	l.write("../ok", "")
	l.contains(l.enter(loop.FixRequired).Notes, "keeps the settings of its first attempt")

	l.config = object{"loop": object{"pipeline": "team"}}
	l.contains(l.enter(loop.Blocked).Notes, "reviewer set", "--restart")
}

func TestAStageOfTheFirstAttemptHoldsAndItsOptionsAreNotSaved(t *testing.T) {
	l := newLab(t)
	stages := []object{{"kind": "review"}, {
		"name": "owners", "kind": "filter", "plugin": "command", "env": []string{"OWNERS_LOGIN=not-for-disk"},
		"options": object{"command": []string{"git", "-c", `a.b={"verdicts":[]}`, "config", "a.b"}},
	}}
	l.config = object{"loop": object{"pipeline": "quick"}, "stages": stages}
	l.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	l.enter(loop.FixRequired)
	saved, _ := filepath.Glob(filepath.Join(l.dir, "state", "loops", "configs", "*.json"))
	if text, _ := os.ReadFile(saved[0]); !bytes.Contains(text, []byte("owners")) ||
		bytes.Contains(text, []byte("not-for-disk")) {
		t.Errorf("want the stage without its environment, got: %s", text)
	}

	l.write("a.py", "a = 2\n")
	l.config["exclude"] = []string{"*.py"}
	l.contains(l.enter(loop.FixRequired, passed).Notes, "keeps the settings of its first attempt")
	l.write("a.py", "a = 3\n")
	l.config["stages"] = stages[:1]
	l.contains(l.enter(loop.Blocked, passed).Notes, `the stage "owners" of the first attempt is no longer`)
}

func TestAFixCannotEaseItsReviewThroughWhenOrAFilter(t *testing.T) {
	l := newLab(t)
	command := []string{"git", "config", "-f", filepath.Join(l.dir, "policy"), "a.b"}
	l.write("../policy", `[a]`+"\n"+`b = "{\"verdicts\": []}"`)
	l.config = object{"loop": object{"pipeline": "quick"}, "stages": []object{
		{"kind": "review", "when": object{"max_lines": 5}}, {"kind": "validate"},
		{"kind": "filter", "plugin": "command", "options": object{"command": command}},
	}}
	l.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	id := l.enter(loop.FixRequired).State.Findings[0].ID

	// The bug stays, and the recheck wrongly passes.
	l.fixed = true
	l.write("b.py", "1\n2\n3\n4\n5\n6\n")
	l.write("../policy", `[a]`+"\n"+`b = "{\"verdicts\": [{\"id\": \"`+id+`\", \"drop\": \"No.\"}]}"`)
	l.contains(l.enter(loop.FixRequired, passed).Notes, "it is reopened")
}

func TestAPacksRulesHoldThroughARefresh(t *testing.T) {
	l := newLab(t)
	rules := filepath.Join(l.dir, "rules")
	publish := func(rule string) {
		l.write("../rules/a.yaml", "guidelines: [./a.md]")
		l.write("../rules/a.md", rule)
		l.git("-C", rules, "init")
		l.git("-C", rules, "add", ".")
		l.git("-C", rules, "commit", "-m", rule)
	}
	publish("FIRST-RULE")
	l.config = object{
		"extends": object{"git": rules, "ref": "HEAD", "path": "a.yaml"}, "loop": object{"pipeline": "quick"},
	}
	l.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	l.enter(loop.FixRequired)

	publish("SECOND-RULE")
	options := config.Options{File: filepath.Join(l.dir, "config.json"), StateDir: filepath.Join(l.dir, "state")}
	if packs, err := config.Refresh(t.Context(), options); err != nil || packs[0].Before == "" {
		t.Fatal(packs, err)
	}
	l.write("a.py", "a = 2\n")
	l.contains(l.enter(loop.FixRequired, passed).Notes, "keeps the settings of its first attempt")
	l.contains(l.lastReview().Text(), "a = 2", "FIRST-RULE")
}

func TestTheStateIsTheLoopsOwn(t *testing.T) {
	l := newLab(t)
	path := filepath.Join(l.repo, "state.json")
	l.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	first := l.enter(loop.FixRequired)

	claim := *first.State
	claim.CurrentPhase, claim.Findings = loop.Clean, []loop.Finding{first.State.Findings[0]}
	claim.Findings[0].Triage, l.found = "VERIFIED_FIX", nil
	l.equal(encode(l.enter(loop.FixRequired, object{"review_state": claim})), encode(first))
	_ = os.Remove(path)
	l.equal(encode(l.enter(loop.FixRequired, object{"review_state": first.State})), encode(first))
	_ = os.Remove(path)
	l.equal(l.enter(loop.FixRequired, object{"review_state": claim}).State.CurrentAttempt, 2)

	l.write("../other.md", "")
	l.contains(l.enter(loop.Blocked, object{"plan_path": filepath.Join(l.dir, "other.md")}).Notes,
		"belongs to the plan", "--restart")
	other := flock.New(path + ".lock")
	_ = other.Lock()
	l.contains(l.enter(loop.Blocked).Notes, "another loop")
	_ = other.Unlock()
	for _, damaged := range []string{"", `{"version":1`, `{"version":2}`} {
		l.write("state.json", damaged)
		l.contains(l.enter(loop.Blocked).Notes, "--restart")
	}
	l.restart = true
	l.equal(l.enter(loop.FixRequired).State.CurrentAttempt, 1) // from the saved calls
	archived, _ := os.ReadFile(path + ".1.archived")
	l.equal(string(archived), `{"version":2}`)
}

func TestAFailedVerificationIsNeverClean(t *testing.T) {
	l := newLab(t)
	red := object{"verification": object{"passed": false, "summary": "RED"}}
	l.contains(l.enter(loop.Blocked, red).Notes, "RED")
	l.equal(l.calls(), 0)
	l.enter(loop.Clean)
	l.contains(l.enter(loop.Blocked, red).Notes, "RED")
}

func TestADecisionOutlivesABlockedTurn(t *testing.T) {
	l := newLab(t)
	l.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	id := l.enter(loop.FixRequired).State.Findings[0].ID
	l.write("a.py", "a = 1\nb = 2\n")
	if phase := l.enter(loop.Blocked, decide(id, "reject")).State.CurrentPhase; phase == loop.Clean {
		t.Error("a tree that was not reviewed is clean")
	}
	result := l.enter(loop.Clean, passed)
	l.equal([]any{triages(result), result.State.CurrentAttempt}, []any{map[string]string{"Real": "REJECTED"}, 2})
}

func TestADuplicatesPlaceReachesTheFixerAndTheRecheck(t *testing.T) {
	l := newLab(t)
	l.found = []sdk.Finding{defect("First", 1, sdk.High)}
	l.verdicts = map[string]object{"Second": {"duplicate_of": l.enter(loop.FixRequired).State.Findings[0].ID}}
	l.found, l.restart = append(l.found, defect("Second", 2, sdk.High)), true
	l.write("a.py", "a = 1\nb = 2\n")
	l.contains(l.enter(loop.FixRequired).State.FixGroups[0].Prompt, "also reported at:\n- a.py:2 Second")
	l.enter(loop.FixRequired, passed)
	l.contains(l.model.Requests("recheck", "")[0].Text(), "a.py:2 Second")
}

func TestAFolderIsNoRecipeAndARenameIsNotLeftOut(t *testing.T) {
	l := newLab(t)
	l.write("python/other.py", "x = 1\n")
	l.git("mv", "same.py", "moved.py")
	result := l.enter(loop.Clean,
		object{"changed_files": []string{"a.py", "moved.py"}, "recipe_list": []string{"python", "a.py/x"}})
	l.contains(result.Notes+"\n", `recipe "python" was not found`,
		`recipe "a.py/x" was not found`, "leaves them out: python/other.py\n")
}

func TestCleanSpeaksOnlyForItsBaseAndModel(t *testing.T) {
	l := newLab(t)
	l.git("checkout", "-qb", "work")
	l.git("commit", "-qam", "Second")
	l.write("a.py", "a = 1\nb = 1\nc = 1\n")
	l.enter(loop.Clean, object{"base": "HEAD"})
	calls := l.calls()
	l.enter(loop.Clean, object{"base": "work"})
	l.enter(loop.Clean)
	l.equal(l.calls(), calls)

	l.flags.Model = "mock/other"
	l.enter(loop.Clean, object{"base": "HEAD"})
	l.equal(l.lastReview().Model, "other")
	l.flags.Model, l.config["model"] = "", "mock/edited"
	l.enter(loop.Clean, object{"base": "HEAD"})
	l.equal(l.lastReview().Model, "edited")

	l.found = []sdk.Finding{defect("Committed", 1, sdk.High)}
	l.equal(l.enter(loop.FixRequired, object{"base": "main"}).State.CurrentAttempt, 1)
	l.contains(l.enter(loop.Blocked, object{"base": "HEAD"}).Notes, "base names another commit", "--restart")
}

func TestPassingLaterReopensUnlessTheUserRejectedAndTheUsersReasonStays(t *testing.T) {
	l := newLab(t)
	l.found = []sdk.Finding{defect("Real", 1, sdk.High), defect("Mine", 2, sdk.Medium), defect("Doubt", 2, sdk.High)}
	l.verdicts = map[string]object{"Doubt": {"confidence": 79}}
	first := l.enter(loop.FixRequired).State.Findings
	l.enter(loop.FixRequired, decide(first[1].ID, "reject"))
	l.enter(loop.FixRequired, decide(first[0].ID, "fix"))

	l.write("a.py", "a = 2\nb = 1\n")
	l.verdicts = map[string]object{"Doubt": {"confidence": 99}, "Mine": {"confidence": 99}}
	second := l.enter(loop.FixRequired, passed)
	l.equal(triages(second), map[string]string{"Real": "FIX_REQUIRED", "Mine": "REJECTED", "Doubt": "FIX_REQUIRED"})
	l.contains(second.Notes, "it stays so, as there is no new evidence", "it is reopened")
	l.contains(second.State.FixGroups[0].Prompt, "Note: the user decided: MY-REASON; not fixed")

	bare := object{"decisions": []object{{"id": first[0].ID, "decision": "fix"}}}
	l.contains(l.enter(loop.FixRequired, bare).State.FixGroups[0].Prompt, "Note: the user decided: MY-REASON")
}

func TestCleanSpeaksOnlyForItsOptions(t *testing.T) {
	l := newLab(t)
	l.enter(loop.Clean)
	calls := l.calls()
	l.config["executors"] = object{"api": object{
		"options": object{"base_url": l.model.URL + "/v1", "max_retries": 1}, "env": []string{"LOGIN=not-for-disk"},
	}}
	if result := l.enter(loop.Clean); l.calls() == calls || strings.Contains(encode(result), "not-for-disk") {
		t.Errorf("want a new review, and no option in the state: %s", encode(result))
	}
}
