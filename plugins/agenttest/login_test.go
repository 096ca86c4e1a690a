//go:build agents && unix

package agenttest

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

// Each case compares what the check says with the dummy credential that then reaches the mock.
func TestCheckNamesTheLoginThatIsUsed(t *testing.T) {
	piLogin := func(stored object) func(*lab) {
		return func(l *lab) {
			l.write("home/.pi/agent/models.json",
				object{"providers": object{"anthropic": object{"baseUrl": l.model.URL}}})
			l.write("home/.pi/agent/auth.json", stored)
		}
	}
	claudeLogin := func(l *lab) {
		l.write("home/.claude/.credentials.json", object{"claudeAiOauth": object{
			"accessToken": "dummy-login", "refreshToken": "dummy", "expiresAt": int64(4102444800000),
			"scopes": []string{"user:inference"}, "subscriptionType": "max"}})
	}
	codexLogin := func(stored object) func(*lab) {
		return func(l *lab) {
			options := l.config["executors"].(object)["codex"].(object)["options"].(object)
			options["config"] = append(options["config"].([]string)[2:], // Its own provider, at the mock's address.
				fmt.Sprintf("openai_base_url=%q", l.model.URL+"/v1"), fmt.Sprintf("chatgpt_base_url=%q", l.model.URL),
				"features.enable_request_compression=false")
			l.write("home/.codex/auth.json", stored)
		}
	}
	part := base64.RawURLEncoding.EncodeToString([]byte("{}"))
	chatGPT := codexLogin(object{"auth_mode": "chatgpt", "last_refresh": time.Now(), "tokens": object{
		"id_token": part + "." + part + ".x", "access_token": "dummy-login", "refresh_token": "dummy"}})

	for name, test := range map[string]struct {
		agent                     cli
		store                     func(*lab)
		env, sent, found, warning string
	}{
		"pi, key": {piPlugin, piLogin(object{}), "ANTHROPIC_API_KEY=dummy-key", "key", "ANTHROPIC_API_KEY", ""},
		"pi, both": {piPlugin, piLogin(object{"anthropic": dummyLogin}), "ANTHROPIC_API_KEY=dummy-key", "login",
			"your stored login", "wins over ANTHROPIC_API_KEY"},
		"claude, login": {claude, claudeLogin, "ANTHROPIC_API_KEY=", "login", "your Claude login (max plan)", ""},
		"claude, both": {claude, claudeLogin, "ANTHROPIC_API_KEY=dummy-key", "key", "ANTHROPIC_API_KEY",
			"overrides your Claude login"},
		"claude, token": {claude, claudeLogin, "ANTHROPIC_AUTH_TOKEN=dummy-token", "token", "ANTHROPIC_AUTH_TOKEN",
			"overrides your Claude login"},
		"codex, login": {codex, chatGPT, "OPENAI_API_KEY=dummy-key", "login", "your ChatGPT login, and not OPENAI", ""},
		"codex, both": {codex, chatGPT, "CODEX_API_KEY=dummy-key", "key", "CODEX_API_KEY",
			"overrides your ChatGPT login"},
		"codex, stored key": {codex, codexLogin(object{"OPENAI_API_KEY": "dummy-stored-key"}), "A=", "stored-key",
			"the key that `codex login` stored", ""},
		"codex, provider": {codex, func(*lab) {}, "CODEX_API_KEY=dummy-key", "codex-key", "MOCK_KEY for mock", ""},
		"gemini, key":     {gemini, func(*lab) {}, "GEMINI_API_KEY=dummy-key", "key", "GEMINI_API_KEY", ""},
	} {
		t.Run(name, func(t *testing.T) {
			newLab, setup := newPi.lab, sdk.Setup{Model: cmp.Or(test.agent.model, "anthropic/claude-opus-4-6")}
			if test.agent.aim != nil {
				newLab = test.agent.lab
			}
			l := newLab(t, nil)
			l.env = append(l.env, test.env)
			test.store(l)
			ready, err := test.agent.serve(l, &setup).Check(t.Context(), setup)
			must(t, err)
			if !strings.Contains(ready.Found, "uses "+test.found) || !strings.Contains(ready.Warning, test.warning) ||
				(ready.Warning == "") != (test.warning == "") || strings.Contains(ready.Found+ready.Warning, "dummy") {
				t.Errorf("got %+v", ready)
			}
			session, err := test.agent.open(l, setup)
			must(t, err)
			if h := hear(t, session, sdk.Prompt{Text: "Review."}); h.failure.Message != "" {
				t.Fatal(h.failure.Message)
			}
			header := l.lastRequest().Header
			sent := cmp.Or(header.Get("Authorization"), header.Get("X-Api-Key"), header.Get("X-Goog-Api-Key"))
			if !strings.HasSuffix(sent, "dummy-"+test.sent) {
				t.Errorf("the agent sent %q", sent)
			}
		})
	}
}
