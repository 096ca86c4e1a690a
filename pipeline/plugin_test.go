package pipeline_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func withRogue(t *testing.T, do string, more obj) *lab {
	l := newLab(t).quick()
	reviewer := obj{"plugin": "rogue", "options": obj{"do": do}}
	for key, value := range more {
		reviewer[key] = value
	}
	l.config["reviewers"] = obj{"rogue": reviewer}
	return l
}

func TestABrokenReviewerPluginFailsOnlyItsOwnUnit(t *testing.T) {
	t.Parallel()
	for do, want := range map[string]struct {
		reason sdk.StopReason
		err    string
	}{
		"exit":    {sdk.StopTerminated, "plugin rogue ended with exit status 7"},
		"hang":    {sdk.StopTimeout, "did not finish a step within 50ms"},
		"error":   {sdk.StopError, "no licence database"},
		"nothing": {sdk.StopError, "neither findings nor calls"},
		"skip":    {pipeline.StopCoverage, `missing ["notes.md"]`},
		"bad":     {pipeline.StopInvalidOutput, "severity"},
		"loop":    {pipeline.StopInvalidOutput, "16 steps"},
		"stray":   {pipeline.StopInvalidOutput, "not one of its files"},
	} {
		t.Run(do, func(t *testing.T) {
			t.Parallel()
			l := withRogue(t, do, map[string]obj{"hang": {"timeout": "50ms", "model": "mock/unused"}}[do])
			result := l.run()
			failure := l.failure(result)
			l.equal([]any{failure.Label, failure.StopReason, result.Reviewers},
				[]any{"rogue", want.reason, pipeline.Tally{Completed: 1, Total: 2}})
			l.contains(failure.Error, want.err)
		})
	}
}

func TestAReviewerTakesSeveralSteps(t *testing.T) {
	t.Parallel()
	l := withRogue(t, "steps", nil)
	l.script = func(c call) *move { return map[string]*move{"summary": {Text: "said"}}[c.Kind] }
	l.equal(titles(l.complete().Findings), []string{"kept said[pay.py]"})
}

func TestAReviewerGetsOnlyTheVariablesThatConfigNames(t *testing.T) {
	t.Setenv("MODEL_LOGIN", "mine")
	t.Setenv("NAMED", "passed")
	t.Setenv("TMPDIR", mkdir(t.TempDir()+"/"+strings.Repeat("long", 25))) // too long for a socket
	l := withRogue(t, "env", obj{"env": []string{"NAMED"}})
	l.equal(titles(l.complete().Findings), []string{`"" "passed"`})
}

func mkdir(name string) string { return must(name, os.Mkdir(name, 0o700)) }

func TestAPluginThatCannotWorkIsNamedBeforeAnyCall(t *testing.T) {
	t.Parallel()
	self := must(os.Executable())
	plugin := func(spec obj) obj { return obj{"plugins": obj{"puppet": spec}} }
	for want, settings := range map[string]obj{
		`printed "hello" before the handshake`: plugin(obj{"command": []string{self, "print", "hello"}}),
		"version 2 and this empanel speaks 1: upgra": plugin(
			obj{"command": []string{self, "print", "1|2|unix|/none|grpc"}}),
		"rebuild the plugin": plugin(
			obj{"command": []string{self, "print", "1|0|unix|/none|grpc"}}),
		"panic: cannot start":         plugin(obj{"command": []string{self, "die"}}),
		"plugin puppet did not start": plugin(obj{"command": []string{"./missing"}}),
		"not the pinned": plugin(obj{"command": []string{self, "puppet"},
			"sha256": strings.Repeat("0", 64)}),
		`executor: there is no plugin "pupet" (did`: {"executor": "pupet"},
		`of kind "reviewer"`:                        {"executor": "rogue"},
		"reviewers.r.options": {
			"reviewers": obj{"r": obj{"plugin": "rogue", "options": obj{"od": "x"}}},
		},
		"has a context of 1000 tokens": {"context_window": 1000},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			l.config = settings
			_, err := pipeline.Run(t.Context(), l.quick().request())
			if err == nil {
				t.Fatal("no error")
			}
			l.contains(err.Error(), want)
			l.equal(len(l.calls), 0)
		})
	}
}

func TestAnInheritedPathThatMovedSaysWhereItWasSoughtAndWhy(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write(map[string]string{
		"ci/base.yaml": "reviewers: {lint: {plugin: command, options: {command: [./lint.sh], format: sarif}}}",
	})
	base := filepath.Join(l.dir, "ci", "base.yaml")
	l.config["extends"] = []string{"checks", base}
	_, err := pipeline.Run(t.Context(), l.request())
	l.contains(fmt.Sprint(err), "there is no program at "+filepath.Join(l.dir, "ci", "lint.sh"))
	l.lacks(fmt.Sprint(err), "inherited")

	l.config["reviewers"] = obj{"lint": obj{"options": obj{"severity": "low"}}}
	request := l.request()
	_, err = pipeline.Run(t.Context(), request)
	dir := request.Config.Reviewers["lint"].Dir
	l.contains(fmt.Sprint(err), "there is no program at "+filepath.Join(dir, "lint.sh"),
		"options.command is inherited from "+base+", but its path starts at "+dir, "config.json is the last file")
}

// The agent is a child of the executor plugin. It holds a request open for as long as it lives.
func TestNoAgentOutlivesItsCall(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]sdk.StopReason{"crash": sdk.StopTerminated, "freeze": sdk.StopAborted,
		"deadline": sdk.StopTimeout} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t).quick()
			l.config["retry"] = obj{"max_attempts": 1}
			ctx, interrupt := context.WithCancelCause(t.Context())
			defer interrupt(nil)
			alive, dead := make(chan struct{}), make(chan struct{})
			l.script = func(call) *move { return &move{Do: "agent"} }
			l.mux.HandleFunc("/agent", func(_ http.ResponseWriter, r *http.Request) {
				close(alive)
				<-r.Context().Done()
				close(dead)
			})
			l.mux.HandleFunc("/after-agent", func(w http.ResponseWriter, r *http.Request) {
				<-alive
				if name == "deadline" {
					interrupt(sdk.Failure{Reason: sdk.StopTimeout})
					<-r.Context().Done()
				}
				_, _ = w.Write([]byte(`{"Do":"` + name + `"}`))
				if w.(http.Flusher).Flush(); name == "freeze" {
					interrupt(nil)
				}
			})
			l.equal(l.failure(must(pipeline.Run(ctx, l.request()))).StopReason, want)
			<-dead
		})
	}
}
