package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

const pay = `def total(items, discount):
    amount = sum(item.price for item in items)
    amount = amount - amount * discount / 10
    if amount < 0:
        return None
    return round(amount)
`

type obj = map[string]any

// call is a prompt that reached the scripted agent. Nth counts earlier ones of its kind and label.
type call struct {
	mockmodel.Task
	Text string
	Nth  int
	// gone ends when the caller hangs up.
	gone context.Context
}

// lab is a repository whose work tree changes pay.py and adds notes.md, with a scripted agent.
type lab struct {
	*testing.T
	dir, state string
	url        string
	mux        *http.ServeMux
	// config is laid over the lab's own.
	config obj
	// script returns nil for the agreeable answer.
	script func(call) *move
	// open gives the model that the agent resolves.
	open func(requested string) *sdk.Model

	mu     sync.Mutex
	calls  []call
	events []pipeline.Event
}

func newLab(t *testing.T) *lab {
	l := &lab{T: t, dir: t.TempDir(), state: t.TempDir(), mux: http.NewServeMux(), config: obj{},
		script: func(call) *move { return nil }}
	l.open = func(requested string) *sdk.Model {
		provider, id := sdk.SplitModel(requested)
		return &sdk.Model{Provider: provider, ID: id, ContextWindow: 1000000}
	}
	l.mux.HandleFunc("/open", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(move{Model: l.open(string(must(io.ReadAll(r.Body))))})
	})
	l.mux.HandleFunc("/call", l.answer)
	server := httptest.NewServer(l.mux)
	t.Cleanup(server.Close)
	l.url = server.URL
	l.git("init", "-qb", "main")
	l.commit(map[string]string{"pay.py": "def total(items):\n    return 0\n", "untouched.py": "value = 0\n"})
	l.write(map[string]string{"pay.py": pay, "notes.md": "Discounts are percentages.\n"})
	return l
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (l *lab) git(args ...string) {
	l.Helper()
	cmd := exec.Command("git",
		append([]string{"-C", l.dir, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"}, args...)...)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		l.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (l *lab) write(files map[string]string) {
	for name, text := range files {
		name = filepath.Join(l.dir, name)
		must(0, os.MkdirAll(filepath.Dir(name), 0o755))
		must(0, os.WriteFile(name, []byte(text), 0o644))
	}
}

func (l *lab) commit(files map[string]string) {
	l.write(files)
	l.git(append([]string{"add", "--"}, slices.Collect(maps.Keys(files))...)...)
	l.git("commit", "-qm", "Change")
}

func (l *lab) answer(w http.ResponseWriter, r *http.Request) {
	c := call{Text: string(must(io.ReadAll(r.Body))), gone: r.Context()}
	block := strings.TrimSuffix(c.Text[strings.LastIndex(c.Text, "<empanel-task>")+len("<empanel-task>"):],
		"</empanel-task>")
	must(0, json.Unmarshal([]byte(block), &c.Task))
	c.Nth = len(l.seen(c.Kind, c.Label))
	l.mu.Lock()
	l.calls = append(l.calls, c)
	l.mu.Unlock()
	m := l.script(c)
	if m == nil {
		m = agree(c)
	}
	_ = json.NewEncoder(w).Encode(m)
}

func agree(c call) *move {
	return &move{Text: mockmodel.Agree(mockmodel.Request{Task: c.Task}).Text}
}

func finds(c call, findings ...sdk.Finding) *move {
	return &move{Text: mockmodel.Review(mockmodel.Request{Task: c.Task}, findings...).Text}
}

func judges(c call, judge func(mockmodel.Candidate) obj) *move {
	return &move{Text: mockmodel.Verdicts(mockmodel.Request{Task: c.Task}, judge).Text}
}

func at(line int, title string) sdk.Finding {
	return sdk.Finding{Path: "pay.py", Line: line, Severity: sdk.High, Title: title, Body: "Wrong.",
		Evidence: strings.Split(pay, "\n")[line-1], Confidence: 90}
}

// says scripts what each reviewer finds.
func says(findings map[string][]sdk.Finding) func(call) *move {
	return func(c call) *move {
		if c.Kind != "review" {
			return nil
		}
		return finds(c, slices.DeleteFunc(slices.Clone(findings[c.Label]), func(f sdk.Finding) bool {
			return f.Path == "pay.py" && !slices.Contains(c.Files, f.Path)
		})...)
	}
}

func (l *lab) seen(kind, label string) []call {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.calls),
		func(c call) bool { return kind != "" && c.Kind != kind || label != "" && c.Label != label })
}

// quick narrows the panel to one reviewer, quick-review.
func (l *lab) quick() *lab {
	l.config["extends"] = "quick"
	return l
}

func (l *lab) request() pipeline.Request {
	l.Helper()
	env := []string{"PUPPET_URL=" + l.url, "GORACE=atexit_sleep_ms=0"}
	self := must(os.Executable())
	settings := obj{
		"executor": "puppet", "model": "mock/rev-pro", "thinking": "high",
		"plugins": obj{
			"puppet": obj{"command": []string{self, "puppet"}, "env": env},
			"rogue":  obj{"command": []string{self, "rogue"}, "env": env},
			"prompt": obj{"command": builtins["prompt"], "env": env},
		},
	}
	maps.Copy(settings, l.config)
	maps.DeleteFunc(settings, func(_ string, value any) bool { return value == nil })
	file := filepath.Join(l.TempDir(), "config.json")
	must(0, os.WriteFile(file, must(json.Marshal(settings)), 0o600))
	snap := must(snapshot.Take(l.Context(), snapshot.Target{Dir: l.dir, StateDir: l.state}))
	l.Cleanup(func() { _ = snap.Close() })
	return pipeline.Request{
		Snapshot: snap, Config: must(config.Load(l.Context(), config.Options{File: file, StateDir: l.state})),
		Builtins: builtins, StateDir: l.state,
		Events: func(e pipeline.Event) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.events = append(l.events, e)
		},
	}
}

// run reviews the work tree, and forgets the calls and events of earlier runs.
func (l *lab) run(changes ...func(*pipeline.Request)) *pipeline.Result {
	l.Helper()
	l.mu.Lock()
	l.calls, l.events = nil, nil
	l.mu.Unlock()
	request := l.request()
	defer request.Snapshot.Close()
	for _, change := range changes {
		change(&request)
	}
	result, err := pipeline.Run(l.Context(), request)
	if err != nil {
		l.Fatal(err)
	}
	return result
}

func (l *lab) complete(changes ...func(*pipeline.Request)) *pipeline.Result {
	l.Helper()
	result := l.run(changes...)
	if result.Status != pipeline.Complete {
		l.Fatalf("the run is %s:\n%s", result.Status, text(result))
	}
	return result
}

// failure returns the only failure of a run, which must show no finding.
func (l *lab) failure(result *pipeline.Result) pipeline.Execution {
	l.Helper()
	if result.Status != pipeline.Incomplete || len(result.Failures) != 1 ||
		len(result.Findings)+len(result.Dropped) > 0 {
		l.Fatalf("want an incomplete run with one failure and no finding, got:\n%s", text(result))
	}
	return result.Failures[0]
}

func (l *lab) count(event string) int {
	return len(slices.DeleteFunc(slices.Clone(l.events), func(e pipeline.Event) bool { return e.Event != event }))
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
			l.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func (l *lab) lacks(text string, parts ...string) {
	l.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			l.Errorf("%q is in:\n%.3000s", part, text)
		}
	}
}

func text(result *pipeline.Result) string {
	var out strings.Builder
	must(0, report.Write(&out, result, report.Options{Format: "text"}))
	return out.String()
}

func titles(findings []pipeline.Finding) (out []string) {
	for _, f := range findings {
		out = append(out, f.Title)
	}
	return out
}

// history gives a label's executions as "purpose attempt stop_reason".
func history(result *pipeline.Result, label string) (out []string) {
	for _, e := range result.Executions {
		if e.Label == label {
			out = append(out, fmt.Sprint(e.Purpose, " ", e.Attempt, " ", e.StopReason))
		}
	}
	return out
}
