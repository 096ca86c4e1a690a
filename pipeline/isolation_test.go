package pipeline_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// piLab runs the real pi plugin on a fake Pi, which replays streams captured from the real one.
// streams names the capture for a call, after any lines to put before it. The default is a success.
func piLab(t *testing.T, streams func(call) string) *lab {
	t.Parallel()
	l := newLab(t)
	agentDir := t.TempDir()
	must(0, os.Mkdir(filepath.Join(agentDir, "bin"), 0o755))
	for _, tool := range []string{"rg", "fd"} {
		must(0, os.WriteFile(filepath.Join(agentDir, "bin", tool), nil, 0o755))
	}
	l.config = obj{"executor": "pi", "thinking": nil, "executors": obj{"pi": obj{
		"options": obj{"mode": "json", "command": []string{must(os.Executable()), "fake-pi"}},
		"env":     []string{"PUPPET_URL=" + l.url, "PI_CODING_AGENT_DIR=" + agentDir, "GORACE=atexit_sleep_ms=0"},
	}}}
	l.script = func(c call) *move {
		answer := agree(c).Text
		if c.Label == "bug-review #1" {
			answer = finds(c, at(3, "Discount")).Text
		}
		script := streams(c)
		name := strings.LastIndex(script, "\n") + 1
		stream := script[:name] + string(must(os.ReadFile("testdata/pi/"+cmp.Or(script[name:], "success")+".jsonl")))
		return &move{Text: strings.ReplaceAll(stream, `"{\"findings\":[]}"`, string(must(json.Marshal(answer))))}
	}
	return l
}

func cutFor(label string, times int) func(call) string {
	return func(c call) string {
		if c.Label == label && c.Nth < times {
			return "cut_exhausted"
		}
		return ""
	}
}

func TestTerminatedReviewerRecoversWithTheSameCall(t *testing.T) {
	l := piLab(t, cutFor("bug-review #2", 1))
	result := l.complete()
	l.equal(result.Reviewers, pipeline.Tally{Completed: 5, Total: 5})
	l.equal(history(result, "bug-review #2"), []string{"run 1 error", "run 2 stop"})
	calls := l.seen("review", "bug-review #2")
	l.equal(calls[1].Text, calls[0].Text)
	l.equal([]int{l.count("reviewer-recovery-retry"), l.count("reviewer-complete"), l.count("reviewer-failed")},
		[]int{1, 5, 0})
	l.lacks(l.seen("validate", "")[0].Text, `"title":"par`)
}

func TestExhaustedRecoveryIsReportedAndKeepsTheSiblingsWork(t *testing.T) {
	streams := cutFor("bug-review #2", 99)
	l := piLab(t, func(c call) string { return streams(c) })
	result := l.run()
	l.equal(l.failure(result).PartialText, `{"findings":[{"title":"par`)
	l.contains(text(result), `Review incomplete during independent review
- reviewer: bug-review #2
- model: mock/rev-pro
- thinking: high
- attempt: 2
- stop reason: error
- Pi retry attempts: 3
- error: terminated: other side closed (UND_ERR_SOCKET)
- reviewers completed: 4/5
- failed reviewer output excluded from review results
`)
	l.equal(len(l.seen("validate", "")), 0)
	l.equal(result.Files[0].State, pipeline.Pending)

	streams = cutFor("", 0)
	l.equal(titles(l.complete().Findings), []string{"Discount"})
	l.equal([]string{l.calls[0].Label, l.calls[1].Label}, []string{"bug-review #2", "validation"})
	l.equal(len(l.calls), 2)
}

func TestModelSelectGivesTheResolvedModel(t *testing.T) {
	l := piLab(t, func(call) string {
		return `{"type":"model_select","model":{"provider":"mock","id":"rev-pro","contextWindow":1000000,` +
			`"maxTokens":384000}}` + "\n"
	}).quick()
	e := l.complete().Executions[0]
	l.equal([]any{e.ModelCheck, e.ResolvedModel.ContextWindow, e.ResolvedModel.MaxTokens},
		[]any{"verified", 1000000, 384000})
}

func TestAnotherModelFailsBeforeValidation(t *testing.T) {
	l := piLab(t, func(c call) string { return map[string]string{"security-review": "model_fuzzy"}[c.Label] })
	l.config["reviewers"] = obj{"security-review": obj{"model": "mock/rev"}}
	result := l.run()
	l.contains(l.failure(result).Error, "model mismatch", "mock/rev-pro")
	l.equal(history(result, "security-review"), []string{"run 1 model_mismatch"})
	l.equal(len(l.seen("validate", "")), 0)
}

func TestNoFinalTextFailsAndKeepsTheEarlierText(t *testing.T) {
	chatter := `{"type":"message_end","message":{"role":"assistant","content":[{"type":"text",` +
		`"text":"Let me look."}],"stopReason":"toolUse"}}` + "\n"
	l := piLab(t, func(c call) string { return map[string]string{"quick-review": chatter + "empty"}[c.Label] }).quick()
	failure := l.failure(l.run())
	l.equal([]any{failure.StopReason, failure.PartialText, failure.Attempt}, []any{sdk.StopError, "Let me look.", 2})
}

func TestAllFiveRunAtOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	var everyone sync.WaitGroup
	everyone.Add(5)
	l.script = func(c call) *move {
		if c.Kind == "review" {
			everyone.Done()
			everyone.Wait()
		}
		return nil
	}
	l.equal(l.complete().Reviewers.Completed, 5)
	calls := l.seen("review", "")
	prefix, _, _ := strings.Cut(calls[0].Text, "## Your brief")
	for _, c := range calls {
		l.equal(strings.HasPrefix(c.Text, prefix), true)
		l.lacks(c.Text, l.dir, l.state)
	}
	l.contains(prefix, "3+     amount = amount - amount * discount / 10", "2-     return 0")
	l.equal(len(l.seen("validate", "")), 0)
}

func TestTheNextStageStartsItsAgentsWhileThisOneWaits(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	opened, resolve := make(chan struct{}, 20), l.open
	l.open = func(requested string) *sdk.Model {
		opened <- struct{}{}
		return resolve(requested)
	}
	l.script = func(c call) *move {
		for n := 0; c.Kind == "summary" && n < 6; n++ { // its own agent and the five reviewers'
			<-opened
		}
		return nil
	}
	l.equal(l.complete().Reviewers.Completed, 5)
	l.equal(len(opened) <= 1, true) // No reviewer opened another; the validator's may have been started.
}
