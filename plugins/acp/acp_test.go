package acp

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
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

// script plays the agent's side of a conversation. A response waits for its request, and what
// follows a request for permission waits for the answer.
func script(stream string) (s fakeagent.Script) {
	await := ""
	for line := range strings.Lines(stream) {
		var m message
		_ = json.Unmarshal([]byte(line), &m)
		if len(s.Steps) == 0 {
			await = `"initialize"`
		}
		s.Steps, await = append(s.Steps, fakeagent.Step{Await: await, Say: line}), ""
		if m.ID != nil {
			await = `"jsonrpc"`
		}
	}
	return s
}

func geminiSaid(t *testing.T, name string) string { return fakeagent.Capture(t, "gemini-0.72.0/"+name) }
func opencodeSaid(t *testing.T, name string) string {
	return fakeagent.Capture(t, "opencode-1.19.5/"+name)
}

func notice(update string) string {
	return `{"method":"session/update","params":{"update":` + update + "}}\n"
}

func chunk(text string) string {
	return notice(fmt.Sprintf(`{"sessionUpdate":"agent_message_chunk","content":{"text":%q}}`, text))
}

const (
	greeting = `{"id":1,"result":{"protocolVersion":1}}` + "\n"
	opened   = greeting + `{"id":2,"result":{"sessionId":"s"}}` + "\n"
	ended    = `{"id":3,"result":{"stopReason":"end_turn"}}` + "\n"
)

func TestCapturedStreams(t *testing.T) {
	for name, want := range map[string]struct {
		text    string
		failure sdk.Failure
	}{
		"success": {text: answer}, "tool": {text: answer}, "write-denied": {text: answer},
		"model-alias": {text: answer},
		// It hides the token limit, so the host is left to find that the answer is not whole.
		"max-tokens": {text: "TRUNCATED"},
		"cut":        {failure: sdk.Failure{Reason: sdk.StopError, Message: "terminated", PartialText: "PARTIAL text"}},
		"http401":    {failure: sdk.Failure{Reason: sdk.StopError, Message: "log in", Permanent: true}},
	} {
		t.Run(name, func(t *testing.T) {
			fakeagent.Call(t, Gemini(), script(geminiSaid(t, name)), sdk.Setup{}).Ends(t, want.text, want.failure)
		})
	}
	// Nothing marks opencode's retry, so the cut text stays.
	fakeagent.Call(t, New(), script(opencodeSaid(t, "cut-recover")), sdk.Setup{}).Ends(t,
		"PARTIAL text"+answer, sdk.Failure{})
}

func TestDiagnostics(t *testing.T) {
	r := fakeagent.Call(t, Gemini(), script(geminiSaid(t, "model-alias")), sdk.Setup{Model: "google/flash"})
	want := sdk.Diagnostics{Model: &sdk.Model{ID: "gemini-3.8-flash", ContextWindow: 1048576},
		Usage: sdk.Usage{Input: 100, Output: 20, CacheRead: 40}}
	if !reflect.DeepEqual(r.Diagnostics, want) || r.Version != "0.72.0" ||
		!slices.Contains(r.Seen.Args, "--model=flash") {
		t.Errorf("got %+v", r)
	}
	if _, err := os.Stat(filepath.Join(r.Seen.Dir, "repo")); err != nil {
		t.Errorf("it ran in %s", r.Seen.Dir)
	}
	r = fakeagent.Call(t, New(), script(opencodeSaid(t, "success")), sdk.Setup{Model: "m1"})
	want.Model, want.Usage.CostUSD = &sdk.Model{Provider: "mock", ID: "m1", ContextWindow: 200000,
		Thinking: "low"}, r.Usage.CostUSD
	if !reflect.DeepEqual(r.Diagnostics, want) || r.Usage.CostUSD == 0 {
		t.Errorf("got %+v with %#v", r, r.Model)
	}
}

func TestEndings(t *testing.T) {
	for name, test := range map[string]struct {
		stream, text string
		failure      sdk.Failure
	}{
		"burst": {stream: strings.Repeat(chunk("a"), 1200) + ended, text: strings.Repeat("a", 1200)},
		"retry": {
			stream: chunk("cut") + notice(`{"sessionUpdate":"agent_thought_chunk","_meta":{"retry":true}}`) +
				chunk("whole") + ended, text: "whole",
		},
		"token limit": {stream: chunk("a") + strings.Replace(ended, "end_turn", "max_tokens", 1),
			failure: sdk.Failure{Reason: sdk.StopLength, PartialText: "a"}},
		"refusal": {stream: chunk("a") + strings.Replace(ended, "end_turn", "refusal", 1),
			failure: sdk.Failure{Reason: sdk.StopError, Message: "refusal", PartialText: "a"}},
		"no text":       {stream: ended, failure: sdk.Failure{Reason: sdk.StopError, Message: "no text"}},
		"other request": {stream: `{"id":"x","method":"fs/read_text_file"}` + "\n" + chunk("a") + ended, text: "a"},
		"unasked edit": {
			stream: notice(`{"sessionUpdate":"tool_call","toolCallId":"1","kind":"edit"}`) +
				notice(`{"sessionUpdate":"tool_call_update","toolCallId":"1","status":"completed"}`),
			failure: sdk.Failure{Reason: sdk.StopError, Message: "edited a file", Permanent: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			fakeagent.Call(t, New(), script(opened+test.stream), sdk.Setup{}).Ends(t, test.text, test.failure)
		})
	}
	fakeagent.Call(t, Gemini(), script(opened+chunk("a")+ended), sdk.Setup{}).Ends(t, "",
		sdk.Failure{Reason: sdk.StopError, Message: "no finish reason", PartialText: "a"})
}

func settings(model string) string {
	return `"configOptions":[{"id":"m","category":"model","currentValue":"` + model +
		`","options":[{"options":[{"value":"a/one"},{"value":"a/two"},{"value":"b/two"}]}]}]`
}

func offering(model string) string { return greeting + `{"id":2,"result":{` + settings(model) + "}}\n" }

func TestTheModelIsSetAndFollowed(t *testing.T) {
	stream := offering("a/one") + `{"id":3,"result":{` + settings("b/two") + "}}\n" +
		notice(`{"sessionUpdate":"config_option_update",`+settings("a/one")+`}`) + chunk("a") +
		strings.Replace(ended, "3", "4", 1)
	r := fakeagent.Call(t, New(), script(stream), sdk.Setup{Model: "b/two"})
	if !reflect.DeepEqual(r.Model, &sdk.Model{Provider: "b", ID: "two", Served: []string{"a/one"}}) ||
		!strings.Contains(r.Seen.Input, `"value":"b/two"`) {
		t.Errorf("got %+v with %#v", r, r.Model)
	}
}

func TestOpenRefuses(t *testing.T) {
	for message, test := range map[string]struct {
		stream string
		setup  sdk.Setup
	}{
		"choose one of mock/m1":   {opencodeSaid(t, "model-unknown"), sdk.Setup{Model: "mock/nope"}},
		"has no thinking max":     {opencodeSaid(t, "success"), sdk.Setup{Thinking: "max"}},
		"more than one model two": {offering("a/one"), sdk.Setup{Model: "two"}},
		"kept a/one": {offering("a/one") + `{"id":3,"result":{` + settings("a/one") + "}}\n",
			sdk.Setup{Model: "a/two"}},
		"no way to set model": {opened, sdk.Setup{Model: "one"}},
		"speaks version 2":    {`{"id":1,"result":{"protocolVersion":2}}` + "\n", sdk.Setup{}},
		"does not follow":     {`{"id":1,"result":7}` + "\n", sdk.Setup{}},
		"log in":              {greeting + `{"id":2,"error":{"code":-32000,"message":"No key"}}` + "\n", sdk.Setup{}},
	} {
		fakeagent.Call(t, New(), script(test.stream), test.setup).Ends(t, "",
			sdk.Failure{Reason: sdk.StopError, Message: message, Permanent: true})
	}
}

func TestPermissions(t *testing.T) {
	for _, test := range []struct {
		write            bool
		kind, path, want string
	}{
		{false, "read", "repo/a.go", "yes"}, {false, "edit", "repo/a.go", "no"}, {true, "edit", "repo/a.go", "yes"},
		{true, "edit", "repo/../a.go", "no"}, {true, "edit", "repo2/a.go", "no"},
		{true, "edit", "repo/.GIT/config", "no"},
		{true, "read", "/elsewhere/a.go", "no"}, {true, "execute", "repo", "no"}, {true, "fetch", "repo", "no"},
	} {
		stream := opened +
			notice(fmt.Sprintf(`{"sessionUpdate":"tool_call","toolCallId":"1","kind":%q,"locations":[{"path":%q}]}`,
				test.kind, test.path)) +
			`{"id":0,"method":"session/request_permission","params":{"toolCall":{"toolCallId":"1"},"options":[` +
			`{"optionId":"ever","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"},{"optionId":"no",` +
			`"kind":"reject_once"}]}}` + "\n" + ended
		input := fakeagent.Call(t, New(), script(stream), sdk.Setup{Write: test.write}).Seen.Input
		if !strings.Contains(input, `"optionId":"`+test.want+`"`) {
			t.Errorf("%+v: sent %s", test, input)
		}
	}
}

func TestCheck(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	self := fmt.Sprintf(`{"command":[%q]}`, os.Args[0])
	for _, test := range []struct {
		executor             *sdk.Executor
		options, model, want string
	}{
		{New(), "", "", "set options.command"},
		{New(), `{"command":["absent"]}`, "", "names absent, which was not found"}, {New(), self, "any/model", "<nil>"},
		{Gemini(), "", "", geminiInstall}, {Gemini(), self, "sonnet", "one of anthropic"},
		{Gemini(), self, "gemini/gemini-3.8-flash", "<nil>"},
	} {
		_, err := test.executor.Check(t.Context(),
			sdk.Setup{Options: sdk.Options{JSON: []byte(test.options)}, Model: test.model})
		if !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s %s: got %v, want %s", test.options, test.model, err, test.want)
		}
	}
	_, err := Gemini().Check(t.Context(), sdk.Setup{Thinking: "high"})
	if !strings.Contains(fmt.Sprint(err), "takes no thinking level") {
		t.Errorf("got %v", err)
	}
}

func TestConformance(t *testing.T) {
	for _, executor := range []*sdk.Executor{New(), Gemini()} {
		t.Run(executor.Name, func(t *testing.T) {
			sdktest.Conform(t, sdktest.Subject{Executor: executor,
				Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
					stream := offering("a/one") + chunk(scene.Text)
					if scene.End == mockmodel.Finished {
						stream += notice(`{"sessionUpdate":"usage_update"}`) +
							notice(`{"sessionUpdate":"config_option_update",`+settings(scene.Model)+`}`) + ended
					}
					s := script(stream)
					s.End, setup.Model = scene.End, "one"
					seen := s.Install(t, setup)
					return func() bool { return strings.Contains(seen().Input, "session/prompt") }
				}})
		})
	}
}

func TestCheckNamesGeminisLogin(t *testing.T) {
	const key, file = "GEMINI_API_KEY", ".gemini/settings.json"
	chose := func(kind string) string { return `{/* Mine. */"security":{"auth":{"selectedType":"` + kind + `"}}}` }
	fakeagent.Checks(t, Gemini(), []string{key, "GOOGLE_API_KEY", "GEMINI_CLI_HOME"}, map[string]fakeagent.Login{
		"key":    {Variable: key, Uses: key},
		"vertex": {File: file, Text: chose("vertex-ai"), Uses: "Vertex AI with your Google Cloud credentials"},
		"login": {Variable: key, File: file, Text: chose("oauth-personal"), Uses: "your Google login, and not " + key,
			Warning: "Code Assist"},
	})
}

func TestOnlyARealAnswerHasBegun(t *testing.T) {
	for name, want := range map[string]int{"success": 1, "tool": 2, "http401": 0} {
		r := fakeagent.Call(t, Gemini(), script(geminiSaid(t, name)), sdk.Setup{})
		if r.Begun != want || r.Inputs != nil {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}
