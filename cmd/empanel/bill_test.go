package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// The default panel is billed at most 2.8 times the largest prompt for each shard, by a scripted
// model that keeps a cache as the providers document theirs.
func TestThePanelSharesOneCache(t *testing.T) {
	t.Parallel()
	const noSummary = "stages: [{kind: review}, {kind: validate}, {kind: aggregate}]\n"
	for protocol, model := range map[string]string{"messages": "claude-opus-4-6", "responses": "gpt-5.6"} {
		for name, c := range map[string]struct {
			shards int
			config string
		}{
			"default": {1, ""}, "no summary": {1, noSummary},
			"shards": {3, ""}, "shards and no summary": {3, noSummary},
		} {
			if protocol == "responses" && c.shards > 1 && c.config == noSummary {
				continue // The host combines the two in the same way for every protocol.
			}
			t.Run(protocol+"/"+name, func(t *testing.T) {
				t.Parallel()
				roll := &rollCall{missing: 5 * c.shards, full: make(chan struct{})}
				server := mockmodel.StartStrict(t, func(r mockmodel.Request) mockmodel.Reply {
					if r.Task.Kind == "review" {
						roll.count(1)
						select {
						case <-roll.full:
						case <-t.Context().Done():
						}
					}
					return mockmodel.Agree(r)
				})
				reviewValues(t, c.shards, c.config+fmt.Sprintf(billConfig, model, server.URL, protocol), roll)
				billed, largest := server.Bill()
				times, reviews := billed/largest/float64(c.shards), len(server.Requests("review", ""))
				t.Logf("billed %.2f times the largest prompt for each shard", times)
				if reviews != 5*c.shards || !(times <= 2.8) {
					t.Errorf("%d reviews; want %d, and a bill of at most 2.8", reviews, 5*c.shards)
				}
			})
		}
	}
}

// rollCall holds the answers back until each reviewer has sent its request, or has said on stderr that it
// waits for the cache. So one that does not wait always misses it, however slowly it starts.
type rollCall struct {
	mu      sync.Mutex
	missing int
	full    chan struct{}
}

func (r *rollCall) count(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.missing -= n; r.missing <= 0 && r.missing+n > 0 {
		close(r.full)
	}
}

func (r *rollCall) Write(lines []byte) (int, error) {
	r.count(bytes.Count(lines, []byte("to fill the provider's cache")))
	return len(lines), nil
}

const billConfig = `executor: api
model: mock/%s
thinking: high
timeout: 30s
context_window: 80000
executors: {api: {options: {base_url: %s/v1, protocol: %s, api_key_env: MOCK_KEY}}}
`

// reviewValues reviews new files of 75 KB each, in a repository and a home of their own.
func reviewValues(t *testing.T, files int, config string, progress io.Writer) {
	t.Helper()
	env := testscript.Env{WorkDir: t.TempDir(), Vars: []string{"MOCK_KEY=dummy"}}
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+w", env.WorkDir).Run() }) // Snapshots are read-only.
	repo, configFile := filepath.Join(env.WorkDir, "repo"), filepath.Join(env.WorkDir, "config.yaml")
	err := cmp.Or(isolate(&env), os.Mkdir(repo, 0o700), os.WriteFile(configFile, []byte(config), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	run := func(program string, args ...string) []byte {
		var stderr strings.Builder
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env, cmd.Stderr = repo, env.Vars, io.MultiWriter(&stderr, progress)
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
		}
		return out
	}
	run("git", "init", "-q")
	run("git", "commit", "-qm", "Start", "--allow-empty")
	for file := range files {
		var text strings.Builder
		for line := 0; text.Len() < 75000; line++ {
			fmt.Fprintf(&text, "value_%d_%d = compute(%[2]d) + offset_for_this_line\n", file, line)
		}
		if err := os.WriteFile(filepath.Join(repo, fmt.Sprint(file, ".py")), []byte(text.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var result struct{ Status string }
	out := run("empanel", "review", "--config", configFile, "--format", "json")
	if err := json.Unmarshal(out, &result); err != nil || result.Status != "complete" {
		t.Fatalf("%v: %s", err, out)
	}
}
