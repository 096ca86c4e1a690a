package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestConformance(t *testing.T) {
	sdktest.Conform(t, sdktest.Subject{Executor: New(),
		Arrange: func(t *testing.T, scene sdktest.Scene, setup *sdk.Setup) func() bool {
			server := mockmodel.Start(t, scene.Script)
			setup.Options.JSON = fmt.Appendf(nil, `{"base_url":%q,"max_retries":0}`, server.URL+"/v1")
			return func() bool { return len(server.Requests("", "")) > 0 }
		}})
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

func with(fields string) sdk.Options { return sdk.Options{JSON: []byte("{" + fields + "}")} }

func TestWhereAKeyGoes(t *testing.T) {
	keys(t, "OPENAI_API_KEY", "MY_KEY")
	for _, test := range []struct{ options, model, url, key string }{
		{``, "OpenAI/m", "https://api.openai.com/v1/chat/completions", "dummy-OPENAI_API_KEY"},
		{`"base_url":"https://api.openai.com/v2/"`, "openai/m", "https://api.openai.com/v2/chat/completions",
			"dummy-OPENAI_API_KEY"},
		{`"base_url":"http://api.openai.com/v1"`, "openai/m", "http://api.openai.com/v1/chat/completions", ""},
		{`"base_url":"https://proxy.invalid/v1?v=2"`, "openai/m", "https://proxy.invalid/v1/chat/completions?v=2", ""},
		{`"base_url":"https://proxy.invalid/chat/completions","api_key_env":"MY_KEY"`, "m",
			"https://proxy.invalid/chat/completions", "dummy-MY_KEY"},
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
		{`"max_turns":0`, "ollama/m", "max_turns"},
		{`"idle_timeout":"300"`, "ollama/m", "such as 90s"},
		{`"max_retries":-1`, "ollama/m", "max_retries"},
		{`"extra_body":{"model":"x"}`, "ollama/m", "sets model"},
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

func TestThinking(t *testing.T) {
	for _, test := range []struct{ provider, level, want string }{
		{"openai", "", `{}`},
		{"openai", "off", `{"reasoning_effort":"none"}`},
		{"acme", "max", `{"reasoning_effort":"max"}`},
		{"deepseek", "max", `{"reasoning_effort":"max","thinking":{"type":"enabled"}}`},
		{"deepseek", "off", `{"thinking":{"type":"disabled"}}`},
		{"openrouter", "high", `{"reasoning":{"effort":"high"}}`},
		{"deepseek", "xhigh", "null"}, {"gemini", "max", "null"}, {"anthropic", "low", "null"},
		{"llama.cpp", "high", "null"},
	} {
		fields, err := lookup(test.provider).think(test.level)
		if got, _ := json.Marshal(fields); string(got) != test.want || (err != nil) != (test.want == "null") {
			t.Errorf("%+v: got %s, %v", test, got, err)
		}
	}
	for level, options := range map[string]string{"max": ``, "high": `"extra_body":{"reasoning_effort":"low"}`} {
		setup := sdk.Setup{Model: "ollama/m", Thinking: level, Options: with(options), Root: t.TempDir()}
		_, early := check(t.Context(), setup)
		_, err := open(t.Context(), setup)
		failure, _ := errors.AsType[sdk.Failure](err)
		if early == nil || !failure.Permanent || !strings.Contains(failure.Message, "thinking "+level) {
			t.Errorf("%s: got %#v", level, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
