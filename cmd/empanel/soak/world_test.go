//go:build linux

package soak

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

type object = map[string]any

// world is one seed's repository, home folder and model.
type world struct {
	*testing.T
	seed       int
	random     *rand.Rand
	home, repo string
	panel      []string
	model      *mockmodel.Server
	tally      *tally
	protocol   string
	// retries is api's max_retries. With none, each fault reaches the host, and no limit is sat out.
	retries int
	// atOnce is the most requests that the provider serves together, or 0.
	atOnce int32
	// staged says that the pipeline has every kind of stage, and hollow that its proofs fail on the base too.
	staged, hollow bool
	// blind says that the reviewers no longer see the defect.
	blind atomic.Bool

	mu        sync.Mutex
	faultRate float64
	interrupt func()
	// trouble is that of the present run, and happened holds what its calls have met.
	trouble  string
	happened map[happening]bool
}

func newWorld(t *testing.T, seed int, tally *tally) *world {
	w := &world{T: t, seed: seed, random: rand.New(rand.NewPCG(uint64(seed), 0)), home: t.TempDir(), tally: tally}
	w.repo, w.model = filepath.Join(w.home, "repo"), mockmodel.StartStrict(t, w.reply)
	w.protocol, w.retries = protocols[seed%3], w.random.IntN(2)
	if w.retries > 0 {
		w.atOnce = w.random.Int32N(3)
	}
	tally.add("protocol: " + w.protocol)
	preset := "team"
	if w.panel = []string{"bug-review", "guideline-review", "security-review"}; seed%8 == 0 {
		preset, w.panel = "default", []string{"bug-review #1", "bug-review #2",
			"guideline-review", "regression-review", "security-review"}
	}
	config := object{
		"extends": preset, "executor": "crashable", "model": "mock/model", "thinking": "high",
		"plugins": object{"crashable": object{"command": []string{must(os.Executable()), "executor"}}},
		"executors": object{"crashable": object{"options": object{
			"base_url": w.serve(), "protocol": w.protocol, "api_key_env": "MOCK_KEY", "max_retries": w.retries,
		}}},
	}
	if w.staged, w.hollow = seed%4 == 1 || seed%8 == 6, seed%8 == 5; w.staged {
		config["stages"] = everyStage()
	}
	w.write("../.config/empanel/config.json", string(must(json.Marshal(config))))
	w.write("pay.py", "total = 0\n")
	for _, args := range [][]string{{"init", "-qb", "main", "--template="}, {"add", "-A"},
		{"-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "-qm", "First"}} {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = w.repo, w.env()
		must(0, cmd.Run())
	}
	w.write("pay.py", broken)
	const note = "The user's unsaved work.\n"
	w.write("notes.md", strings.Repeat(note, 1+w.random.IntN(2)*cuttable/len(note)))
	w.write("logo.bin", strings.Repeat("\x00\x01", 50))
	return w
}

func (w *world) env() []string {
	return []string{"HOME=" + w.home, "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GORACE=atexit_sleep_ms=0", "MOCK_KEY=dummy"}
}

func (w *world) write(name, text string) {
	name = filepath.Join(w.repo, name)
	must(0, os.MkdirAll(filepath.Dir(name), 0o755))
	must(0, os.WriteFile(name, []byte(text), 0o644))
}

// files reads the whole repository, .git included.
func (w *world) files() map[string]string {
	all := map[string]string{}
	must(0, fs.WalkDir(os.DirFS(w.repo), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			all[name] = string(must(os.ReadFile(filepath.Join(w.repo, name))))
		}
		return err
	}))
	return all
}

// ended is how one command ended. The code is -1 after SIGKILL.
type ended struct {
	code           int
	stdout, stderr bytes.Buffer
}

var troubles = []string{"faults", "faults", "SIGKILL at a call",
	"SIGKILL at any time", "SIGINT", "full disk", "two at once", "small window"}

// run runs the command with a trouble, or with none, and waits for all that it started.
func (w *world) run(trouble string, args ...string) []*ended {
	env, results := w.env(), []*ended{{}}
	w.breakPrograms(trouble)
	switch trouble {
	case "full disk":
		env = append(env, fmt.Sprint("FILE_LIMIT=", 1<<w.random.IntN(14)))
	case "two at once":
		results = append(results, &ended{})
	}
	w.mu.Lock()
	w.trouble, w.happened = trouble, map[happening]bool{}
	if w.faultRate = 0; trouble != "none" {
		w.faultRate, env = 0.35*w.random.Float64(), append(env, "EMPANEL_TIMEOUT=1500ms")
	}
	var cmds []*exec.Cmd
	for _, result := range results {
		cmd := exec.Command(must(os.Executable()), args...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = w.repo, env, 10*time.Second
		cmd.Stdout, cmd.Stderr = &result.stdout, &result.stderr
		must(0, cmd.Start())
		cmds = append(cmds, cmd)
	}
	var countdown atomic.Int32
	countdown.Store(1 + w.random.Int32N(int32(len(w.panel))+2))
	w.interrupt = func() {
		signal := map[string]os.Signal{"SIGKILL at a call": os.Kill, "SIGINT": os.Interrupt}[trouble]
		if signal != nil && countdown.Add(-1) == 0 {
			_ = cmds[0].Process.Signal(signal)
		}
	}
	w.mu.Unlock()
	if trouble == "SIGKILL at any time" {
		defer time.AfterFunc(time.Duration(w.random.IntN(900))*time.Millisecond,
			func() { _ = cmds[0].Process.Kill() }).Stop()
	}
	for i, cmd := range cmds {
		_ = cmd.Wait()
		results[i].code = cmd.ProcessState.ExitCode()
		w.tally.add(fmt.Sprintf("%s, %s: exit %d", args[0], trouble, results[i].code))
		if strings.Contains(results[i].stderr.String(), "goroutine ") ||
			results[i].code == 2 && trouble != "full disk" && trouble != "two at once" {
			w.Fatalf("%s: exit %d:\n%s", trouble, results[i].code, &results[i].stderr)
		}
	}
	w.awaitDescendants()
	return results
}

// awaitDescendants fails unless every process with this world's home is gone within ten seconds.
func (w *world) awaitDescendants() {
	for _, name := range must(filepath.Glob("/proc/[0-9]*/environ")) {
		if environ, _ := os.ReadFile(name); !slices.Contains(strings.Split(string(environ), "\x00"), "HOME="+w.home) {
			continue
		}
		pid := must(strconv.Atoi(strings.Split(name, "/")[2]))
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			continue // It has just ended.
		}
		ready, err := 0, error(syscall.EINTR)
		for errors.Is(err, syscall.EINTR) {
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 10000)
		}
		if ready == 0 {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
			w.Fatalf("a process was left running: %q", command)
		}
		_ = unix.Close(fd)
	}
}

// tally counts what the campaign really exercised.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) String() (text string) {
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		text += fmt.Sprintf("\n%6d  %s", t.counts[what], what)
	}
	return text
}
