package pipeline_test

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func TestPolicy(t *testing.T) {
	t.Parallel()
	var (
		cut     = &move{Failure: &sdk.Failure{Message: "terminated", PartialText: `{"findings":[`}}
		prose   = &move{Text: "Looks fine."}
		partial = &move{Text: `{"reviewed_files":["pay.py","other.py"],"findings":[]}`}
	)
	for name, c := range map[string]struct {
		label   string
		moves   []*move
		history []string
		err     string
	}{
		"repair": {"", []*move{prose}, []string{"run 1 invalid_output", "repair 1 stop"}, ""},
		"only one repair": {"", []*move{prose, prose},
			[]string{"run 1 invalid_output", "repair 1 invalid_output"}, "invalid answer after repair"},
		"only one coverage retry": {"", []*move{partial, partial}, []string{"run 1 coverage", "coverage 1 coverage"},
			`coverage mismatch after retry: missing ["notes.md"], unexpected ["other.py"]`},
		"recovery passes the gate": {"", []*move{cut, prose, partial},
			[]string{"run 1 error", "run 2 invalid_output", "repair 2 coverage", "coverage 2 stop"}, ""},
		"a cut repair is resent": {"", []*move{prose, cut},
			[]string{"run 1 invalid_output", "repair 1 error", "repair 2 stop"}, ""},
		"only one recovery": {"", []*move{cut, prose, cut},
			[]string{"run 1 error", "run 2 invalid_output", "repair 2 error"}, "terminated"},
		"permanent": {"", []*move{{Failure: &sdk.Failure{Message: "bad key", Permanent: true}}},
			[]string{"run 1 error"}, "bad key"},
		"a refused key is hidden": {"", []*move{
			{Failure: &sdk.Failure{Message: "401 no such key: own-k3y-of-the-agent", Permanent: true}},
		}, []string{"run 1 error"}, "key: [redacted]"},
		"length": {"", []*move{{Failure: &sdk.Failure{Reason: sdk.StopLength}}},
			[]string{"run 1 length"}, "length"},
		"failure posing as stop": {"", []*move{{Failure: &sdk.Failure{Reason: "stop"}}},
			[]string{"run 1 error", "run 2 stop"}, ""},
		"blank success": {"", []*move{{Text: " "}, {}}, []string{"run 1 error", "run 2 error"},
			"no final text"},
		"no outcome": {"", []*move{{Do: "nothing"}, {Do: "nothing"}},
			[]string{"run 1 error", "run 2 error"}, "no outcome"},
		"crash": {"", []*move{{Do: "crash"}, {Do: "crash"}}, []string{"run 1 terminated",
			"run 2 terminated"}, "plugin puppet ended with exit status 2\npanic: puppet blew up"},
		"summary recovers": {"summary", []*move{cut}, []string{"run 1 error", "run 2 stop"}, ""},
		"summary fails":    {"summary", []*move{cut, cut}, []string{"run 1 error", "run 2 error"}, "terminated"},
		"validator owes verdicts": {"validation", []*move{{Text: `{"verdicts":[]}`}, {Text: `{"verdicts":[]}`}},
			[]string{"run 1 invalid_output", "repair 1 invalid_output"}, "no verdict for"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, label := newLab(t).quick(), cmp.Or(c.label, "quick-review")
			if label != "summary" {
				l.config["stages"] = []obj{reviewing, {"name": "validation", "kind": "validate"}}
			}
			l.script = func(call call) *move {
				if call.Label == label && call.Nth < len(c.moves) {
					return c.moves[call.Nth]
				}
				return says(map[string][]sdk.Finding{"quick-review": {at(3, "Discount")}})(call)
			}
			result := l.run()
			l.equal(history(result, label), c.history)
			if c.err == "" {
				l.equal(titles(result.Findings), []string{"Discount"})
			} else {
				l.contains(l.failure(result).Error, c.err)
			}
		})
	}
}

func TestModelIsCheckedBeforeThePromptAndAfter(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.open = func(string) *sdk.Model { return &sdk.Model{Provider: "mock", ID: "rev-pro", Thinking: "low"} }
	l.contains(l.failure(l.run()).Error, "model mismatch: asked for thinking high")
	l.equal(len(l.calls), 0)

	l.open = func(string) *sdk.Model { return nil }
	l.script = func(call) *move {
		return &move{Failure: &sdk.Failure{Message: "terminated",
			Diagnostics: sdk.Diagnostics{Model: &sdk.Model{ID: "rev-pro-mini"}}}}
	}
	l.equal(history(l.run(), "summary"), []string{"run 1 model_mismatch"})
}

func TestUnreportedModelIsShownAndCanBeRefused(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.open = func(string) *sdk.Model { return nil }
	l.contains(text(l.complete()), "mock/rev-pro (unreported by Puppet)")
	l.config["require_verified_model"] = true // The saved calls no longer pass either.
	l.equal(l.failure(l.run()).StopReason, pipeline.StopModelMismatch)
}

func TestSavedCalls(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.script = says(map[string][]sdk.Finding{"quick-review": {at(3, "Discount")}})
	first := l.complete()
	again := l.complete()
	l.equal([]any{len(l.calls), again.Findings, again.Executions[0].Cached}, []any{0, first.Findings, true})

	paid := func(want int, changes ...func(*pipeline.Request)) {
		t.Helper()
		l.complete(changes...)
		l.equal(len(l.calls), want)
	}
	paid(3, func(r *pipeline.Request) { r.Fresh = true })
	entries := must(filepath.Glob(filepath.Join(l.state, "calls", "*.json")))
	must(0, os.WriteFile(entries[0], []byte(`{"version":1,`), 0o600))
	must(0, os.WriteFile(entries[1], must(os.ReadFile(entries[2])), 0o600))
	paid(2)
	l.config["thinking"] = "low"
	paid(3)
	l.write(map[string]string{"ignored.lock": "a skipped file is still there for the agent's tools"})
	paid(3)

	l.config["model"] = nil
	for _, c := range []struct {
		id    string
		calls int
	}{{"one", 3}, {"one", 0}, {"two", 3}} {
		l.open = func(string) *sdk.Model { return &sdk.Model{ID: c.id} }
		paid(c.calls)
	}
}

func TestTwoRunsAtOncePayOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	var runs sync.WaitGroup
	for _, request := range []pipeline.Request{l.request(), l.request()} {
		runs.Go(func() { l.equal(must(pipeline.Run(t.Context(), request)).Status, pipeline.Complete) })
	}
	runs.Wait()
	l.equal(len(l.calls), 2)
}

func TestSecretsReachNoResultOrSavedFile(t *testing.T) {
	t.Parallel()
	const key, token = "correct-horse-battery", "ghp_" + "0123456789abcdefghijklmnopqrstuvwxyz"
	l := newLab(t).quick()
	l.config["executors"] = obj{"puppet": obj{"env": []string{"SOME_API_KEY=" + key}}}
	l.write(map[string]string{"conf.py": "token = '" + token + "'\n"})
	l.script = func(c call) *move {
		if c.Kind == "review" && c.Nth == 0 {
			return &move{Failure: &sdk.Failure{Message: "refused " + key, PartialText: token}}
		}
		return says(map[string][]sdk.Finding{
			"quick-review": {{Path: "conf.py", Line: 1, Severity: sdk.High, Title: token,
				Evidence: "token = '" + token + "'", Confidence: 90}},
		})(c)
	}
	result := l.complete()
	l.equal(result.Findings[0].Excerpt, []pipeline.Line{{Number: 1, Text: "token = '[redacted]'"}})
	for _, folder := range []string{"calls", "runs", "texts"} {
		for _, name := range must(filepath.Glob(filepath.Join(l.state, folder, "*"))) {
			l.lacks(string(must(os.ReadFile(name))), key, token)
		}
	}
}

func TestAFindingThatASecondAnswerLeavesOutIsNoted(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	keep := false
	l.script = func(c call) *move {
		if c.Kind != "review" || c.Purpose == "coverage" && !keep {
			return nil
		} else if c.Purpose == "run" {
			c.Files = []string{"pay.py"}
		}
		return finds(c, at(3, "Discount"))
	}
	for range 2 { // The second run is served the saved call.
		result := l.complete()
		l.contains(text(result), "quick-review had to answer again, and then gave fewer findings")
		l.lacks(text(result), "Discount")
	}
	keep = true
	l.lacks(text(l.complete(func(r *pipeline.Request) { r.Fresh = true })), "fewer findings")
}
