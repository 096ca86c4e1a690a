package codex

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/fakeagent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestMain(m *testing.M) { fakeagent.Main(m) }

const answer = `{"findings":[]}`

func script(stream string) fakeagent.Script {
	return fakeagent.Script{Version: "codex-cli 0.177.3", Steps: []fakeagent.Step{{Await: " ", Say: stream}}}
}

func capture(t *testing.T, name string) string { return fakeagent.Capture(t, "0.177.3/"+name) }

func TestCapturedStreams(t *testing.T) {
	for name, want := range map[string]struct {
		exit, retries int
		text          string
		failure       sdk.Failure
	}{
		"success":         {text: answer},
		"tool":            {text: answer},
		"recommended-fix": {text: answer},
		"cut-recover":     {text: answer, retries: 1},
		"empty":           {failure: sdk.Failure{Reason: sdk.StopError, Message: "no text"}},
		"cut-exhaust": {exit: 1, retries: 2,
			failure: sdk.Failure{Reason: sdk.StopError, Message: "stream disconnected"}},
		"http401": {exit: 1, retries: 1,
			failure: sdk.Failure{Reason: sdk.StopError, Message: login, Permanent: true}},
		"http429":    {exit: 1, failure: sdk.Failure{Reason: sdk.StopError, Message: "429"}},
		"max-tokens": {exit: 1, failure: sdk.Failure{Reason: sdk.StopLength, PartialText: "TRUNCATED"}},
		"sigterm":    {exit: 1, failure: sdk.Failure{Reason: sdk.StopError, Message: "exit status 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := script(capture(t, name))
			s.Exit = want.exit
			r := fakeagent.Call(t, New(), s, sdk.Setup{Model: "gpt-5.5"})
			r.Ends(t, want.text, want.failure)
			if r.Retries != want.retries || r.Model != nil {
				t.Errorf("%d retries, model %v", r.Retries, r.Model)
			}
		})
	}
}

func TestDiagnostics(t *testing.T) {
	r := fakeagent.Call(t, New(), script(capture(t, "tool")), sdk.Setup{})
	if r.Usage != (sdk.Usage{Input: 200, Output: 40, CacheRead: 80}) || r.Version != "0.177.3" ||
		!slices.Contains(r.Actions, "cat a.go") {
		t.Errorf("got %+v", r)
	}
}

func TestAnswersThatCannotBeTrusted(t *testing.T) {
	after := func(item string) fakeagent.Result {
		return fakeagent.Call(t, New(), script(`{"type":"item.completed","item":{`+item+"}}\n"+capture(t, "success")),
			sdk.Setup{})
	}
	m := after(`"type":"error","message":"model rerouted: gpt-5.5 -> gpt-small (reason)"`).Model
	if m == nil || !slices.Equal(m.Served, []string{"gpt-small"}) {
		t.Errorf("got %#v", m)
	}
	after(`"type":"command_execution","status":"failed","aggregated_output":"bwrap: no namespace"`).
		Ends(t, "", sdk.Failure{Reason: sdk.StopError, Message: "sandbox cannot start", Permanent: true})

	// What was said before a tool call is no answer.
	lines := slices.Collect(strings.Lines(capture(t, "tool")))
	fakeagent.Call(t, New(), script(strings.Join(slices.Delete(lines, 5, 6), "")), sdk.Setup{}).
		Ends(t, "", sdk.Failure{Reason: sdk.StopError, Message: "no text", PartialText: "Looking."})
}

func TestRefusalsAtTheStart(t *testing.T) {
	for said, message := range map[string]string{"error: unexpected argument '--ignore-rules' found": install,
		"Error loading config.toml: bad type": "bad type"} {
		fakeagent.Call(t, New(), fakeagent.Script{Stderr: said, End: mockmodel.EOF, Exit: 2}, sdk.Setup{}).
			Ends(t, "", sdk.Failure{Reason: sdk.StopError, Message: message, Permanent: true})
	}
}

func TestCommandLine(t *testing.T) {
	for write, sandbox := range map[bool]string{false: "read-only", true: "workspace-write"} {
		seen := fakeagent.Call(t, New(), script(capture(t, "success")), sdk.Setup{
			Model: "openai/gpt-5.5", Thinking: "off", Write: write, System: "Be \"brief\".",
			Options: sdk.Options{JSON: []byte(`{"config":["a=1"]}`)},
		}).Seen
		for _, want := range []string{"--sandbox " + sandbox, "--model=gpt-5.5", `-c a=1 -c approval_policy="never"`,
			`effort="none"`, `instructions="Be \"brief\".`} {
			if args := strings.Join(seen.Args, " "); !strings.Contains(args, want) {
				t.Errorf("%s lacks %s", args, want)
			}
		}
		if _, err := os.Stat(filepath.Join(seen.Dir, "repo")); err != nil || seen.Input != fakeagent.Prompt {
			t.Errorf("saw %+v", seen)
		}
	}
}

func TestCheck(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := check(t.Context(), sdk.Setup{}); err == nil || !strings.Contains(err.Error(), install) {
		t.Errorf("got %v", err)
	}
	for _, test := range []struct {
		config, model string
		ok            bool
	}{
		{"a=1", "", true}, {"a=1", "openai/gpt-5.5", true}, {"a=1", "sonnet", false}, {"a=1", "deepseek/x", false},
		{"a", "", false},
		{`model_provider="own"`, "own/x", true}, {`model_provider="own"`, "deepseek-chat", true},
		{`model_provider="own"`, "openai/x", false},
	} {
		setup := sdk.Setup{Model: test.model,
			Options: sdk.Options{JSON: fmt.Appendf(nil, `{"config":[%q]}`, test.config)}}
		fakeagent.Script{Login: "Logged in using ChatGPT"}.Install(t, &setup)
		if _, err := check(t.Context(), setup); (err == nil) != test.ok {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestCheckSeesAMissingLogin(t *testing.T) {
	t.Setenv("CODEX_ACCESS_TOKEN", "")
	for _, test := range []struct {
		config, key string
		ok          bool
	}{{"a=1", "", false}, {"a=1", "dummy", true}, {"model_provider=own", "", true}} {
		t.Setenv("CODEX_API_KEY", test.key)
		setup := sdk.Setup{Options: sdk.Options{JSON: fmt.Appendf(nil, `{"config":[%q]}`, test.config)}}
		fakeagent.Script{Login: "Not logged in"}.Install(t, &setup)
		if _, err := check(t.Context(), setup); (err == nil) != test.ok {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestCompactionShowsInTheLog(t *testing.T) {
	logs := func(reached, more bool, stream string) fakeagent.Script {
		s := script(stream)
		s.Stderr = fmt.Sprintf("2026-01-01T00:00:00.0Z TRACE codex_core::session::turn: "+
			"full_context_window_limit=Some(9) token_limit_reached=%v needs_follow_up=%v\n", reached, more)
		return s
	}
	good := capture(t, "success")
	fakeagent.Call(t, New(), logs(true, true, good), sdk.Setup{}).Ends(t, "",
		sdk.Failure{Reason: sdk.StopLength, Message: "compacted", PartialText: answer})
	fakeagent.Call(t, New(), logs(true, true, good), sdk.Setup{Write: true}).Ends(t, answer, sdk.Failure{})
	fakeagent.Call(t, New(), logs(true, false, good), sdk.Setup{}).Ends(t, answer, sdk.Failure{})
	// The log's "context_window" must not read as an overflow, which would not be recovered from.
	fakeagent.Call(t, New(), logs(false, true, ""), sdk.Setup{}).Ends(t, "",
		sdk.Failure{Reason: sdk.StopError, Message: "without a finished answer"})
}

func TestConformance(t *testing.T) {
	sdktest.Conform(t, sdktest.Subject{Executor: New(),
		Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
			stream := fmt.Sprintf(`{"type":"item.completed","item":{"type":"agent_message","text":%q}}`+"\n",
				scene.Text)
			if scene.End == mockmodel.Finished {
				stream += `{"type":"turn.completed"}` + "\n"
			}
			s := script(stream)
			s.End, setup.Model = scene.End, "gpt-5.5"
			seen := s.Install(t, setup)
			return func() bool { return seen().Input != "" }
		}})
}

func TestCheckNamesTheLogin(t *testing.T) {
	const key, plan = "CODEX_API_KEY", "Logged in using ChatGPT"
	variables := []string{key, "CODEX_ACCESS_TOKEN", "OPENAI_API_KEY", "CODEX_HOME"}
	fakeagent.Checks(t, New(), variables, map[string]fakeagent.Login{
		"plan":       {Status: plan, Uses: "your ChatGPT login"},
		"unused key": {Status: plan, Variable: "OPENAI_API_KEY", Uses: "your ChatGPT login, and not OPENAI_API_KEY"},
		"stored key": {Status: "Logged in using an API key - SECRET", Uses: "the key that `codex login` stored"},
		"key":        {Variable: key, File: ".codex/auth.json", Text: `{"tokens":null}`, Uses: key},
		"both": {Variable: key, File: ".codex/auth.json", Text: `{"tokens":{"access_token":"SECRET"}}`, Uses: key,
			Warning: key + " overrides"},
	})
}

func TestOnlyARealAnswerHasBegun(t *testing.T) {
	for name, want := range map[string]int{"success": 1, "tool": 2, "http429": 0} {
		if r := fakeagent.Call(t, New(), script(capture(t, name)), sdk.Setup{}); r.Begun != want || r.Inputs != nil {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestAnEmptyAccountIsPermanent(t *testing.T) {
	if !explain("Quota exceeded. Check your plan and billing details.").Permanent {
		t.Error("it would be tried again")
	}
}
