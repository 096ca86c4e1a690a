package loop_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"

	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/sdk"
)

func TestBadInputIsBlockedWithAllThatIsWrong(t *testing.T) {
	d := newDesk(t)
	d.contains(loop.Enter(t.Context(), loop.Host{}, []byte("\uFEFF{}")).Notes,
		"plan_path, execution_root, changed_files, language, recipe_list, skip_code_review, prior_review_notes")
	d.contains(loop.Enter(t.Context(), loop.Host{}, []byte("[")).Notes, "not a JSON object")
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
		d.contains(d.enter(loop.Blocked, fields).Notes, want)
	}
	d.equal(d.calls(), 0)
}

func TestTheBackgroundReachesTheReviewers(t *testing.T) {
	d := newDesk(t)
	d.config = object{"loop": object{"pipeline": "team", "recipes": object{"named": "named.md"}}}
	d.write("../named.md", "NAMED-RECIPE")
	d.write("../file.md", "FILE-RECIPE")
	d.write("unlisted.py", "x = 1\n")
	result := d.enter(loop.Clean, object{
		"changed_files": []string{filepath.Join(d.repo, "a.py"), "same.py"}, "recipe_list": []string{"Named", "../file.md", "absent"},
		"prior_review_notes": "PRIOR", "deviation_journal_path": "/some/journal.jsonl", "deviation_digest": "- DIGEST\n  verbatim", "languages": "x",
	})
	d.contains(d.lastReview().Text(), "THE-PLAN", "python", "NAMED-RECIPE", "FILE-RECIPE", "PRIOR", "1+ same = 0",
		"deviation_journal_path", "/some/journal.jsonl", "deviation_digest", "- DIGEST\n  verbatim")
	d.contains(result.Notes, "bug-review, guideline-review, security-review", "(3/3)", "Attempt 1 of 3", `recipe "absent" was not found`, "leaves them out: unlisted.py", `did you mean "language"`)
}

func TestOnlyARecheckClosesAFindingAndHistoryIsKept(t *testing.T) {
	d := newDesk(t)
	d.found = []sdk.Finding{defect("Real", 1, sdk.High), defect("Minor", 2, sdk.Low), defect("False", 2, sdk.High)}
	d.verdicts = map[string]object{"False": {"confidence": 10}}
	first := d.enter(loop.FixRequired)
	d.equal(triages(first), map[string]string{"Real": "FIX_REQUIRED", "Minor": "DEFERRED", "False": "REJECTED"})
	d.contains(first.State.FixGroups[0].Prompt, "Real", `"a.py"`, "no unrelated edit", "REJECTED", "DEFERRED")
	calls := d.calls()
	d.equal(encode(d.enter(loop.FixRequired)), encode(first))

	// An edit needs verification. Neither its lack, its failure nor a failed review uses an attempt.
	d.write("a.py", "a = 2\nb = 1\n")
	d.contains(d.enter(loop.Blocked).Notes, "nothing verifies it")
	d.contains(d.enter(loop.Blocked, object{"verification": object{"passed": false, "summary": "RED"}}).Notes, "RED")
	d.equal(d.calls(), calls)
	d.down = true
	blocked := d.enter(loop.Blocked, passed)
	d.contains(blocked.Notes, "Review incomplete during recheck", "- stop reason: error")
	d.equal(blocked.State.CurrentAttempt, 1)

	// Nobody mentions the real one again, and the rejected one now passes with no new evidence.
	d.down, d.verdicts, d.found = false, nil, []sdk.Finding{defect("False", 2, sdk.High)}
	second := d.enter(loop.FixRequired, passed)
	d.equal(triages(second), triages(first))
	d.contains(second.Notes, "it stays so, as there is no new evidence")
	d.contains(d.lastReview().Text(), "REJECTED "+first.State.Findings[2].ID)

	// The fix is committed, and touches a file that was never listed.
	d.write("a.py", "a = 3\nb = 1\n")
	d.write("helper.py", "h = 1\n")
	d.git("add", "a.py", "helper.py")
	d.git("commit", "-qm", "Fix")
	d.found, d.fixed = nil, true
	clean := d.enter(loop.Clean, passed)
	d.equal([]any{clean.State.Findings[0].ID, clean.State.Findings[0].Triage, clean.State.CurrentAttempt}, []any{first.State.Findings[0].ID, "VERIFIED_FIX", 3})
	d.equal(d.lastReview().Task.Files, []string{"a.py", "helper.py"})
	calls = d.calls()
	d.equal([]any{encode(d.enter(loop.Clean)), d.calls()}, []any{encode(clean), calls})

	d.write("a.py", "a = 4\n")
	anew := d.enter(loop.Clean).State
	_, err := os.Stat(filepath.Join(d.repo, "state.json.1.archived"))
	d.equal([]any{anew.CurrentAttempt, len(anew.Findings), err}, []any{1, 0, nil})
}

func TestTheCapAsksTheUser(t *testing.T) {
	d := newDesk(t)
	d.config = object{"loop": object{"pipeline": "quick", "max_attempts": 2}}
	d.found, d.fixed = []sdk.Finding{defect("Stubborn", 1, sdk.High)}, true // Found again, it is not fixed.
	id := d.enter(loop.FixRequired).State.Findings[0].ID
	d.write("a.py", "a = 2\n")
	capped := d.enter(loop.UserDecisionRequired, passed)
	d.contains(capped.Notes, "Attempt 2 of 2", id, "attempts are used up")
	d.equal(len(capped.State.Findings), 1)

	d.write("a.py", "a = 3\n")
	calls := d.calls()
	d.enter(loop.UserDecisionRequired, passed)
	d.equal(d.calls(), calls)
	d.equal(d.enter(loop.UserDecisionRequired, passed, decide(id, "fix")).State.CurrentAttempt, 3)
	d.contains(d.enter(loop.FixRequired, decide(id, "Fix")).State.FixGroups[0].Prompt, "MY-REASON")
	d.contains(d.enter(loop.Blocked, decide(id, "maybe")).Notes, "not fix, defer or reject")
	d.equal(triages(d.enter(loop.Clean, decide(id, "defer"))), map[string]string{"Stubborn": "DEFERRED"})
}

func TestAQuestionWaitsForTheUserAndNewEvidenceReopensOpenly(t *testing.T) {
	d := newDesk(t)
	d.found = []sdk.Finding{defect("Choice", 1, sdk.High), defect("Other", 2, sdk.High)}
	d.found[0].Evidence, d.verdicts = "a = 1", map[string]object{"Choice": {"needs_decision": "Round up or down?"}}
	asked := d.enter(loop.UserDecisionRequired)
	d.contains(asked.Notes, "Round up or down?")
	d.equal(triages(d.enter(loop.FixRequired, decide(asked.State.Findings[0].ID, "reject")))["Choice"], "REJECTED")

	d.write("a.py", "a = 2\nb = 1\n")
	d.found[0].Evidence, d.verdicts = "a = 2", nil
	again := d.enter(loop.FixRequired, passed)
	d.equal(triages(again), map[string]string{"Choice": "FIX_REQUIRED", "Other": "FIX_REQUIRED"})
	d.contains(again.Notes, "it is reopened")
}

func TestTheFirstAttemptsConfigAndItsVerificationHold(t *testing.T) {
	d := newDesk(t)
	d.config = object{"loop": object{"pipeline": "quick", "verify": []string{"echo SAID; test -f ../ok"}}}
	d.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	d.contains(d.enter(loop.FixRequired).State.FixGroups[0].Prompt, "test -f ../ok")

	d.write("a.py", "a = 2\n")
	d.config = object{"exclude": []string{"*.py"}}
	d.contains(d.enter(loop.Blocked, passed).Notes, "verification failed", "SAID")
	d.write("../ok", "")
	d.contains(d.enter(loop.FixRequired).Notes, "keeps the settings of its first attempt")

	d.config = object{"loop": object{"pipeline": "team"}}
	d.contains(d.enter(loop.Blocked).Notes, "reviewer set", "--restart")
}

func TestTheStateIsTheLoopsOwn(t *testing.T) {
	d := newDesk(t)
	path := filepath.Join(d.repo, "state.json")
	d.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	first := d.enter(loop.FixRequired)

	claim := *first.State
	claim.CurrentPhase, claim.Findings = loop.Clean, []loop.Finding{first.State.Findings[0]}
	claim.Findings[0].Triage, d.found = "VERIFIED_FIX", nil
	d.equal(encode(d.enter(loop.FixRequired, object{"review_state": claim})), encode(first))
	_ = os.Remove(path)
	d.equal(encode(d.enter(loop.FixRequired, object{"review_state": first.State})), encode(first))
	_ = os.Remove(path)
	d.equal(d.enter(loop.FixRequired, object{"review_state": claim}).State.CurrentAttempt, 2)

	d.write("../other.md", "")
	d.contains(d.enter(loop.Blocked, object{"plan_path": filepath.Join(d.dir, "other.md")}).Notes, "belongs to the plan", "--restart")
	other := flock.New(path + ".lock")
	_ = other.Lock()
	d.contains(d.enter(loop.Blocked).Notes, "another loop")
	_ = other.Unlock()
	for _, damaged := range []string{"", `{"version":1`, `{"version":2}`} {
		d.write("state.json", damaged)
		d.contains(d.enter(loop.Blocked).Notes, "--restart")
	}
	d.restart = true
	d.equal(d.enter(loop.FixRequired).State.CurrentAttempt, 1) // from the saved calls
	archived, _ := os.ReadFile(path + ".1.archived")
	d.equal(string(archived), `{"version":2}`)
}

func TestAFailedVerificationIsNeverClean(t *testing.T) {
	d := newDesk(t)
	red := object{"verification": object{"passed": false, "summary": "RED"}}
	d.contains(d.enter(loop.Blocked, red).Notes, "RED")
	d.equal(d.calls(), 0)
	d.enter(loop.Clean)
	d.contains(d.enter(loop.Blocked, red).Notes, "RED")
}

func TestADecisionOutlivesABlockedTurn(t *testing.T) {
	d := newDesk(t)
	d.found = []sdk.Finding{defect("Real", 1, sdk.High)}
	id := d.enter(loop.FixRequired).State.Findings[0].ID
	d.write("a.py", "a = 1\nb = 2\n")
	if phase := d.enter(loop.Blocked, decide(id, "reject")).State.CurrentPhase; phase == loop.Clean {
		t.Error("a tree that was not reviewed is clean")
	}
	result := d.enter(loop.Clean, passed)
	d.equal([]any{triages(result), result.State.CurrentAttempt}, []any{map[string]string{"Real": "REJECTED"}, 2})
}

func TestADuplicatesPlaceReachesTheFixerAndTheRecheck(t *testing.T) {
	d := newDesk(t)
	d.found = []sdk.Finding{defect("First", 1, sdk.High)}
	d.verdicts = map[string]object{"Second": {"duplicate_of": d.enter(loop.FixRequired).State.Findings[0].ID}}
	d.found, d.restart = append(d.found, defect("Second", 2, sdk.High)), true
	d.write("a.py", "a = 1\nb = 2\n")
	d.contains(d.enter(loop.FixRequired).State.FixGroups[0].Prompt, "also reported at:\n- a.py:2 Second")
	d.enter(loop.FixRequired, passed)
	d.contains(d.model.Requests("recheck", "")[0].Text(), "a.py:2 Second")
}

func TestAFolderIsNoRecipeAndARenameIsNotLeftOut(t *testing.T) {
	d := newDesk(t)
	d.write("python/other.py", "x = 1\n")
	d.git("mv", "same.py", "moved.py")
	result := d.enter(loop.Clean, object{"changed_files": []string{"a.py", "moved.py"}, "recipe_list": []string{"python", "a.py/x"}})
	d.contains(result.Notes+"\n", `recipe "python" was not found`, `recipe "a.py/x" was not found`, "leaves them out: python/other.py\n")
}

func TestCleanSpeaksOnlyForItsBaseAndModel(t *testing.T) {
	d := newDesk(t)
	d.git("checkout", "-qb", "work")
	d.git("commit", "-qam", "Second")
	d.write("a.py", "a = 1\nb = 1\nc = 1\n")
	d.enter(loop.Clean, object{"base": "HEAD"})
	calls := d.calls()
	d.enter(loop.Clean, object{"base": "work"})
	d.enter(loop.Clean)
	d.equal(d.calls(), calls)

	d.flags.Model = "mock/other"
	d.enter(loop.Clean, object{"base": "HEAD"})
	d.equal(d.lastReview().Model, "other")
	d.flags.Model, d.config["model"] = "", "mock/edited"
	d.enter(loop.Clean, object{"base": "HEAD"})
	d.equal(d.lastReview().Model, "edited")

	d.found = []sdk.Finding{defect("Committed", 1, sdk.High)}
	d.equal(d.enter(loop.FixRequired, object{"base": "main"}).State.CurrentAttempt, 1)
	d.contains(d.enter(loop.Blocked, object{"base": "HEAD"}).Notes, "base names another commit", "--restart")
}
