//go:build cluster && unix

package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk/proc"
)

const hookSecret = "dummy-hook-secret-1"

// lab is a real Temporal dev server, and the programs that `make build` made. The forge is named "lab".
type lab struct {
	testing.TB
	dir, token string
	temporal   connection
	client     client.Client
	// hooks is the process that takes webhooks.
	hooks *node
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// newLab takes the forge's settings and the review's config as YAML. The model is a scripted one.
func newLab(t testing.TB, forge, token, modelURL, config string) *lab {
	l := &lab{TB: t, dir: t.TempDir(), token: token, temporal: connection{address: freeAddress(), namespace: "default"}}
	for name, text := range map[string]string{
		"empanel-server.yaml": "version: 1\nconfig: review.yaml\nfail_on: high\nlost_after: 6s\nforges:\n  lab: " +
			forge,
		"review.yaml": fmt.Sprintf("executor: api\nmodel: mock/scripted\n"+
			"executors: {api: {options: {base_url: %s/v1, api_key_env: MOCK_KEY}}}\n%s", modelURL, config),
	} {
		must(0, os.WriteFile(filepath.Join(l.dir, name), []byte(text), 0o600))
	}
	host, port, _ := net.SplitHostPort(l.temporal.address)
	server := must(proc.Start(context.Background(), proc.Command{Env: l.env("temporal"), Args: []string{
		filepath.Join(os.Getenv("EMPANEL_TOOLS"), "temporal/bin/temporal"), "server", "start-dev", "--headless",
		"--log-level", "error", "--ip", host, "--port", port, fairness, onePartition,
	}}))
	t.Cleanup(server.Close)
	l.await("Temporal", func() bool {
		c, err := client.Dial(client.Options{HostPort: l.temporal.address, DataConverter: review.Converter,
			Logger: quiet{}})
		l.client = c
		return err == nil
	})
	t.Cleanup(l.client.Close)
	l.hooks = l.start("hooks", "serve")
	return l
}

type quiet struct{}

func (quiet) Debug(string, ...any) {}
func (quiet) Info(string, ...any)  {}
func (quiet) Warn(string, ...any)  {}
func (quiet) Error(string, ...any) {}

// env has git and no agent. The model's key tells which process made a call.
func (l *lab) env(name string) []string {
	bin := filepath.Join(l.dir, "bin")
	_ = os.Mkdir(bin, 0o700)
	for _, program := range []string{"git", "sh"} {
		_ = os.Symlink(must(exec.LookPath(program)), filepath.Join(bin, program))
	}
	return []string{"PATH=" + bin, "HOME=" + l.TempDir(), "GIT_CONFIG_NOSYSTEM=1", "MOCK_KEY=dummy-key-" + name,
		"EMPANEL_LAB_TOKEN=" + l.token, "EMPANEL_LAB_SECRET=" + hookSecret}
}

func (l *lab) command(program, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(os.Getenv("EMPANEL_BIN"), program), args...)
	cmd.Dir, cmd.Env = l.dir, l.env(name)
	return cmd
}

// node is a running empanel-server.
type node struct {
	*exec.Cmd
	url string
}

func (l *lab) start(name string, args ...string) *node {
	address, log := freeAddress(), new(bytes.Buffer)
	n := &node{l.command("empanel-server", name,
		append(args, "--temporal", l.temporal.address, "--listen", address)...), "http://" + address}
	n.Stderr, n.WaitDelay = log, time.Second
	must(0, n.Start())
	l.Cleanup(func() {
		_ = n.Process.Kill()
		if _ = n.Wait(); l.Failed() {
			l.Logf("the log of %s:\n%s", name, log)
		}
	})
	l.await(name+" to be ready", func() bool { return n.get("/readyz") == "ok\n" })
	return n
}

// worker starts one with a disk of its own.
func (l *lab) worker(name string, units int) *node {
	return l.start(name, "worker", "--state-dir", l.TempDir(), "--units", fmt.Sprint(units), "--grace", "100ms")
}

func (n *node) get(path string) string {
	response, err := http.Get(n.url + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func (n *node) metric(name string) float64 {
	_, rest, _ := strings.Cut(n.get("/metrics"), "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func (l *lab) await(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("waited a minute for %s", what)
		}
	}
}

// deliver sends a webhook in GitHub's form, which is Gitea's too, and returns the answer's first word.
func (l *lab) deliver(action, repo string, number int, head string) string {
	body := fmt.Sprintf(`{"action":%q,"number":%d,"repository":{"full_name":%q},"pull_request":{"head":{"sha":%q}}}`,
		action, number, repo, head)
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write([]byte(body))
	request := must(http.NewRequest(http.MethodPost, l.hooks.url+"/hooks/lab", strings.NewReader(body)))
	request.Header.Set("X-GitHub-Event", "pull_request")
	request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	response, err := http.DefaultClient.Do(request)
	must(0, err)
	defer response.Body.Close()
	word, _, _ := strings.Cut(string(must(io.ReadAll(response.Body))), ":")
	return word
}

// result waits for a review, and reads it as an operator would.
func (l *lab) result(repo string, number int) (result pipeline.Result) {
	l.Helper()
	id := review.Pull{Forge: "lab", Repo: repo, Number: number}.String()
	l.await("the workflow "+id, func() bool {
		_, err := l.client.DescribeWorkflow(l.Context(), id, "")
		return err == nil
	})
	show := l.command("empanel-server", "show", "show", "--temporal", l.temporal.address, "--format", "json", "lab",
		repo, fmt.Sprint(number))
	show.Stderr = os.Stderr
	out, err := show.Output()
	if json.Unmarshal(out, &result) != nil ||
		show.ProcessState.ExitCode() != map[pipeline.Status]int{pipeline.Incomplete: 3}[result.Status] {
		l.Fatalf("show ended with %v:\n%s", err, out)
	}
	return result
}

func (l *lab) history(id, run string) *history.History {
	all := &history.History{}
	for events := l.client.GetWorkflowHistory(l.Context(), id, run, false,
		enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		all.Events = append(all.Events, must(events.Next()))
	}
	return all
}
