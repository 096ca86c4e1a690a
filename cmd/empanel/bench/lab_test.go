//go:build bench && linux

// Package bench measures the built program on generated and real changes, against a scripted model
// on loopback. Run it with `make bench`; docs/performance.md has the figures.
package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

type object = map[string]any

type lab struct {
	*testing.B
	dir, repo string
	env       []string
	model     *mockmodel.Server

	mu        sync.Mutex
	firstCall time.Time
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// wires holds, for each protocol, a model of its provider, and Pi's name and base path for it.
var wires = map[string]struct{ model, piAPI, piPath string }{
	"chat":      {"m", "openai-completions", "/v1"},
	"messages":  {"claude-opus-4-6", "anthropic-messages", ""},
	"responses": {"gpt-5.6", "openai-responses", "/v1"},
}

// newLab serves the executor "api" or "pi". One reviewer raises a finding in each shard, so that
// validation runs too.
func newLab(b *testing.B, executor, protocol string, latency time.Duration) *lab {
	l := &lab{B: b, dir: b.TempDir()}
	l.repo = filepath.Join(l.dir, "repo")
	l.model = mockmodel.StartStrict(b, func(r mockmodel.Request) mockmodel.Reply {
		l.mu.Lock()
		if l.firstCall.IsZero() {
			l.firstCall = time.Now()
		}
		l.mu.Unlock()
		reply := mockmodel.Agree(r)
		if r.Task.Label == "bug-review #1" {
			reply = mockmodel.Review(r, sdk.Finding{Path: r.Task.Files[0], Line: 1,
				Severity: sdk.High, Title: "A scripted finding", Confidence: 90})
		}
		reply.Delay = latency
		return reply
	})
	tools := os.Getenv("EMPANEL_TOOLS")
	l.env = []string{"HOME=" + l.dir, "GIT_CONFIG_NOSYSTEM=1", "DO_NOT_TRACK=1", "MOCK_KEY=dummy",
		fmt.Sprintf("PATH=%s/pi/bin:%[1]s/node/bin:%s", tools, filepath.Dir(must(exec.LookPath("git"))))}
	l.write("../.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[gc]\nauto = 0\n")
	wire := wires[protocol]
	l.write("../.pi/agent/models.json", object{"providers": object{"mock": object{
		"baseUrl": l.model.URL + wire.piPath, "api": wire.piAPI, "apiKey": "dummy",
		"models": []object{{"id": wire.model, "contextWindow": 128000, "maxTokens": 8000}},
	}}})
	l.write("../.config/empanel/config.json",
		object{"executor": executor, "model": "mock/" + wire.model, "executors": map[string]object{
			"api": {"api": object{"options": object{
				"base_url": l.model.URL + "/v1", "protocol": protocol, "api_key_env": "MOCK_KEY",
			}}},
		}[executor]})
	l.write("README.md", "A generated repository.\n")
	l.git("init", "-qb", "main")
	l.commit()
	return l
}

func (l *lab) write(name string, content any) {
	text, ok := content.(string)
	if !ok {
		text = string(must(json.Marshal(content)))
	}
	name = filepath.Join(l.repo, name)
	must(0, os.MkdirAll(filepath.Dir(name), 0o755))
	must(0, os.WriteFile(name, []byte(text), 0o644))
}

// generate writes files of about size bytes each, ten to a folder.
func (l *lab) generate(files, size int) {
	for i := range files {
		var text strings.Builder
		for n := 0; text.Len() < size-25; n++ {
			fmt.Fprintf(&text, "value_%d_%d = compute(%[1]d, %[2]d) + offset_for_this_line\n", i, n)
		}
		l.write(fmt.Sprintf("pkg%d/part%d/m%d.py", i/500, i/10, i), text.String())
	}
}

func (l *lab) git(args ...string) {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = l.repo, l.env
	if out, err := cmd.CombinedOutput(); err != nil {
		l.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (l *lab) commit() {
	l.git("add", "-A")
	l.git("commit", "-qm", "Change")
}

// measure is one review. The host's figures leave out its plugins and git.
type measure struct {
	wall, toFirstCall, hostCPU time.Duration
	hostMiB, sentKB            float64
	calls                      int
}

func (l *lab) review(args ...string) (m measure) {
	earlier := len(l.model.Requests("", ""))
	l.mu.Lock()
	l.firstCall = time.Time{}
	l.mu.Unlock()
	var stderr strings.Builder
	cmd := exec.Command(os.Getenv("EMPANEL"), append([]string{"review", "--format", "json"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = l.repo, l.env, &stderr
	start := time.Now()
	must(0, cmd.Start())

	// Peak memory can be read only while the process lives, and its own CPU time until it is reaped.
	exited := make(chan struct{})
	go func() {
		for unix.Waitid(unix.P_PID, cmd.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
			continue
		}
		m.wall = time.Since(start)
		close(exited)
	}()
	proc := func(name, after string) []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", cmd.Process.Pid, name))
		_, rest, _ := strings.Cut(string(text), after)
		return strings.Fields(rest)
	}
	number := func(text string) (n float64) {
		_, _ = fmt.Sscan(text, &n)
		return n
	}
	for running := true; running; {
		select {
		case <-exited:
			running = false
		case <-time.After(20 * time.Millisecond):
			if peak := proc("status", "VmHWM:"); len(peak) > 0 {
				m.hostMiB = number(peak[0]) / 1024
			}
		}
	}
	stat := proc("stat", ") ")
	m.hostCPU = time.Duration(number(stat[11])+number(stat[12])) * 10 * time.Millisecond
	if err := cmd.Wait(); err != nil {
		l.Fatalf("%v\n%s", err, &stderr)
	}
	for _, r := range l.model.Requests("", "")[earlier:] {
		m.calls, m.sentKB = m.calls+1, m.sentKB+float64(len(r.Body))/1000
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	m.toFirstCall = l.firstCall.Sub(start)
	return m
}
