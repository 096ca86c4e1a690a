// Package api is the executor that calls an OpenAI-compatible chat endpoint, with a small tool
// loop of its own.
//
// It speaks HTTP itself, because a typed client drops what providers add and want back: Gemini's
// thought signatures, OpenRouter's reasoning details and cost.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// New returns the executor.
func New() *sdk.Executor {
	return &sdk.Executor{
		Name: "api", Title: "API", Doc: "Calls an OpenAI-compatible chat endpoint with your key, or a local model.",
		Options: agent.Schema[options](descriptions, nil),
		Tools:   true, Writes: true, ReportsModel: true,
		Check: check, Open: open,
	}
}

type object = map[string]any

type options struct {
	BaseURL     string `json:"base_url,omitempty"`
	APIKeyEnv   string `json:"api_key_env,omitempty"`
	MaxRetries  int    `json:"max_retries,omitempty"`
	MaxTurns    int    `json:"max_turns,omitempty"`
	IdleTimeout string `json:"idle_timeout,omitempty"`
	ExtraBody   object `json:"extra_body,omitempty"`

	idle time.Duration
}

var descriptions = map[string]string{
	"base_url": "The endpoint, up to /chat/completions. A known provider needs none.",
	"api_key_env": "The name of the variable that holds the key. " +
		"The default is the provider's usual one, for its own host only.",
	"max_retries":  "How often a failed request is sent again. The default is 3.",
	"max_turns":    "The most replies that one call may take. The default is 30.",
	"idle_timeout": "How long the server may send nothing. The default is 5m.",
	"extra_body":   "Fields to add to every request, such as max_tokens. A null removes a field.",
}

func readOptions(raw sdk.Options) (options, error) {
	o := options{MaxRetries: 3, MaxTurns: 30, IdleTimeout: "5m"}
	if err := raw.Decode(&o); err != nil {
		return o, err
	}
	o.idle, _ = time.ParseDuration(o.IdleTimeout)
	switch {
	case o.MaxRetries < 0:
		return o, errors.New("options.max_retries must be 0 or more")
	case o.MaxTurns < 1:
		return o, errors.New("options.max_turns must be 1 or more")
	case o.idle <= 0:
		return o, fmt.Errorf("options.idle_timeout is %q; write a time above zero, such as 90s or 10m", o.IdleTimeout)
	}
	for _, field := range []string{"model", "messages", "tools", "tool_choice", "stream", "n"} {
		if _, set := o.ExtraBody[field]; set {
			return o, fmt.Errorf("options.extra_body sets %s, which is empanel's to set; remove it", field)
		}
	}
	return o, nil
}

// target is where a call goes, and as whom.
type target struct {
	options
	provider provider
	id       string
	url      *url.URL
	key      string
	keyEnv   string
	// chosen says that config named no model.
	chosen bool
}

func resolve(raw sdk.Options, model string) (t target, err error) {
	if t.options, err = readOptions(raw); err != nil {
		return t, err
	}
	if t.chosen = model == ""; t.chosen {
		if t.BaseURL != "" || t.APIKeyEnv != "" {
			return t, errors.New("no model is set for this endpoint; set `model: provider/id`, or pass --model")
		}
		if model, err = choose(); err != nil {
			return t, err
		}
	}
	name, id := sdk.SplitModel(model)
	t.provider, t.id = lookup(name), id
	if id == "" || t.BaseURL == "" && t.provider.url == "" {
		return t, fmt.Errorf("the model %q names no known provider and id; "+
			"write provider/id with one of %s, or set options.base_url", model, providerNames())
	}
	// The value is not quoted back: a key may have been pasted into it.
	t.url, err = url.Parse(cmp.Or(t.BaseURL, t.provider.url))
	if err != nil || t.url.Host == "" || t.url.User != nil || t.url.Scheme != "https" && t.url.Scheme != "http" {
		return t, errors.New("options.base_url must be an http or https address with no user or password, " +
			"such as https://example.com/v1")
	}
	if !strings.HasSuffix(t.url.Path, "/chat/completions") {
		t.url = t.url.JoinPath("chat/completions")
	}
	t.keyEnv = t.APIKeyEnv
	home, _ := url.Parse(t.provider.url)
	if t.keyEnv == "" && home.Scheme == t.url.Scheme && strings.EqualFold(home.Host, t.url.Host) {
		t.keyEnv = t.provider.keyEnv
	}
	if t.key = key(t.keyEnv); t.keyEnv != "" && t.key == "" {
		if t.keyEnv != strings.ToUpper(t.keyEnv) || strings.Contains(t.keyEnv, "-") {
			return t, errors.New("options.api_key_env names no variable that is set; " +
				"it takes a name such as MY_KEY, never the key itself")
		}
		return t, fmt.Errorf("%s is not set; put your key for %s in it", t.keyEnv, t.url.Host)
	}
	return t, nil
}

func key(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

func check(_ context.Context, setup sdk.Setup) (sdk.Ready, error) {
	t, err := resolve(setup.Options, setup.Model)
	if err == nil {
		_, err = t.body(setup)
	}
	switch {
	case err != nil:
		return sdk.Ready{}, err
	case t.chosen:
		model := t.provider.name + "/" + t.id
		return sdk.Ready{Found: fmt.Sprintf("%s is set, so the model is %s", t.keyEnv, model), Fingerprint: model}, nil
	case t.keyEnv == "":
		return sdk.Ready{Found: "requests go to " + t.url.Host + " with no key"}, nil
	}
	return sdk.Ready{Found: fmt.Sprintf("requests go to %s with the key in %s", t.url.Host, t.keyEnv)}, nil
}

func open(_ context.Context, setup sdk.Setup) (sdk.Session, error) {
	t, err := resolve(setup.Options, setup.Model)
	if err != nil {
		return sdk.Session{}, agent.Permanent(err.Error())
	}
	body, err := t.body(setup)
	if err != nil {
		return sdk.Session{}, agent.Permanent(err.Error())
	}
	root, err := os.OpenRoot(setup.Root)
	if err != nil {
		return sdk.Session{}, fmt.Errorf("open the files under review: %w", err)
	}
	c := &call{target: t, body: body, tools: toolbox{root, setup.Write}, system: setup.System, pause: pause}
	session := sdk.Session{Prompt: c.run, Close: func() { _ = root.Close() }}
	if t.chosen {
		// The host asked for no model, so it needs this to hold the served one against.
		session.Model = &sdk.Model{Provider: t.provider.name, ID: t.id}
	}
	return session, nil
}

// body returns the fields that every request of a call has.
func (t target) body(setup sdk.Setup) (object, error) {
	body, err := t.provider.think(setup.Thinking)
	if err != nil {
		return nil, err
	}
	for field := range body {
		if _, set := t.ExtraBody[field]; set {
			return nil, fmt.Errorf("thinking %s and options.extra_body both set %s; remove one of them",
				setup.Thinking, field)
		}
	}
	maps.Copy(body, object{"model": t.id, "stream": true, "stream_options": object{"include_usage": true},
		"tools": definitions(setup.Write)})
	maps.Copy(body, t.ExtraBody)
	maps.DeleteFunc(body, func(_ string, value any) bool { return value == nil })
	return body, nil
}
