//go:build agents && unix

package agenttest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// piPlugin lets a test talk to the executor with no host between.
var piPlugin = cli{name: "pi"}

// offer makes one model of one API all that models.json holds.
func (l *lab) offer(provider, api, id string, compat object) {
	url := l.model.URL + "/v1"
	if api == "anthropic-messages" {
		url = l.model.URL
	}
	model := object{"id": id, "contextWindow": 200000, "maxTokens": 8000}
	if compat != nil {
		model["compat"] = compat
	}
	l.write("home/.pi/agent/models.json", object{"providers": object{provider: object{
		"baseUrl": url, "api": api, "apiKey": "dummy", "models": []object{model}}}})
	l.config["model"], l.config["thinking"] = provider+"/"+id, "off"
}

// dummyLogin is an entry of Pi's auth.json that never needs renewing.
var dummyLogin = object{"type": "oauth", "access": "sk-ant-oat01-dummy-login", "refresh": "dummy",
	"expires": int64(4102444800000)}

// markedRequest is what a request says to a cache.
type markedRequest struct {
	key, session string
	// prefix is the text of the user's first block if it has a mark of its own, and user is all of that message.
	prefix, user string
	marks        int
}

func readMarks(t *testing.T, r mockmodel.Request) (m markedRequest) {
	t.Helper()
	type message struct {
		Role    string
		Content json.RawMessage
	}
	var body struct {
		Key             string `json:"prompt_cache_key"`
		Session         string `json:"session_id"`
		Messages, Input []message
	}
	must(t, json.Unmarshal(r.Body, &body))
	messages := append(body.Messages, body.Input...)
	var blocks []object
	first := messages[slices.IndexFunc(messages, func(m message) bool { return m.Role == "user" })]
	must(t, json.Unmarshal(first.Content, &blocks))
	for _, block := range blocks {
		m.user += block["text"].(string)
	}
	if len(blocks) > 1 && (blocks[0]["cache_control"] != nil || blocks[0]["prompt_cache_breakpoint"] != nil) {
		m.prefix = blocks[0]["text"].(string)
	}
	m.key, m.session = body.Key, body.Session
	m.marks = bytes.Count(r.Body, []byte(`"cache_control":`)) + bytes.Count(r.Body, []byte(`_cache_breakpoint":`))
	return m
}

func TestPiMarksTheSharedPrefix(t *testing.T) {
	const shared, brief = "Die Änderung 😀 \xff\xfe:\n+ 合计\n\n", "Find bugs."
	const messages, responses, chat = "anthropic-messages", "openai-responses", "openai-completions"
	jsonPi := pi{"pi", "json"}
	for name, test := range map[string]struct {
		pi                pi
		provider, api, id string
		compat            object
		login, waits      bool
		marks             int
	}{
		"messages":        {pi: newPi, api: messages, id: "any", marks: 4, waits: true},
		"messages, json":  {pi: jsonPi, api: messages, id: "any", marks: 4, waits: true},
		"messages, 0.73":  {pi: oldPi, api: messages, id: "any", marks: 4, waits: true},
		"responses":       {pi: newPi, api: responses, id: "gpt-5.6", marks: 1, waits: true},
		"responses, json": {pi: jsonPi, api: responses, id: "gpt-6-astra", marks: 1, waits: true},
		"older GPT":       {pi: newPi, api: responses, id: "gpt-5.4"},
		"chat":            {pi: newPi, api: chat, id: "gpt-5.6"},
		"Claude login": {pi: newPi, provider: "anthropic", api: messages, id: "claude-opus-4-6", login: true,
			marks: 4, waits: true},
		"ChatGPT login": {pi: newPi, provider: "openai", api: responses, id: "gpt-5.6", login: true, waits: true},
		"breakpoints off": {pi: newPi, api: responses, id: "gpt-5.6", waits: true,
			compat: object{"supportsExplicitPromptCacheMode": false}},
		"OpenRouter, Claude": {pi: newPi, provider: "openrouter", api: chat, id: "anthropic/claude-x", marks: 4,
			waits: true},
		"OpenRouter, GPT": {pi: newPi, provider: "openrouter", api: chat, id: "openai/gpt-5.6", marks: 1, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			if test.provider == "" {
				test.provider = "mock"
			}
			l := test.pi.lab(t, oneByOne(tool("read", "path", "pay.py")))
			l.offer(test.provider, test.api, test.id, test.compat)
			if test.login {
				l.write("home/.pi/agent/auth.json", object{test.provider: dummyLogin})
			}
			session, err := piPlugin.open(l, sdk.Setup{Model: test.provider + "/" + test.id})
			must(t, err)
			h := hear(t, session, sdk.Prompt{Text: shared + brief, Shared: len(shared)})
			if h.failure.Message != "" || session.MarksCache != test.waits || h.begun != 2 || len(h.inputs) != 2 {
				t.Fatalf("MarksCache %v, and %+v", session.MarksCache, h)
			}
			for _, r := range l.model.Requests("", "") {
				got, prefix := readMarks(t, r), string([]rune(shared))
				if got.user != prefix+brief || got.marks != test.marks || (got.prefix == prefix) != (test.marks > 0) ||
					strings.HasPrefix(got.key, "empanel-") != (test.api == responses) ||
					(got.session != "") != (test.provider == "openrouter") {
					t.Errorf("request %d: %+v", r.Nth, got)
				}
				// Without a login Pi marks the last tool, and that mark stays. With one it is the mark that goes.
				var body struct{ Tools json.RawMessage }
				must(t, json.Unmarshal(r.Body, &body))
				if bytes.Contains(body.Tools, []byte("cache_control")) != (test.marks == 4 && !test.login) {
					t.Errorf("tools: %s", body.Tools)
				}
			}
		})
	}
}

func TestPiGivesAllReviewersOneStart(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		l := p.lab(t, nil)
		l.offer("mock", "openai-responses", "gpt-5.6", nil)
		l.review(0)
		requests := l.model.Requests("review", "")
		first := readMarks(t, requests[0])
		if len(requests) != 5 || !strings.Contains(first.prefix, "percent / 10") || first.key == "" {
			t.Fatalf("%d requests, the first with %+v", len(requests), first)
		}
		for _, r := range requests[1:] {
			if got := readMarks(t, r); got.prefix != first.prefix || got.key != first.key ||
				r.Messages[0] != requests[0].Messages[0] || !slices.Equal(r.Tools, requests[0].Tools) {
				t.Errorf("%s starts in another way, with the system prompt %q", r.Task.Label, r.Messages[0])
			}
		}
	})
}
