package pipeline_test

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func (l *lab) puppet(settings obj) { l.config["executors"] = obj{"puppet": settings} }

func (l *lab) waits() (why []string) {
	for _, e := range l.events {
		if e.Event == pipeline.CallWait {
			why = append(why, e.Action)
		}
	}
	return why
}

func TestSiblingsStartOnceTheFirstAnswerHasBegunUnlessASummaryDidThat(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write(map[string]string{"big.py": strings.Repeat("value = value + 1\n", 200)})
	l.puppet(obj{"env": []string{"PUPPET_MARKS=1"}})
	l.config["stages"] = []obj{reviewing}
	// No call ends before all five have begun, so the first did not have to end for the others to start.
	var all, siblings sync.WaitGroup
	all.Add(5)
	siblings.Add(4)
	var prefixes []string
	l.mux.HandleFunc("/begun", func(_ http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		prefixes = append(prefixes, string(must(io.ReadAll(r.Body))))
		l.mu.Unlock()
		all.Done()
		all.Wait()
	})
	l.script = func(c call) *move {
		siblings.Wait()
		m := agree(c)
		m.Do = "begin"
		return m
	}
	l.complete(func(r *pipeline.Request) {
		record := r.Events
		r.Events = func(e pipeline.Event) {
			if record(e); e.Event == pipeline.CallWait {
				siblings.Done()
			}
		}
	})
	l.equal(slices.Compact(l.waits()), []string{"waiting for the first call to fill the provider's cache"})
	l.equal(len(slices.Compact(prefixes)), 1)
	l.contains(prefixes[0], "value = value + 1")
	l.lacks(prefixes[0], "## Your task")

	l.script, l.config["stages"] = func(call) *move { return nil }, []obj{{"kind": "summary"}, reviewing}
	l.complete()
	l.equal([]any{l.waits(), strings.HasPrefix(l.calls[0].Text, prefixes[0])}, []any{[]string{}, true})
}

func TestALimitIsSatOutInOneAttemptUnlessItPassesTheDeadline(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.config["stages"] = []obj{reviewing}
	wait := 50 * time.Millisecond
	l.script = func(c call) *move {
		m := agree(c)
		m.Do, m.Wait = "limited", wait
		return m
	}
	l.equal(history(l.complete(), "quick-review"), []string{"run 1 stop"})
	l.contains(l.waits()[0], "for the provider's rate limit")

	wait = time.Hour
	failure := l.failure(l.run(func(r *pipeline.Request) { r.Fresh = true }))
	l.contains(failure.Error, "a wait of 1h0m0s would pass the call's deadline")
}

func TestARecoveryWaitsAsTheFailuresMessageSays(t *testing.T) {
	t.Parallel()
	for message, want := range map[string][]string{
		"429 Too many tokens. Please retry in 300ms.":       {"run 1 error", "run 2 stop"},
		"Rate limit reached. Try again in 2 hours.":         {"run 1 error"},
		`429 {"error":{"code":"insufficient_quota"}}`:       {"run 1 error"},
		"429 rate_limit_error enforced_spend_limit_reached": {"run 1 error"},
	} {
		l := newLab(t).quick()
		l.config["stages"] = []obj{reviewing}
		l.script = func(c call) *move {
			failure := &sdk.Failure{Message: message, Permanent: sdk.IsPermanent(message)}
			return map[int]*move{0: {Failure: failure}}[c.Nth]
		}
		l.equal(history(l.run(), "quick-review"), want)
		l.equal(len(l.waits()), len(want)-1)
	}
}

func TestACutPromptIsNeverAnAllClear(t *testing.T) {
	t.Parallel()
	for name, counted := range map[string]move{
		"by request": {Input: 2050}, "in all": {Usage: sdk.Usage{Input: 50, CacheRead: 2000}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t).quick()
			l.write(map[string]string{"big.py": strings.Repeat("value = value + 1\n", 4000)})
			l.config["stages"] = []obj{reviewing}
			l.script = func(c call) *move {
				return &move{Text: agree(c).Text, Input: counted.Input, Usage: counted.Usage}
			}
			result := l.run()
			l.equal(history(result, "quick-review"), []string{"run 1 length"})
			l.contains(l.failure(result).Error, "the server counted 2050", "OLLAMA_CONTEXT_LENGTH")
			l.contains(text(result), "did not see the whole change", "No call had finished")

			l.puppet(obj{"ignore_token_counts": true})
			l.complete()
			// An answer that was saved without the check does not escape it.
			if l.puppet(obj{}); counted.Input == 0 {
				l.equal(history(l.run(), "quick-review"), []string{"run 1 length"})
			}
		})
	}
}

func TestWhatAnExecutorKnowsAheadSizesShardsAndPricesADryRun(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.write(map[string]string{"big.py": strings.Repeat("value = value + 1\n", 1000)})
	ready := sdk.Ready{ContextWindow: 12000, Price: sdk.Price{Input: 1e6}, Warning: "A key overrides your plan."}
	l.puppet(obj{"env": []string{"PUPPET_READY=" + string(must(json.Marshal(ready)))}})
	l.config["stages"] = []obj{reviewing}
	plan := l.run(dry)
	l.equal([]any{plan.Estimate.Calls > 1, plan.Estimate.CostUSD > 6000, plan.Notes},
		[]any{true, true, []string{"puppet: A key overrides your plan."}})

	l.config["context_window"] = 100000
	l.script = func(c call) *move {
		return &move{Text: agree(c).Text, Usage: sdk.Usage{Input: 1000, CacheRead: 6000, CacheWrite: 1000}}
	}
	result := l.complete()
	l.equal([]any{len(l.calls), result.Usage.CostUSD}, []any{1, 8000.0})
	l.contains(text(result), "75% of input read from a cache")
}

func TestCallsThatWaitForTheBudgetLeaveTheirTurnToThoseThatHoldIt(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.config["stages"], l.config["timeout"] = []obj{reviewing}, "1m"
	l.config["budget"] = obj{"max_tokens": l.run(dry).Estimate.Tokens / 2}
	l.script = func(c call) *move {
		return &move{Text: agree(c).Text, Do: "limited", Wait: time.Millisecond, Usage: sdk.Usage{Input: 1}}
	}
	l.equal(l.complete().Reviewers.Completed, 5)
}

func TestADeploymentMustBeOneModelForTheWholeRun(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.config["model"], l.open = "azure/prod", func(string) *sdk.Model { return nil }
	served := map[string]string{"summary": "gpt-5.4", "review": "gpt-5.4-2026-03-05"}
	l.script = func(c call) *move { return &move{Text: agree(c).Text, Model: &sdk.Model{ID: served[c.Kind]}} }
	l.complete()
	served["review"] = "gpt-4o-mini"
	failure := l.failure(l.run(func(r *pipeline.Request) { r.Fresh = true }))
	l.contains(failure.Error, "model mismatch: azure/prod answered as gpt-5.4, and then as gpt-4o-mini")
}
