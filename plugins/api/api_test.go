package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/api/internal/models"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestConformance(t *testing.T) {
	for _, p := range []*protocol{chat, messages, responses} {
		t.Run(p.name, func(t *testing.T) {
			sdktest.Conform(t, sdktest.Subject{Executor: New(),
				Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
					server := mockmodel.Start(t, scene.Script)
					setup.Options = with(fmt.Sprintf(`"base_url":%q,"max_retries":0,"protocol":%q`,
						server.URL+"/v1", p.name))
					return func() bool { return len(server.Requests("", "")) > 0 }
				}})
		})
	}
}

// keys hides the user's own keys, and sets these to dummies.
func keys(t *testing.T, set ...string) {
	t.Helper()
	for _, p := range providers {
		if p.keyEnv != "" {
			t.Setenv(p.keyEnv, "")
		}
	}
	for _, name := range set {
		t.Setenv(name, "dummy-"+name+"\r\n")
	}
}

// nowhere is for tests that send nothing.
const nowhere = `"base_url":"https://a.invalid/v1"`

func with(fields string) sdk.Options { return sdk.Options{JSON: []byte("{" + fields + "}")} }

func TestWhereAKeyGoes(t *testing.T) {
	keys(t, "OPENAI_API_KEY", "MY_KEY")
	for _, test := range []struct{ options, model, url, key string }{
		{``, "OpenAI/m", "https://api.openai.com/v1/responses", "dummy-OPENAI_API_KEY"},
		{`"base_url":"https://api.openai.com/v2/"`, "openai/m", "https://api.openai.com/v2/responses",
			"dummy-OPENAI_API_KEY"},
		{`"base_url":"http://api.openai.com/v1"`, "openai/m", "http://api.openai.com/v1/chat/completions", ""},
		{`"base_url":"https://proxy.invalid/v1?v=2"`, "openai/m", "https://proxy.invalid/v1/chat/completions?v=2", ""},
		{`"base_url":"https://proxy.invalid/chat/completions","api_key_env":"MY_KEY"`, "m",
			"https://proxy.invalid/chat/completions", "dummy-MY_KEY"},
		{`"base_url":"https://api.openai.com/v1/chat/completions"`, "openai/m",
			"https://api.openai.com/v1/chat/completions", "dummy-OPENAI_API_KEY"},
		{`"base_url":"https://proxy.invalid/v1/messages/"`, "m", "https://proxy.invalid/v1/messages", ""},
		{`"base_url":"https://proxy.invalid/v1/chat/completions","protocol":"responses"`, "m",
			"https://proxy.invalid/v1/responses", ""},
		{``, "ollama/m", "http://127.0.0.1:11434/v1/chat/completions", ""},
	} {
		got, err := resolve(with(test.options), test.model)
		if err != nil || got.url.String() != test.url || got.key != test.key {
			t.Errorf("%+v: got %v with %q, %v", test, got.url, got.key, err)
		}
	}
}

func TestCheckNamesTheProblem(t *testing.T) {
	keys(t)
	for _, test := range []struct{ options, model, want string }{
		{``, "", "no API key was found"},
		{``, "deepseek/m", "DEEPSEEK_API_KEY is not set"},
		{``, "acme/m", "base_url"},
		{``, "openai/", "provider/id"},
		{`"base_url":"http://a.invalid"`, "", "no model is set"},
		{`"base_url":"localhost:8080"`, "m", "http or https"},
		{`"base_url":"https://me:hunter2@a.invalid"`, "m", "no user or password"},
		{`"api_key_env":"sk-hunter2"`, "openai/m", "never the key itself"},
		{`"max_turns":0`, "m", "max_turns"},
		{`"idle_timeout":"300"`, "m", "such as 90s"},
		{`"max_retries":-1`, "m", "max_retries"},
		{nowhere + `,"extra_body":{"model":"x"}`, "m", "sets model"},
		{nowhere + `,"protocol":"grpc"`, "m", "chat, messages or responses"},
		{nowhere + `,"protocol":"responses","extra_body":{"input":[]}`, "m", "sets input"},
		{nowhere + `,"protocol":"messages","extra_body":{"max_tokens":"many"}`, "m", "above zero"},
	} {
		_, err := check(t.Context(), sdk.Setup{Options: with(test.options), Model: test.model})
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestAKeyChoosesTheModel(t *testing.T) {
	keys(t, "GEMINI_API_KEY", "DEEPSEEK_API_KEY")
	const want = "deepseek/deepseek-v4-pro"
	ready, err := check(t.Context(), sdk.Setup{})
	if err != nil || ready.Fingerprint != want || ready.Found != "DEEPSEEK_API_KEY is set, so the model is "+want {
		t.Errorf("got %+v, %v", ready, err)
	}
	for model, named := range map[string]bool{"": true, want: false} {
		session, err := open(t.Context(), sdk.Setup{Model: model, Root: t.TempDir()})
		must(t, err)
		session.Close()
		if (session.Model != nil) != named || named && session.Model.String() != want {
			t.Errorf("asked for %q, and the session names %v", model, session.Model)
		}
	}
}

// request returns the first request of a call, which is not sent.
func request(t *testing.T, model, level, options string) (string, error) {
	t.Helper()
	c, err := newCall(sdk.Setup{Model: model, Thinking: level, Options: with(options)})
	if err != nil {
		return "", err
	}
	c.prompt = sdk.Prompt{Text: "Start.\nBrief.", Shared: 7}
	body, err := c.body()
	return string(body), err
}

func allKeys(t *testing.T) {
	t.Helper()
	keys(t, "OPENAI_API_KEY", "DEEPSEEK_API_KEY", "OPENROUTER_API_KEY", "GEMINI_API_KEY", "ANTHROPIC_API_KEY")
}

func TestThinking(t *testing.T) {
	allKeys(t)
	const refused = "null"
	adaptive := func(effort string) string {
		return `{"output_config":{"effort":"` + effort + `"},"thinking":{"type":"adaptive"}}`
	}
	for _, test := range []struct{ model, level, options, want string }{
		{"openai/gpt-5.4", "off", ``, `{"reasoning":{"effort":"none"}}`},
		{"openai/gpt-5.4", "xhigh", ``, `{"reasoning":{"effort":"xhigh"}}`},
		{"openai/gpt-5.4", "minimal", ``, refused}, {"openai/gpt-5.4", "max", ``, refused},
		{"openai/gpt-5.4", "off", `"protocol":"chat"`, `{"reasoning_effort":"none"}`},
		{"openai/gpt-5.4", "high", `"protocol":"chat"`, refused},
		{"openai/gpt-5.4", "high", nowhere, `{"reasoning_effort":"high"}`},
		{"openai/gpt-4.1", "off", ``, `{}`}, {"openai/gpt-4.1", "low", ``, refused},
		{"acme/m", "", nowhere, `{}`},
		{"acme/m", "max", nowhere, `{"reasoning_effort":"max"}`},
		{"deepseek/deepseek-v4-pro", "max", ``, `{"reasoning_effort":"max","thinking":{"type":"enabled"}}`},
		{"deepseek/deepseek-v4-pro", "minimal", ``, `{"reasoning_effort":"low","thinking":{"type":"enabled"}}`},
		{"deepseek/deepseek-v4-pro", "off", ``, `{"thinking":{"type":"disabled"}}`},
		{"deepseek/deepseek-v4-pro", "xhigh", ``, refused},
		{"openrouter/deepseek/deepseek-v4-pro", "medium", ``, `{"reasoning":{"effort":"medium"}}`},
		{"openrouter/anthropic/claude-sonnet-5.5", "max", ``, `{"reasoning":{"effort":"max"}}`},
		{"openrouter/anthropic/claude-sonnet-5.5", "off", ``, refused}, {"openrouter/a/m", "max", ``, refused},
		{"gemini/gemini-3.8-flash", "max", ``, refused}, {"gemini/gemini-3.8-flash", "off", ``, refused},
		{"gemini/gemini-3.8-flash", "minimal", ``, refused}, {"gemini/gemini-9", "off", ``, refused},
		{"gemini/gemini-2.5-flash", "off", ``, `{"reasoning_effort":"none"}`},
		{"anthropic/claude-opus-4-6", "minimal", ``, adaptive("low")},
		{"anthropic/claude-opus-4-6", "max", ``, adaptive("max")},
		{"anthropic/claude-opus-4-6", "xhigh", ``, refused},
		{"anthropic/claude-opus-4-6", "off", ``, `{"thinking":{"type":"disabled"}}`},
		{"anthropic/claude-opus-5-5", "off", ``, refused},
		{"anthropic/claude-sonnet-5-5", "off", ``, `{"thinking":{"type":"between_tools"}}`},
		{"anthropic/claude-opus-9", "high", ``, adaptive("high")},
		{"anthropic/claude-haiku-4-5", "low", ``, `{"thinking":{"budget_tokens":4096,"type":"enabled"}}`},
		{"anthropic/claude-haiku-4-5", "low", `"extra_body":{"max_tokens":4096}`, refused},
		{"anthropic/claude-haiku-4-5", "max", ``, refused},
		{"acme/us.anthropic.claude-sonnet-4-20250514-v1:0", "minimal", nowhere + `,"protocol":"messages"`,
			`{"thinking":{"budget_tokens":1024,"type":"enabled"}}`},
		{"anthropic/claude-opus-4-6", "low", nowhere, refused},
		{"ollama/m", "xhigh", nowhere, `{"reasoning_effort":"max"}`}, {"ollama/m", "minimal", nowhere, refused},
		{"llama.cpp/m", "high", nowhere, refused},
	} {
		target, err := resolve(with(test.options), test.model)
		must(t, err)
		fields, err := target.think(test.level)
		if got, _ := json.Marshal(fields); string(got) != test.want || (err != nil) != (test.want == refused) {
			t.Errorf("%+v: got %s, %v", test, got, err)
		}
	}
	for level, options := range map[string]string{"minimal": ``, "high": `,"extra_body":{"reasoning_effort":"low"}`} {
		url, _ := streams(t, nil)
		setup := sdk.Setup{Model: "ollama/m", Thinking: level, Root: t.TempDir(),
			Options: with(fmt.Sprintf(`"base_url":%q%s`, url, options))}
		_, early := check(t.Context(), setup)
		_, err := open(t.Context(), setup)
		failure, _ := errors.AsType[sdk.Failure](err)
		if early == nil || !failure.Permanent || !strings.Contains(failure.Message, "thinking "+level) {
			t.Errorf("%s: got %#v", level, err)
		}
	}
}

func TestDefaultModelsExistAndReason(t *testing.T) {
	for _, p := range providers {
		if p.keyEnv == "" {
			continue
		}
		keys(t, p.keyEnv)
		c, err := newCall(sdk.Setup{})
		must(t, err)
		asks := c.configured["reasoning"] != nil || c.configured["thinking"] != nil
		always := c.model.Levels != nil && c.model.Levels[0] != "off"
		if m := c.describe(c.id); !c.model.Reasons || !asks && !always ||
			m.ContextWindow == 0 || m.MaxTokens == 0 || m.Price.Output == 0 {
			t.Errorf("%s: the table has %+v, and requests get %v", p.name, c.model, c.configured)
		}
	}
}

// A want that starts with ! must not be in the request.
func TestWhatARequestHolds(t *testing.T) {
	allKeys(t)
	for _, test := range []struct {
		model, options string
		wants          []string
	}{
		{"openai/gpt-5.4", `"extra_body":{"max_tokens":9000,"stream_options":null}`,
			[]string{`"max_output_tokens":9000`, `!"max_tokens"`, `"effort":"medium"`, `"store":false`, "!breakpoint",
				`"prompt_cache_key":"empanel-`, "reasoning.encrypted_content"}},
		{"openai/gpt-5.4", `"extra_body":{"reasoning_effort":"low"}`,
			[]string{`"reasoning":{"effort":"low"}`, "!reasoning_effort"}},
		{"openai/gpt-5.4", `"extra_body":{"temperature":0}`, []string{`"input"`, "!effort"}},
		{"openai/gpt-5.4", `"extra_body":{"seed":1,"max_tokens":5}`,
			[]string{`"messages"`, `"max_tokens":5`, "!effort"}},
		{"openai/gpt-4.1", ``, []string{"!encrypted_content"}},
		{"openai/gpt-5.6", ``, []string{`{"prompt_cache_breakpoint":{"mode":"explicit"},"text":"Start.\n"`}},
		{"azure/gpt-35-turbo", nowhere + `,"protocol":"responses"`, []string{"!breakpoint"}},
		{"anthropic/claude-opus-4-6", `"extra_body":{"max_completion_tokens":9000}`,
			[]string{`"max_tokens":9000`, "!completion", `{"cache_control":{"type":"ephemeral"},"text":"Start.\n"`}},
		{"anthropic/claude-opus-4-6",
			`"extra_body":{"max_tokens":null,"cache_control":{"type":"ephemeral","ttl":"1h"}}`,
			[]string{`"max_tokens":128000`, `!{"type":"ephemeral"}`}},
		{"anthropic/claude-opus-4-6", nowhere, []string{`"content":"Start.\nBrief."`, "!cache"}},
		{"openrouter/anthropic/claude-sonnet-4.6", `"extra_body":{"plugins":[{"id":"web"}]}`,
			[]string{`"plugins":[{"id":"web"},{"enabled":false,"id":"context-compression"}]`, `"session_id":"empanel-`,
				`{"cache_control":{"type":"ephemeral"},"text":"Start.\n"`}},
		{"openrouter/openai/gpt-5.6", `"extra_body":{"plugins":null}`, []string{"!plugins", "prompt_cache_breakpoint"}},
		{"openrouter/deepseek/deepseek-v4-pro", ``, []string{"context-compression", "session_id", "!cache_"}},
	} {
		body, err := request(t, test.model, "", test.options)
		must(t, err)
		for _, want := range test.wants {
			if text, absent := strings.CutPrefix(want, "!"); strings.Contains(body, text) == absent {
				t.Errorf("%s with %s: want %s, got %s", test.model, test.options, want, body)
			}
		}
	}
}

func TestWhatIsKnownBeforeACall(t *testing.T) {
	allKeys(t)
	for _, test := range []struct {
		model, options        string
		priced, marks, warned bool
	}{
		{"anthropic/claude-opus-4-6", ``, true, true, false},
		{"anthropic/claude-opus-4-6", `"extra_body":{"stop":["x"]}`, true, false, true},
		{"anthropic/claude-opus-4-6", nowhere, false, false, false},
		{"acme/claude-opus-4-6", nowhere + `,"protocol":"messages"`, false, true, false},
		{"openai/gpt-5.4", ``, true, false, false},
	} {
		setup := sdk.Setup{Model: test.model, Options: with(test.options), Root: t.TempDir()}
		ready, err := check(t.Context(), setup)
		must(t, err)
		session, err := open(t.Context(), setup)
		must(t, err)
		session.Close()
		if ready.ContextWindow < 200000 || (ready.Price.Input > 0) != test.priced || session.MarksCache != test.marks ||
			(ready.Warning != "") != test.warned {
			t.Errorf("%+v: got %+v, and MarksCache is %t", test, ready, session.MarksCache)
		}
	}
}

func TestALongPromptCostsItsOwnPrice(t *testing.T) {
	allKeys(t)
	for window, want := range map[int]float64{0: 0, 1e6: 2} {
		c, err := newCall(sdk.Setup{Model: "openai/gpt-5.4", ContextWindow: window})
		must(t, err)
		c.model.Tiers = []models.Tier{{Above: c.model.Window, Price: sdk.Price{Input: 5}}}
		if got := c.tieredCost(&reply{usage: sdk.Usage{Input: 400000}}); got != want {
			t.Errorf("with a window of %d: got %v", window, got)
		}
	}
}

func TestHowAKeyIsSent(t *testing.T) {
	allKeys(t)
	t.Setenv("KEY", "k")
	t.Setenv("TOKEN", "eyJ")
	for _, test := range []struct{ model, options, want string }{
		{"anthropic/m", ``, "X-Api-Key"},
		{"acme/m", nowhere + `,"api_key_env":"KEY","protocol":"messages"`, "Authorization X-Api-Key"},
		{"prod", `"base_url":"https://a.openai.azure.com/openai/v1","api_key_env":"KEY"`, "Api-Key Authorization"},
		{"azure/prod", nowhere + `,"api_key_env":"TOKEN"`, "Authorization"},
		{"acme/m", nowhere, ""},
	} {
		target, err := resolve(with(test.options), test.model)
		must(t, err)
		header := target.header()
		header.Del("User-Agent")
		header.Del("Anthropic-Version")
		if got := strings.Join(slices.Sorted(maps.Keys(header)), " "); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
