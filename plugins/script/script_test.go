package script

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

var sample = sdk.Options{JSON: []byte(`{"file":"v1.yaml"}`), Dir: "testdata"}

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "play" {
		play(sdk.Setup{Options: sdk.Options{JSON: sample.JSON, Dir: os.Args[2]}}, task{}, 1)
		return
	}
	os.Exit(m.Run())
}

func saved(t *testing.T, text string) sdk.Options {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "v1.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return sdk.Options{JSON: sample.JSON, Dir: dir}
}

func oneRule(t *testing.T, rule string) sdk.Options {
	t.Helper()
	return saved(t, "version: 1\nrules: [{"+rule+"}]")
}

func ask(t task, attempt int) sdk.Prompt {
	block, _ := json.Marshal(t)
	quoted := `+<empanel-task>{"kind":"fix"}</empanel-task>`
	return sdk.Prompt{Text: quoted + "<empanel-task>" + string(block) + "</empanel-task>", Attempt: attempt,
		Report: func(sdk.Progress) {}}
}

func play(setup sdk.Setup, t task, attempt int) sdk.Outcome {
	return prompt(context.Background(), setup, ask(t, attempt))
}

func TestConformance(t *testing.T) {
	sdktest.Conform(t, sdktest.Subject{Executor: New(),
		Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
			fault := map[mockmodel.End]string{mockmodel.Cut: "terminated", mockmodel.Hang: "hang"}[scene.End]
			setup.Write, setup.Options = true, oneRule(t,
				fmt.Sprintf("text: %q, model: %q, fault: %q, edits: [{path: played}]", scene.Text, scene.Model, fault))
			return func() bool { _, err := os.Stat(filepath.Join(setup.Root, "played")); return err == nil }
		}})
}

func TestTheSample(t *testing.T) {
	files, two := []string{"pay.py"}, []candidate{{"a", "Wrong total"}, {"b", "Zero total"}}
	for name, test := range map[string]struct {
		task    task
		attempt int
		want    string
	}{
		"first attempt": {task{Kind: "review", Label: "bug-review #2", Files: files}, 1,
			"terminated: Reading pay.py"},
		"recovery": {task{Kind: "review", Label: "bug-review #2", Files: files}, 2, `"title":"Wrong total"`},
		"other copy": {task{Kind: "review", Label: "bug-review #1", Files: files}, 1,
			`}],"reviewed_files":["pay.py"]}`},
		"other file": {task{Kind: "review", Label: "bug-review #1", Files: []string{"a"}}, 1,
			`{"findings":[],"reviewed_files":["a"]}`},
		"garbage": {task{Kind: "review", Label: "regression-review", Purpose: "run"}, 1, "breaks its contract"},
		"repair":  {task{Kind: "review", Label: "regression-review", Purpose: "repair"}, 1, `"findings":[]`},
		"confidence of 0": {task{Kind: "validate", Candidates: two}, 1,
			`{"confidence":0,"depends_on":[],"duplicate_of":"","id":"a"`},
		"titles to ids": {task{Kind: "validate", Candidates: two}, 1,
			`{"confidence":90,"depends_on":["a"],"duplicate_of":"a","id":"b"`},
		"not fixed": {task{Kind: "recheck", Candidates: two}, 1, `{"fixed":false,"id":"a"`},
		"fixed":     {task{Kind: "recheck", Candidates: two}, 1, `{"fixed":true,"id":"b"`},
		"no rule":   {task{Kind: "summary"}, 1, "scripted"},
		"no right":  {task{Kind: "fix"}, 1, "may only read"},
	} {
		var got string
		switch o := play(sdk.Setup{Options: sample}, test.task, test.attempt).(type) {
		case sdk.Success:
			got = o.Text
		case sdk.Failure:
			got = fmt.Sprintf("%s: %s: %s", o.Reason, o.PartialText, o.Message)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestDiagnostics(t *testing.T) {
	p := ask(task{Kind: "review", Label: "bug-review", Files: []string{"pay.py"}}, 1)
	var actions []string
	p.Report = func(progress sdk.Progress) { actions = append(actions, progress.Action) }
	got := prompt(t.Context(), sdk.Setup{Options: sample}, p).(sdk.Success)
	if got.Model.String() != "scripted/one" || got.Usage.Tokens() != 120 ||
		!slices.Equal(actions, []string{"read pay.py", "search total"}) {
		t.Errorf("got %+v after %q", got, actions)
	}
	if got := play(sdk.Setup{Model: "a/b"}, task{}, 1).(sdk.Success); got.Model != nil {
		t.Errorf("with no file, the model is %v", got.Model)
	}
}

func TestEdits(t *testing.T) {
	setup := sdk.Setup{Options: sample, Root: t.TempDir(), Write: true}
	_ = os.WriteFile(filepath.Join(setup.Root, "pay.py"), []byte("  return 0\n"), 0o600)
	outcome := play(setup, task{Kind: "fix"}, 1)
	for name, want := range map[string]string{"pay.py": "  return sum(items)\n", "docs/new.md": "Totals add up.\n"} {
		if got, _ := os.ReadFile(filepath.Join(setup.Root, name)); string(got) != want {
			t.Errorf("%s holds %q after %v", name, got, outcome)
		}
	}
	if got, _ := play(setup, task{Kind: "fix"}, 1).(sdk.Failure); !strings.Contains(got.Message, "0 times") {
		t.Errorf("an edit that does not fit gave %+v", got)
	}
}

func TestARuleStopsFittingOnceItsTextIsGone(t *testing.T) {
	setup := sdk.Setup{Options: oneRule(t, "file: pay.py, contains: return 0, text: fits"), Root: t.TempDir()}
	for text, want := range map[string]bool{"  return 0\n": true, "  return sum(items)\n": false} {
		_ = os.WriteFile(filepath.Join(setup.Root, "pay.py"), []byte(text), 0o600)
		got, _ := play(setup, task{Kind: "review", Files: []string{"pay.py"}}, 1).(sdk.Success)
		if (got.Text == "fits") != want {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestFaults(t *testing.T) {
	for _, reason := range []sdk.StopReason{sdk.StopError, sdk.StopTerminated, sdk.StopLength} {
		got := play(sdk.Setup{Options: oneRule(t, "message: no key, permanent: true, fault: "+string(reason))},
			task{}, 1).(sdk.Failure)
		if got.Reason != reason || got.Message != "no key" || !got.Permanent {
			t.Errorf("got %#v", got)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	got, _ := prompt(ctx, sdk.Setup{Options: oneRule(t, "delay: 1h")}, ask(task{}, 1)).(sdk.Failure)
	if got.Reason != sdk.StopAborted {
		t.Errorf("a cancelled delay gave %#v", got)
	}
	output, err := exec.Command(os.Args[0], "play", oneRule(t, "fault: crash").Dir).CombinedOutput()
	if _, ok := errors.AsType[*exec.ExitError](err); !ok || !strings.Contains(string(output), "scripted crash") {
		t.Errorf("a crash gave %v: %s", err, output)
	}
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	fingerprints := map[string]bool{}
	for _, text := range []string{
		"\uFEFFversion: 1\r\nrules:\r\n  - text: a/b\r\n",
		"\uFEFF{\r\n\t\"version\": 1,\r\n\t\"rules\": [{\"text\": \"a\\/b\"}]\r\n}",
	} {
		ready, err := check(t.Context(), sdk.Setup{Options: saved(t, text)})
		again, _ := check(t.Context(), sdk.Setup{Options: saved(t, text)})
		got, _ := play(sdk.Setup{Options: saved(t, text)}, task{}, 1).(sdk.Success)
		if err != nil || got.Text != "a/b" || ready != again {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
		fingerprints[ready.Fingerprint] = true
	}
	if len(fingerprints) != 2 {
		t.Error("two scripts share a fingerprint")
	}
}

func TestCheckNamesTheProblem(t *testing.T) {
	for want, options := range map[string]sdk.Options{
		`rule 1: unknown key "falt"`: oneRule(t, "falt: error"),
		`unknown key "lien"`:         oneRule(t, "findings: [{lien: 1}]"),
		"attempt has the wrong type": oneRule(t, "attempt: first"),
		`fault is "boom"`:            oneRule(t, "fault: boom"),
		`kind is "reviews"`:          oneRule(t, "kind: reviews"),
		"500ms":                      oneRule(t, "delay: 3"),
		"would be lost":              oneRule(t, "text: a, findings: [{line: 1}]"),
		"contains needs":             oneRule(t, "contains: x"),
		"verdicts need":              oneRule(t, "verdicts: {a: {}}"),
		"inside the repository":      oneRule(t, "edits: [{path: ../a}]"),
		"outside .git":               oneRule(t, "edits: [{path: .git/config}]"),
		"version: 1":                 saved(t, ""),
		"more than one":              saved(t, "version: 1\n---\nrules: []"),
		"line 2":                     saved(t, "version: 1\nversion: 1"),
		"must name a script":         {JSON: sample.JSON, Dir: t.TempDir()},
	} {
		_, err := check(t.Context(), sdk.Setup{Options: options})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
