//go:build unix

package loop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/plugins"
	"github.com/empanel-dev/empanel/plugins/script"
	"github.com/empanel-dev/empanel/sdk"
)

// The test binary serves the built-in plugins, and an executor that cannot write.
var fixBuiltins = func() map[string][]string {
	if slices.Equal(os.Args[1:], []string{"reader"}) {
		reader := script.New()
		reader.Writes = false
		sdk.Serve(reader)
		os.Exit(0)
	}
	builtins := plugins.Init()
	builtins["reader"] = []string{builtins["script"][0], "reader"}
	return builtins
}()

// bench is a repository whose new files a.txt and b.txt each hold a bug. The script executor plays every call.
type bench struct {
	*testing.T
	dir     string
	job     loop.Job
	restart bool
	gate    bool
	// pull, if set, is the request that the gate is on.
	pull *snapshot.Snapshot
	// on sees each event, and may cancel the run.
	on func(e pipeline.Event, cancel func())
	// calls lists the fixers' calls, reviews counts the runs of the pipeline, and started all calls.
	calls            []string
	reviews, started int
}

const (
	findA  = `{path: a.txt, line: 1, severity: high, title: Bug A, body: Scripted., evidence: bug a, confidence: 90}`
	findB  = `{path: b.txt, line: 1, severity: high, title: Bug B, body: Scripted., evidence: bug b, confidence: 90}`
	mendA  = `{kind: fix, file: a.txt, edits: [{path: a.txt, old: bug, new: good}]}`
	mendB  = `{kind: fix, file: b.txt, edits: [{path: b.txt, old: bug, new: good}]}`
	bAfter = `{kind: validate, verdicts: {Bug B: {depends_on: [Bug A]}}}`
)

func newBench(t *testing.T, rules ...string) *bench {
	t.Parallel()
	return newSerialBench(t, rules...)
}

// newSerialBench is for a test that changes the environment.
func newSerialBench(t *testing.T, rules ...string) *bench {
	b := &bench{T: t, dir: t.TempDir()}
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", b.dir).Run() })
	b.write("keep.txt", "kept\n")
	b.git("init", "-q", "-b", "main")
	b.git("add", ".")
	b.git("commit", "-qm", "First")
	b.write("a.txt", "bug a\n")
	b.write("b.txt", "bug b\n")
	b.write("../config.yaml", `{extends: none, executor: script, executors: {script: {options: {file: script.yaml}}},
  reviewers: {solo: {prompt: Find bugs.}}, stages: [{kind: review}, {kind: validate}, {kind: aggregate}]}`)
	b.script(rules...)
	b.job.Target.Dir = b.path(".")
	return b
}

// script has the reviewer raise both bugs, unless a rule says otherwise.
func (b *bench) script(rules ...string) {
	b.write("../script.yaml", fmt.Sprintf("{version: 1, rules: [%s]}",
		strings.Join(append(rules, "{kind: review, findings: ["+findA+", "+findB+"]}"), ", ")))
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, "repo", name) }

func (b *bench) write(name, text string) {
	_ = os.MkdirAll(filepath.Dir(b.path(name)), 0o755)
	if err := os.WriteFile(b.path(name), []byte(text), 0o644); err != nil {
		b.Error(err)
	}
}

func (b *bench) git(args ...string) {
	b.Helper()
	git := exec.Command("git", append([]string{"-C", b.path("."),
		"-c", "user.name=Test", "-c", "user.email=test@example.invalid"}, args...)...)
	git.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	if out, err := git.CombinedOutput(); err != nil {
		b.Fatalf("git %q: %v\n%s", args, err, out)
	}
}

func (b *bench) holds(pairs ...string) {
	b.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got, _ := os.ReadFile(b.path(pair[0])); string(got) != pair[1] {
			b.Errorf("%s holds %q, want %q", pair[0], got, pair[1])
		}
	}
}

func (b *bench) called(want ...string) {
	b.Helper()
	if slices.Sort(b.calls); !slices.Equal(b.calls, want) {
		b.Errorf("the fixers called were %q, want %q", b.calls, want)
	}
}

// refused stands for an error from Fix.
const refused loop.Status = "refused"

func (b *bench) fix(want loop.Status, says ...string) loop.Result {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	b.calls, b.reviews, b.started = nil, 0, 0
	host := loop.Host{Restart: b.restart,
		Config: config.Options{Dir: b.dir, File: b.path("../config.yaml"), StateDir: b.path("../state")}}
	host.Request = pipeline.Request{Builtins: fixBuiltins, StateDir: b.path("../state"), Gate: b.gate}
	if b.pull != nil {
		host.Config = host.Config.ForGate(b.pull)
	}
	host.Request.Events = func(e pipeline.Event) {
		if e.Event == "call-start" {
			b.started++
		}
		if e.Event == "call-start" && e.Stage == "fix" {
			b.calls = append(b.calls, e.Label)
		} else if e.Event == "run-start" {
			b.reviews++
		}
		if b.on != nil {
			b.on(e, cancel)
		}
	}
	result, err := loop.Fix(ctx, host, b.job)
	if err != nil {
		result = loop.Result{Status: refused, Notes: err.Error()}
	}
	for _, text := range append(says, "") {
		if result.Status != want || !strings.Contains(result.Notes+result.NextStep, text) {
			b.Fatalf("want %s with %q, got %s:\n%s\n%s", want, text, result.Status, result.Notes, result.NextStep)
		}
	}
	b.on, b.restart, b.job.Decisions = nil, false, nil
	return result
}

// satisfy makes the reviewer find nothing once the second fixer has ended.
func (b *bench) satisfy(e pipeline.Event, _ func()) {
	if e.Event == "unit-complete" && e.Label == "group-2" {
		b.script("{kind: review}")
	}
}

func (b *bench) undo() (string, error) {
	return loop.Undo(b.Context(), b.path("../state"), b.path("."))
}

// saved returns the paths in the driver's folder that match.
func (b *bench) saved(pattern string) []string {
	paths, _ := filepath.Glob(b.path("../state/loops/fix-*/" + pattern))
	return paths
}

func (b *bench) prompts() (all string) {
	texts, _ := filepath.Glob(b.path("../state/texts/*"))
	for _, name := range texts {
		if text, _ := os.ReadFile(name); strings.Contains(string(text), `"kind":"fix"`) {
			all += string(text)
		}
	}
	return all
}

func TestFixEndsCleanAndUndoes(t *testing.T) {
	// The second fixer's edit to a.txt applies only if it sees the first one's, and is out of scope.
	b := newBench(t, bAfter, mendA, `{kind: fix, edits: [{path: a.txt, old: good, new: stray},`+
		` {path: b.txt, old: "bug b\nend", new: "good b\nnew\nend"}]}`)
	b.git("config", "core.autocrlf", "true")
	b.write("b.txt", "bug b\r\nend\r\n")
	b.job.Verify = []string{"echo run >>../verified", "grep -q good a.txt"}
	b.on = b.satisfy
	b.fix(loop.Clean, "discarded its edits to a.txt (out of scope)",
		"Verification passed", "2 VERIFIED_FIX", "SCRIPTED: the fixes")
	b.holds("a.txt", "good a\n", "b.txt", "good b\r\nnew\r\nend\r\n", "../verified", "run\nrun\n")
	if !strings.Contains(b.prompts(), "grep -q good a.txt") ||
		b.saved("scratch") != nil || b.saved("round-1.patch") == nil {
		t.Errorf("want the command in the prompts, no scratch copy and a patch: %q", b.saved("*"))
	}
	if b.fix(loop.Clean); b.reviews > 0 {
		t.Error("a clean tree was reviewed again")
	}

	b.write("a.txt", "mine\n")
	if _, err := b.undo(); err == nil || !strings.Contains(err.Error(), "a.txt changed after the fix") {
		t.Errorf("undo over the user's edit: %v", err)
	}
	b.holds("a.txt", "mine\n", "b.txt", "good b\r\nnew\r\nend\r\n")
	b.write("a.txt", "good a\n")
	if _, err := b.undo(); err != nil {
		t.Fatal(err)
	}
	b.holds("a.txt", "bug a\n", "b.txt", "bug b\r\nend\r\n")
	if _, err := b.undo(); err == nil {
		t.Error("one round was undone twice")
	}
}

func TestFixRefusesAnExecutorThatCannotWrite(t *testing.T) {
	b := newBench(t)
	b.write("../config.yaml", "{executor: script, loop: {fixer: {executor: reader}}}")
	if b.fix(refused, "reader cannot edit files"); b.reviews > 0 {
		t.Error("a review was paid for first")
	}
}

func TestFixRecoversInAFreshCopy(t *testing.T) {
	b := newBench(t, bAfter,
		`{kind: fix, file: a.txt, attempt: 1, fault: crash, edits: [{path: a.txt, new: half}]}`, mendA, mendB)
	b.on = b.satisfy
	b.fix(loop.Clean, "Nothing was verified")
	b.called("group-1", "group-1", "group-2")
	b.holds("a.txt", "good a\n", "b.txt", "good b\n")
}

func TestFixFailureStopsItsDependants(t *testing.T) {
	b := newBench(t, bAfter, `{kind: fix, file: a.txt, model: other/model, edits: [{path: a.txt, new: half}]}`, mendB)
	b.write("../config.yaml", `{extends: quick, executor: script, executors: {script: {options: {file: script.yaml}}},`+
		` loop: {pipeline: quick, fixer: {model: wanted/one}}}`)
	b.fix(loop.Blocked, "model mismatch", "not run, since it comes after group-1")
	b.called("group-1")
	b.holds("a.txt", "bug a\n", "b.txt", "bug b\n")

	// The loop is unfinished, so it stands in the way of another until it is restarted.
	b.git("checkout", "-qb", "other")
	b.fix(loop.Blocked, "the branch main", "the branch other", "--restart")
	b.script("{kind: review}")
	b.write("a.txt", "mine\n")
	b.restart = true
	b.fix(loop.Clean)
	b.git("checkout", "-q", "main")
	b.fix(loop.Clean)
}

func TestFixKeepsTheUsersEdit(t *testing.T) {
	b := newBench(t, bAfter, mendA, mendB)
	b.on = func(e pipeline.Event, _ func()) {
		if e.Event == "call-start" && e.Stage == "fix" {
			b.write("a.txt", "mine\n")
			if _, err := b.undo(); err == nil || !strings.Contains(err.Error(), "another `empanel fix`") {
				t.Errorf("a second run in the work tree: %v", err)
			}
		}
	}
	b.fix(loop.Blocked, "you changed a.txt meanwhile")
	b.holds("a.txt", "mine\n", "b.txt", "bug b\n")
}

func TestFixTakesBackWhatFailsTwice(t *testing.T) {
	b := newBench(t, `{kind: fix, file: a.txt, edits: [{path: a.txt, new: "worse\n"}]}`,
		`{kind: fix, edits: [{path: b.txt, new: "worse\n"}]}`)
	b.job.Verify = []string{`grep -q bug a.txt && exit; test -e ../again && echo mine >b.txt; touch ../again; ` +
		`echo "BROKEN$((1+1))"; false`}
	b.fix(loop.Blocked, "verification failed twice", "BROKEN2", "NOT taken back, since they changed meanwhile: b.txt")
	b.called("group-1", "group-1", "group-2", "group-2")
	if b.holds("a.txt", "bug a\n", "b.txt", "mine\n"); !strings.Contains(b.prompts(), "BROKEN2") {
		t.Error("the second pass was not shown the output")
	}

	// With the tree as it was reviewed, the next run goes straight to the fixers.
	b.write("b.txt", "bug b\n")
	b.job.Verify = []string{"grep -q bug a.txt || test -e ../mended || ! touch ../mended"}
	b.script(`{kind: fix, file: a.txt, edits: [{path: a.txt, new: "good\n"}]}`,
		`{kind: fix, edits: [{path: b.txt, new: "good\n"}]}`, "{kind: review}")
	if result := b.fix(loop.Clean, "one more pass"); b.reviews != 1 || result.State.CurrentAttempt != 2 {
		t.Errorf("%d reviews, attempt %d", b.reviews, result.State.CurrentAttempt)
	}
}

func TestFixResumes(t *testing.T) {
	b := newBench(t, bAfter, mendA, `{kind: fix, fault: hang}`)
	b.on = func(e pipeline.Event, cancel func()) {
		if e.Event == "call-start" && e.Label == "group-2" {
			cancel()
		}
	}
	b.fix(loop.Blocked, "interrupted")

	// As if the kill had come between saving the first fixer's edit and making it.
	var round map[string]any
	name := b.saved("round-1.json")[0]
	data, _ := os.ReadFile(name)
	if err := json.Unmarshal(data, &round); err != nil {
		t.Fatal(err)
	}
	round["outcomes"].([]any)[0].(map[string]any)["pending"] = true
	data, _ = json.Marshal(round)
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
	b.write("a.txt", "bug a\n")

	b.script(mendB, "{kind: review}")
	b.on = func(e pipeline.Event, cancel func()) {
		if e.Event == "run-start" {
			cancel()
		}
	}
	b.fix(loop.Blocked)
	b.called("group-2")
	b.fix(loop.Clean, "edited a.txt", "edited b.txt")
	b.called()
	b.holds("a.txt", "good a\n", "b.txt", "good b\n")
}

func TestFixThatChangesNothingEnds(t *testing.T) {
	b := newBench(t, `{kind: fix, edits: [{path: keep.txt, new: stray}]}`)
	result := b.fix(loop.UserDecisionRequired, "changed nothing", "Attempt 3 of 3", "--decide")
	b.called("group-1", "group-1", "group-2", "group-2")
	b.job.Decisions = []string{"nonesuch=fix"}
	b.fix(loop.Blocked, "no finding")

	// A fix decision grants one more round, after which the user is asked.
	first, second := result.State.Findings[0].ID, result.State.Findings[1].ID
	b.job.Decisions = []string{first[:8] + "=Reject: meant: so", second + "=fix"}
	answers := []string{"what?", "defer: later"}
	b.job.Ask = func(string) (answer string) {
		answer, answers = answers[0], answers[1:]
		return answer
	}
	b.fix(loop.Clean, "meant: so", "the user decided: later", "Attempt 4 of 4")
	b.called("group-1")
}

func TestFixReadsTheSampleRound(t *testing.T) {
	b := newBench(t)
	if _, err := b.undo(); err == nil {
		t.Fatal("there was a round to undo")
	}
	sample, err := os.ReadFile("testdata/round-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	name, _ := filepath.Rel(b.path("."), filepath.Join(filepath.Dir(b.saved("lock")[0]), "round-1.json"))
	b.write(name, string(sample))
	b.write("a.txt", "good a\n")
	if _, err := b.undo(); err != nil {
		t.Fatal(err)
	}
	b.holds("a.txt", "bug a\n")

	b.write(name, `{"version": 2}`)
	b.script("{kind: review}")
	b.fix(loop.Blocked, "version 2", "--restart")
	b.restart = true
	b.fix(loop.Clean)
	b.fix(loop.Clean)
}

func TestFixSaysWhatItsCleanDoesNotCover(t *testing.T) {
	b := newBench(t, "{kind: review}")
	b.job.Verify = []string{"false"}
	editMeanwhile := func(name string) {
		b.on = func(e pipeline.Event, _ func()) {
			if e.Event == "run-start" {
				b.write(name, "mine\n")
			}
		}
	}
	editMeanwhile("a.txt")
	b.fix(loop.Blocked, "a.txt changed while it was under review")
	editMeanwhile("new.txt")
	b.fix(loop.Clean, "verification commands did not run", "Those edits were NOT reviewed")
	if result := b.fix(loop.Clean); b.reviews != 1 || strings.Contains(result.Notes, "NOT reviewed") {
		t.Errorf("%d reviews, then:\n%s", b.reviews, result.Notes)
	}
}

// A hook's GIT_DIR names its own repository, whose HEAD says nothing of the work tree that is to be fixed.
func TestFixInAHookChecksItsOwnWorkTree(t *testing.T) {
	b := newSerialBench(t, mendA, mendB)
	b.git("switch", "-qc", "feature")
	b.git("add", ".")
	b.git("commit", "-qm", "Second")
	b.git("clone", "-q", ".", "../hooked")
	b.git("switch", "-q", "main")
	t.Setenv("GIT_DIR", b.path("../hooked/.git"))
	b.job.Target.Commit = "feature"
	b.fix(refused, "does not hold the commit")
	b.called()
}

func TestAFixInAGateTakesItsRulesFromTheTip(t *testing.T) {
	b := newBench(t, "{kind: review}")
	b.git("branch", "feature")
	b.write(".gitattributes", "b.txt linguist-generated\n")
	b.git("add", ".gitattributes")
	b.git("commit", "-qm", "Rule")
	b.git("checkout", "-q", "feature")
	pull, err := snapshot.Take(t.Context(), snapshot.Target{Dir: b.path("."), StateDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer pull.Close()
	b.gate, b.pull, b.job.Target.Base = true, pull, pull.BaseCommit
	b.fix(loop.Clean, "Skipped, not reviewed: b.txt")
}
