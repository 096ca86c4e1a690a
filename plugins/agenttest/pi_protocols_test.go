//go:build agents && unix

package agenttest

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
		script := func(r mockmodel.Request) mockmodel.Reply {
			reply := mockmodel.Agree(r)
			if stages != nil {
				reply.Delay = 2 * time.Second // Reviewers that did not wait for the first would all miss the cache.
			}
			return reply
		}
		t.Run(name, func(t *testing.T) {
			strictPi(t, script, func(t *testing.T, l *lab) {
				if stages != nil {
					l.config["stages"] = stages
				}
				r := l.review(0)
				billed, largest := l.model.Bill()
				t.Logf("billed %.2f times the largest prompt", billed/largest)
				if r.Reviewers.Completed != 5 || billed > 2.8*largest {
					t.Errorf("%d reviewers completed; want 5, and a bill of at most 2.8", r.Reviewers.Completed)
				}
			})
		})
	}
}
