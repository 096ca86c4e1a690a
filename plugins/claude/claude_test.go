package claude

import (
	"fmt"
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

const (
	answer   = `{"findings":[]}`
	sonnet   = `{"model":"claude-sonnet-5-6","effort":"high"}`
	loggedIn = `{"tokenSource":"none","apiKeySource":"ANTHROPIC_API_KEY","apiProvider":"firstParty"}`
)

func script(account, applied, stream string) fakeagent.Script {
	const reply = `{"type":"control_response","response":{"subtype":"success","request_id":%q,"response":{%s}}}` + "\n"
	return fakeagent.Script{Steps: []fakeagent.Step{
		{Await: "initialize", Say: "a wrapper's greeting\n" + fmt.Sprintf(reply, "initialize",
			`"claude_code_version":"2.1.358","account":`+account)},
		{Await: "get_settings", Say: fmt.Sprintf(reply, "get_settings", `"applied":`+applied)},
		{Await: `"user"`, Say: stream},
	}}
}

func capture(t *testing.T, name string) string { return fakeagent.Capture(t, "2.1.358/"+name) }

func replay(t *testing.T, stream string, setup sdk.Setup) fakeagent.Result {
	t.Helper()
	return fakeagent.Call(t, New(), script(loggedIn, sonnet, stream), setup)
}

func TestCapturedStreams(t *testing.T) {
	for name, want := range map[string]struct {
		exit, retries int
		text, served  string
		failure       sdk.Failure
	}{
		"recommended-review":   {text: answer, retries: 1},
		"recommended-fix":      {text: answer},
		"cut-recover":          {text: answer, retries: 1},
		"max-tokens-continued": {text: answer},
		"fallback-success":     {text: answer, served: "claude-sonnet-5-5"},
		"model-legacy":         {text: answer, served: "claude-opus-5-6"},
		"served-other-model":   {text: answer, served: "other-model-20260101"},
		"empty":                {failure: sdk.Failure{Reason: sdk.StopError, Message: "no text"}},
		"cut-exhaust": {exit: 1, retries: 2,
			failure: sdk.Failure{Reason: sdk.StopError, Message: "ECONNRESET", PartialText: "PARTIAL text"}},
		"http401": {exit: 1, retries: 1,
			failure: sdk.Failure{Reason: sdk.StopError, Message: "mock 401; " + login, Permanent: true}},
		"http429":    {exit: 1, retries: 1, failure: sdk.Failure{Reason: sdk.StopError, Message: "429"}},
		"max-tokens": {exit: 1, failure: sdk.Failure{Reason: sdk.StopLength, PartialText: "TRUNCATED"}},
		"sigterm":    {exit: 143, failure: sdk.Failure{Reason: sdk.StopTerminated, PartialText: "PARTIAL text"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := script(loggedIn, sonnet, capture(t, name))
			s.End, s.Exit = mockmodel.EOF, want.exit
			r := fakeagent.Call(t, New(), s, sdk.Setup{})
			r.Ends(t, want.text, want.failure)
			if r.Retries != want.retries || strings.Join(r.Model.Served, " ") != want.served {
				t.Errorf("%d retries, served by %v", r.Retries, r.Model.Served)
			}
		})
	}
}

func TestDiagnostics(t *testing.T) {
	stream := capture(t, "recommended-review")
	r := replay(t, stream, sdk.Setup{Model: "sonnet"})
	want := sdk.Diagnostics{
		Model: &sdk.Model{Provider: "anthropic", ID: "claude-sonnet-5-6", ContextWindow: 1000000, MaxTokens: 128000,
			Thinking: "high"},
		Retries: 1, Usage: sdk.Usage{Input: 300, Output: 41, CacheRead: 120, CostUSD: 0.001052},
	}
	if !reflect.DeepEqual(r.Diagnostics, want) || r.Version != "2.1.358" ||
		!slices.Contains(r.Actions, "read sub/b.go") {
		t.Errorf("got %+v with %#v", r, r.Model)
	}
	r = replay(t, strings.ReplaceAll(stream, `"costBasis":"list"`, `"costBasis":"unknown"`), sdk.Setup{})
	if r.Usage.CostUSD != 0 || r.Model.ContextWindow != 0 {
		t.Errorf("made-up figures were kept: %+v %#v", r.Usage, r.Model)
	}
}

func TestOtherNamesOfTheSameModel(t *testing.T) {
	for _, id := range []string{"claude-sonnet-5-6[1m]", "us.anthropic.claude-sonnet-5-6-v1:0"} {
		r := fakeagent.Call(t, New(), script(loggedIn, `{"model":"`+id+`"}`, capture(t, "cut-recover")), sdk.Setup{})
		if r.Model.ID != id || len(r.Model.Served) > 0 {
			t.Errorf("got %#v", r.Model)
		}
	}
}

func TestAnswersThatCannotBeTrusted(t *testing.T) {
	good := capture(t, "max-tokens-continued")
	compacted := `{"type":"system","subtype":"compact_boundary"}` + "\n" + good
	replay(t, compacted, sdk.Setup{}).Ends(t, "", sdk.Failure{Reason: sdk.StopLength, Message: "compacted"})
	replay(t, compacted, sdk.Setup{Write: true}).Ends(t, answer, sdk.Failure{})
	replay(t, strings.ReplaceAll(good, `"end_turn"`, "null"), sdk.Setup{}).Ends(t, "",
		sdk.Failure{Reason: sdk.StopError, Message: "stop reason missing", PartialText: `{"findings":`})

	s := script(loggedIn, sonnet, good)
	s.Exit = 1
	fakeagent.Call(t, New(), s, sdk.Setup{}).Ends(t, "",
		sdk.Failure{Reason: sdk.StopError, Message: "exit status 1", PartialText: `{"findings":`})
}

func TestABadKeyIsNotTriedForLong(t *testing.T) {
	const refused = `{"type":"system","subtype":"api_retry","error_status":401}` + "\n"
	replay(t, refused+capture(t, "cut-recover"), sdk.Setup{}).Ends(t, answer, sdk.Failure{})
	replay(t, refused+refused, sdk.Setup{}).Ends(t, "",
		sdk.Failure{Reason: sdk.StopError, Message: login, Permanent: true})
}

func TestOpenRefuses(t *testing.T) {
	for message, s := range map[string]fakeagent.Script{
		"not logged in":              script(`{"tokenSource":"none","apiProvider":"firstParty"}`, sonnet, ""),
		"would ignore thinking high": script(loggedIn, `{"model":"claude-haiku-4-5","effort":null}`, ""),
		"did not name its model":     script(loggedIn, `{}`, ""),
		"too old":                    {Stderr: "error: unknown option '--restricted'", End: mockmodel.EOF, Exit: 1},
	} {
		fakeagent.Call(t, New(), s, sdk.Setup{Thinking: "high"}).Ends(t, "",
			sdk.Failure{Reason: sdk.StopError, Message: message, Permanent: true})
	}
}

func TestCommandLine(t *testing.T) {
	for write, tools := range map[bool]string{false: "Read,Grep,Glob --permission-mode dontAsk",
		true: "Read,Grep,Glob,Edit,Write --permission-mode acceptEdits"} {
		seen := replay(t, capture(t, "cut-recover"),
			sdk.Setup{Model: "anthropic/sonnet", Thinking: "minimal", Write: write}).Seen
		for _, want := range []string{"--restricted", "--tools " + tools, "--model=sonnet", "--effort=low"} {
			if args := strings.Join(seen.Args, " "); !strings.Contains(args, want) {
				t.Errorf("%s lacks %s", args, want)
			}
		}
		if filepath.Base(seen.Dir) != "repo" || !strings.Contains(seen.Input, fakeagent.Prompt) {
			t.Errorf("saw %+v", seen)
		}
	}
}

func TestCheck(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := check(t.Context(), sdk.Setup{}); err == nil || !strings.Contains(err.Error(), install) {
		t.Errorf("got %v", err)
	}
	var setup sdk.Setup
	fakeagent.Script{Login: `{"loggedIn": false}`}.Install(t, &setup)
	if _, err := check(t.Context(), setup); err == nil || !strings.Contains(err.Error(), login) {
		t.Errorf("got %v", err)
	}
	setup = sdk.Setup{}
	fakeagent.Script{Login: `{"loggedIn": true}`}.Install(t, &setup)
	for model, ok := range map[string]bool{"": true, "Sonnet": true, "anthropic/deepseek-chat": true,
		"deepseek/deepseek-v4-pro": false, "GPT-5.5": false, "flash": false} {
		if _, err := check(t.Context(), sdk.Setup{Options: setup.Options, Model: model}); (err == nil) != ok {
			t.Errorf("%q: %v", model, err)
		}
	}
}

func TestConformance(t *testing.T) {
	sdktest.Conform(t, sdktest.Subject{Executor: New(),
		Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
			stream := fmt.Sprintf(`{"type":"stream_event","event":{"type":"message_start","message":{"model":%q}}}
{"type":"stream_event","event":{"type":"content_block_delta","delta":{"text":%q}}}
`, scene.Model, scene.Text)
			if scene.End == mockmodel.Finished {
				stream += fmt.Sprintf(`{"type":"result","stop_reason":"end_turn","result":%q}`+"\n", scene.Text)
			}
			s := script(loggedIn, sonnet, stream)
			s.End, setup.Model = scene.End, "sonnet"
			seen := s.Install(t, setup)
			return func() bool { return strings.Contains(seen().Input, `"user"`) }
		}})
}

func TestCheckNamesTheLogin(t *testing.T) {
	const key, token = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"
	variables := []string{key, token, "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR"}
	fakeagent.Checks(t, New(), variables, map[string]fakeagent.Login{
		"plan": {Status: `Hello. {"loggedIn":true,"subscriptionType":"max"}`, Uses: "your Claude login (max plan)"},
		"key":  {Variable: key, Uses: key},
		"both": {Variable: key, File: ".claude/.credentials.json", Text: `{"claudeAiOauth":{"accessToken":"SECRET"}}`,
			Uses: key, Warning: key + " overrides"},
		"keychain": {Variable: token, File: ".claude.json", Text: `{"oauthAccount":{}}`, Uses: token,
			Warning: token + " overrides"},
		"helper": {Status: `{"apiKeySource":"apiKeyHelper"}`, Uses: "the key from apiKeyHelper"},
		"cloud":  {Variable: key, Status: `{"apiProvider":"bedrock"}`, Uses: "your credentials for bedrock"},
	})
}

func TestInputIsReportedOnlyWhenItIsWhole(t *testing.T) {
	const start = `{"type":"stream_event","event":{"type":"message_start","message":{"usage":{%s}}}}` + "\n"
	const end = `{"type":"stream_event","event":{"type":"message_delta","delta":{"stop_reason":"tool_use"},` +
		`"usage":{%s}}}` + "\n"
	r := replay(t, fmt.Sprintf(start+end+start+start+end,
		`"input_tokens":3,"cache_read_input_tokens":900,"cache_creation_input_tokens":97`, `"output_tokens":5`,
		`"input_tokens":7`, // This stream is cut.
		`"input_tokens":1`, `"input_tokens":200,"cache_read_input_tokens":1000,"output_tokens":5`,
	)+`{"type":"result","stop_reason":"end_turn","result":"a"}`+"\n", sdk.Setup{})
	if want := (sdk.Usage{Input: 210, Output: 10, CacheRead: 1900, CacheWrite: 97}); r.Usage != want ||
		r.Begun != 3 || fmt.Sprint(r.Inputs) != "[1000 1200]" {
		t.Errorf("got %+v", r)
	}
	if r := replay(t, capture(t, "http429"), sdk.Setup{}); r.Begun > 0 || r.Actions[0] != "retry 1 after a rate limit" {
		t.Errorf("got %+v", r)
	}
}
