package loop_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/plugins"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// This also serves the built-in plugins when the test binary is started as one.
var builtinPlugins = plugins.Init()

type object = map[string]any

// lab is a repository with a change, a plan, and a scripted model behind the api executor.
type lab struct {
	*testing.T
	dir, repo string
	model     *mockmodel.Server
	config    object
	flags     config.Agent
	restart   bool

	// What the model says: the findings, a verdict by title, whether rechecks pass, or only errors.
	found    []sdk.Finding
	verdicts map[string]object
	fixed    bool
	down     bool
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	l := &lab{T: t, dir: dir, repo: filepath.Join(dir, "repo"), config: object{}}
	l.model = mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
		switch {
		case l.down:
			return mockmodel.Reply{Status: 500}
		case r.Task.Kind == "review":
			return mockmodel.Review(r, l.found...)
		case r.Task.Kind == "summary":
			return mockmodel.Agree(r)
		}
		return mockmodel.Verdicts(r, func(c mockmodel.Candidate) object {
			verdict := object{"confidence": 90, "fixed": l.fixed}
			maps.Copy(verdict, l.verdicts[c.Title])
			return verdict
		})
	})
	l.write("../plan.md", "THE-PLAN")
	l.write("a.py", "a = 0\n")
	l.write("same.py", "same = 0\n")
	l.git("init", "-qb", "main")
	l.git("add", "-A")
	l.git("commit", "-qm", "First")
	l.write("a.py", "a = 1\nb = 1\n")
	return l
}

func (l *lab) git(args ...string) {
	l.Helper()
	cmd := exec.Command("git",
		append([]string{"-C", l.repo, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"}, args...)...)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		l.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (l *lab) write(name, text string) {
	name = filepath.Join(l.repo, name)
	_ = os.MkdirAll(filepath.Dir(name), 0o755)
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		l.Fatal(err)
	}
}

func defect(title string, line int, severity sdk.Severity) sdk.Finding {
	return sdk.Finding{Path: "a.py", Line: line, Title: title, Body: "Wrong.", Severity: severity, Confidence: 90}
}

var passed = object{"verification": object{"passed": true}}

func decide(id, decision string) object {
	return object{"decisions": []object{{"id": id, "decision": decision, "reason": "MY-REASON"}}}
}

// enter takes a turn and checks its status. The state lies inside the repository.
func (l *lab) enter(want loop.Status, more ...object) loop.Result {
	l.Helper()
	settings := object{
		"executor": "api", "model": "mock/rev-pro", "loop": object{"pipeline": "quick"},
		"executors": object{"api": object{"options": object{"base_url": l.model.URL + "/v1", "max_retries": 0}}},
	}
	maps.Copy(settings, l.config)
	l.write("../config.json", encode(settings))
	input := object{
		"plan_path": filepath.Join(l.dir, "plan.md"), "execution_root": l.repo,
		"changed_files": []string{"a.py"}, "language": "python",
		"recipe_list": []string{}, "skip_code_review": false, "prior_review_notes": "",
		"review_state_path": filepath.Join(l.repo, "state.json"),
	}
	for _, fields := range more {
		maps.Copy(input, fields)
	}
	state := filepath.Join(l.dir, "state")
	result := loop.Enter(l.Context(), loop.Host{
		Request: pipeline.Request{Builtins: builtinPlugins, StateDir: state}, Restart: l.restart,
		Config: config.Options{File: filepath.Join(l.dir, "config.json"), StateDir: state, Flags: l.flags},
	}, []byte(encode(input)))
	if l.restart = false; result.Status != want || result.NextStep == "" {
		l.Fatalf("the status is %s, want %s:\n%s", result.Status, want, result.Notes)
	}
	return result
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func (l *lab) lastReview() mockmodel.Request {
	all := l.model.Requests("review", "")
	return all[len(all)-1]
}

func (l *lab) calls() int { return len(l.model.Requests("", "")) }

func triages(result loop.Result) map[string]string {
	all := map[string]string{}
	for _, f := range result.State.Findings {
		all[f.Title] += f.Triage
	}
	return all
}

func (l *lab) equal(got, want any) {
	l.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		l.Errorf("(-want +got)\n%s", diff)
	}
}

func (l *lab) contains(text string, parts ...string) {
	l.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.Errorf("no %q in:\n%s", part, text)
		}
	}
}
