//go:build agents && unix

// Package agenttest runs whole reviews with real agents against a scripted model server.
// Run it with `make test-agents`, which installs the agents.
package agenttest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

type object = map[string]any

var binDir string

var build = sync.OnceValue(func() error {
	if out, err := exec.Command("go", "build", "-o", binDir, "../../cmd/empanel").CombinedOutput(); err != nil {
		return fmt.Errorf("build empanel: %w\n%s", err, out)
	}
	return nil
})

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "agenttest"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

const pay = "def total(amount, percent):\n    return amount - amount * percent / 10\n"

var bug = sdk.Finding{Path: "pay.py", Line: 2, Severity: sdk.High, Title: "Divides by 10", Body: "A scripted finding.",
	Evidence: "amount * percent / 10", Confidence: 90}

// lab is a repository with a change to pay.py, a home folder and a mock model.
type lab struct {
	t               *testing.T
	dir, home, repo string
	env             []string
	config          object
	model           *mockmodel.Server
}

// newLab gives empanel a PATH of git and the named tools alone, so that it can find no other agent.
func newLab(t *testing.T, script mockmodel.Script, tools ...string) *lab {
	t.Helper()
	dir := t.TempDir()
	l := &lab{t: t, dir: dir, home: filepath.Join(dir, "home"), repo: filepath.Join(dir, "project"),
		config: object{"version": 1}, model: mockmodel.Start(t, script)}
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", dir).Run() }) // Snapshots are read-only.

	path := []string{filepath.Join(dir, "bin")}
	git, err := exec.LookPath("git")
	must(t, errors.Join(err, os.Mkdir(path[0], 0o700), os.Symlink(git, filepath.Join(path[0], "git"))))
	for _, tool := range tools {
		bin := filepath.Join(os.Getenv("EMPANEL_TOOLS"), tool, "bin")
		if _, err := os.Stat(bin); err != nil || !filepath.IsAbs(bin) {
			t.Fatalf("%s is not installed; run `make test-agents`", tool)
		}
		path = append(path, bin)
	}
	l.env = []string{"PATH=" + strings.Join(path, ":"), "HOME=" + l.home,
		"EMPANEL_STATE_DIR=" + filepath.Join(dir, "state"), "GIT_CONFIG_NOSYSTEM=1", "DO_NOT_TRACK=1"}

	l.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
	l.write("project/lib/rates.py", "RATE_MARK = 1\n")
	l.git("init", "-q", "-b", "main")
	l.commit()
	l.write("project/pay.py", pay)
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes a file under the lab's folder, as JSON unless the content is a string.
func (l *lab) write(name string, content any) string {
	l.t.Helper()
	text, ok := content.(string)
	if !ok {
		data, err := json.Marshal(content)
		must(l.t, err)
		text = string(data)
	}
	path := filepath.Join(l.dir, name)
	must(l.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	return path
}

func (l *lab) git(args ...string) {
	l.t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = l.repo, l.env
	if out, err := cmd.CombinedOutput(); err != nil {
		l.t.Fatalf("git %s: %v\n%s", args, err, out)
	}
}

func (l *lab) commit() {
	l.git("add", ".")
	l.git("commit", "-qm", "Add files")
}

// alone cuts the pipeline down to one reviewer, since each call costs the start of an agent.
func (l *lab) alone() *lab {
	l.config["extends"] = "none"
	l.config["reviewers"] = object{"solo": object{"prompt": "Find bugs."}}
	l.config["stages"] = []object{{"kind": "review"}, {"kind": "aggregate"}}
	return l
}

// start starts a review, whose output goes to the buffers.
func (l *lab) start() (cmd *exec.Cmd, stdout, stderr *bytes.Buffer) {
	l.t.Helper()
	must(l.t, build())
	ctx, cancel := context.WithTimeout(l.t.Context(), 3*time.Minute)
	l.t.Cleanup(cancel)
	cmd = exec.CommandContext(ctx, filepath.Join(binDir, "empanel"), "review",
		"--config", l.write("config.json", l.config), "--format", "json")
	stdout, stderr = new(bytes.Buffer), new(bytes.Buffer)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = l.repo, l.env, stdout, stderr, 5*time.Second
	must(l.t, cmd.Start())
	return cmd, stdout, stderr
}

type result struct {
	Status               string
	Findings             []struct{ Title string }
	Reviewers            struct{ Completed, Total int }
	Failures, Executions []execution
}

type execution struct {
	Label, Error string
	Attempt      int
	OK           bool
	StopReason   string    `json:"stop_reason"`
	Retries      int       `json:"executor_retries"`
	PartialText  string    `json:"partial_text"`
	ModelCheck   string    `json:"model_check"`
	Resolved     sdk.Model `json:"resolved_model"`
	Usage        sdk.Usage
}

func (l *lab) review(exit int) (r result) {
	l.t.Helper()
	cmd, stdout, stderr := l.start()
	_ = cmd.Wait()
	if got := cmd.ProcessState.ExitCode(); got != exit {
		l.t.Fatalf("exit %d, want %d\n%s\n%s", got, exit, stderr, stdout)
	}
	must(l.t, json.Unmarshal(stdout.Bytes(), &r))
	return r
}

// failure runs a review that must end incomplete, with one failure and no finding.
func (l *lab) failure() execution {
	l.t.Helper()
	r := l.review(3)
	if r.Status != "incomplete" || len(r.Failures) != 1 || len(r.Findings) != 0 {
		l.t.Fatalf("result: %+v", r)
	}
	return r.Failures[0]
}

// parents maps each live process to its parent.
func parents(t *testing.T) map[int]int {
	t.Helper()
	out, err := exec.Command("ps", "-A", "-o", "pid=,ppid=,stat=").Output()
	must(t, err)
	live := map[int]int{}
	for line := range strings.Lines(string(out)) {
		if fields := strings.Fields(line); fields[2][0] != 'Z' {
			pid, _ := strconv.Atoi(fields[0])
			live[pid], _ = strconv.Atoi(fields[1])
		}
	}
	return live
}

// signalLeavesNothing sends the signal to empanel once its first call hangs, and checks that every
// process under it ends. It returns empanel's exit code.
func (l *lab) signalLeavesNothing(signal os.Signal) int {
	l.t.Helper()
	cmd, _, _ := l.start()
	eventually(l.t, "the model is called", func() bool { return len(l.model.Requests("", "")) > 0 })
	var family []int
	live := parents(l.t)
	for pid := range live {
		for above := live[pid]; above > 1; above = live[above] {
			if above == cmd.Process.Pid {
				family = append(family, pid)
			}
		}
	}
	if len(family) < 2 {
		l.t.Fatalf("want a plugin and an agent under empanel, got %v", family)
	}
	must(l.t, cmd.Process.Signal(signal))
	_ = cmd.Wait()
	for _, pid := range family {
		eventually(l.t, fmt.Sprintf("process %d ends", pid), func() bool { _, ok := parents(l.t)[pid]; return !ok })
	}
	return cmd.ProcessState.ExitCode()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute until %s", what)
		}
	}
}
