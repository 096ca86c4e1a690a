//go:build agents && unix

package agenttest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// strictPi runs the test with Pi on each protocol, against a mock that holds it to the provider's rules.
func strictPi(t *testing.T, script mockmodel.Script, test func(*testing.T, *lab)) {
	for _, p := range []struct{ api, path, model string }{
		{"anthropic-messages", "", "claude-opus-4-6"}, {"openai-responses", "/v1", "gpt-5.6"},
	} {
		t.Run(p.api, func(t *testing.T) {
			l := newPi.lab(t, nil)
			l.model, l.config["model"] = mockmodel.StartStrict(t, script), "mock/"+p.model
			l.write("home/.pi/agent/models.json", object{"providers": object{"mock": object{
				"baseUrl": l.model.URL + p.path, "api": p.api, "apiKey": "dummy",
				"models": []object{{"id": p.model, "reasoning": true, "contextWindow": 1000000, "maxTokens": 64000}},
			}}})
			var text strings.Builder
			for i := range 1500 {
				fmt.Fprintf(&text, "value_%d = compute(%[1]d) + offset\n", i)
			}
			l.write("project/values.py", text.String())
			test(t, l)
		})
	}
}

// Pi's clients were written against the live services, so this checks the mock as much as it checks Pi.
func TestPiKeepsTheRulesOfTheStrictMock(t *testing.T) {
	script := func(r mockmodel.Request) mockmodel.Reply {
		switch r.Nth {
		case 0:
			return mockmodel.Reply{Text: "Looking.",
				Tools: []mockmodel.ToolCall{tool("read", "path", "lib/rates.py"), tool("ls")}}
		case 1:
			return mockmodel.Reply{Tools: []mockmodel.ToolCall{tool("read", "path", "missing.py")}}
		}
		return mockmodel.Review(r, bug)
	}
	strictPi(t, script, func(t *testing.T, l *lab) {
		r := l.alone().review(0)
		requests := l.model.Requests("", "")
		if len(requests) != 3 || len(r.Findings) != 1 || len(requests[2].ToolResults()) != 3 {
			t.Fatalf("%d requests gave %+v", len(requests), r)
		}
		last := string(requests[2].Body)
		if strings.Count(last, `"signed_mock_`)+strings.Count(last, `"encrypted_mock_`) != 2 {
			t.Errorf("the reasoning of two turns did not come back: %s", last[len(last)-2000:])
		}
		// Pi reads each protocol's counts its own way. They must add up to the mock's bill.
		u := r.Executions[0].Usage
		billed, largest := l.model.Bill()
		if got := cost(u); got < billed-1 || got > billed+1 || float64(u.CacheRead) < 1.9*largest {
			t.Errorf("the usage %+v comes to %.0f; the bill is %.0f, the largest prompt %.0f", u, got, billed, largest)
		}
	})
}

func cost(u sdk.Usage) float64 {
	return float64(u.Input) + 0.1*float64(u.CacheRead) + 1.25*float64(u.CacheWrite)
}

func TestPiPanelSharesOneCache(t *testing.T) {
	for name, stages := range map[string][]object{
		"default": nil, "no summary": {{"kind": "review"}, {"kind": "validate"}, {"kind": "aggregate"}},
	} {
		t.Run(name, func(t *testing.T) {
			var hold sync.RWMutex
			script := func(r mockmodel.Request) mockmodel.Reply {
				if r.Task.Kind == "review" {
					hold.RLock()
					defer hold.RUnlock()
				}
				return mockmodel.Agree(r)
			}
			strictPi(t, script, func(t *testing.T, l *lab) {
				if stages != nil {
					l.config["stages"] = stages
				}
				l.reviewTogether(&hold)
				billed, largest := l.model.Bill()
				t.Logf("billed %.2f times the largest prompt", billed/largest)
				if reviews := len(l.model.Requests("review", "")); reviews != 5 || billed > 2.8*largest {
					t.Errorf("%d reviews; want 5, and a bill of at most 2.8", reviews)
				}
			})
		})
	}
}

// reviewTogether keeps the lock until each of five reviewers has sent its request, or has said that it
// waits for the cache. Pis start seconds apart, so one that does not wait could otherwise hit it by luck.
func (l *lab) reviewTogether(hold sync.Locker) {
	t := l.t
	must(t, build())
	progress, err := os.Create(filepath.Join(l.dir, "progress"))
	must(t, err)
	defer progress.Close()
	said := func() string {
		text, _ := os.ReadFile(progress.Name())
		return string(text)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(binDir, "empanel"), "review",
		"--config", l.write("config.json", l.config))
	cmd.Dir, cmd.Env, cmd.Stderr = l.repo, l.env, progress
	hold.Lock()
	release := sync.OnceFunc(hold.Unlock)
	defer release()
	must(t, cmd.Start())
	eventually(t, "five reviewers ask or wait", func() bool {
		return len(l.model.Requests("review", ""))+strings.Count(said(), "to fill the provider's cache") >= 5
	})
	release()
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, said())
	}
}
