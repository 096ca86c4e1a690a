package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/api/internal/models"
	"github.com/empanel-dev/empanel/sdk"
)

// target is where a call goes, in which protocol, and as whom.
type target struct {
	options
	provider provider
	protocol *protocol
	id       string
	// model is what the table has of id. Its ID is empty if that is nothing.
	model     models.Model
	base, url *url.URL
	key       string
	keyEnv    string
	// home says that the host is the provider's own.
	home bool
	// chosen says that config named no model.
	chosen  bool
	warning string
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
	if err := t.locate(); err != nil {
		return t, err
	}
	var listed bool
	if t.model, listed = models.Find(strings.ToLower(t.provider.name), id); !listed {
		t.model, _ = models.Find(t.protocol.maker, id)
	}
	if !listed || !t.home {
		t.model.Price = sdk.Price{} // Another host has the same model at its own price.
	}
	if t.keyEnv = t.APIKeyEnv; t.keyEnv == "" && t.home {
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

// locate settles the address and the protocol.
func (t *target) locate() (err error) {
	// The value is not quoted back: a key may have been pasted into it.
	t.base, err = url.Parse(cmp.Or(t.BaseURL, t.provider.url))
	if err != nil || t.base.Host == "" || t.base.User != nil || t.base.Scheme != "https" && t.base.Scheme != "http" {
		return errors.New("options.base_url must be an http or https address with no user or password, " +
			"such as https://example.com/v1")
	}
	home, _ := url.Parse(t.provider.url)
	t.home = home.Scheme == t.base.Scheme && strings.EqualFold(home.Host, t.base.Host)
	var named, spelled *protocol
	for _, p := range []*protocol{chat, messages, responses} {
		if p.name == t.Protocol {
			named = p
		}
		if spelled == nil && strings.HasSuffix(strings.TrimRight(t.base.Path, "/"), p.path) {
			spelled, t.base = p, t.base.JoinPath(strings.Repeat("../", strings.Count(p.path, "/")))
		}
	}
	if named == nil && t.Protocol != "" {
		return fmt.Errorf("options.protocol is %q; write chat, messages or responses", t.Protocol)
	}
	t.protocol = cmp.Or(named, spelled, chat)
	if own := t.provider.protocol; named == nil && spelled == nil && t.home && own != nil {
		if field := t.foreign(own); field == "" {
			t.protocol = own
		} else {
			t.warning = fmt.Sprintf("options.extra_body sets %s, so requests use Chat Completions, where this "+
				"provider limits thinking and caching; remove it, or set options.protocol", field)
		}
	}
	t.url = t.base.JoinPath(t.protocol.path)
	return nil
}

var azureHost = regexp.MustCompile(`(?i)\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$`)

func (t target) isAzure() bool {
	return strings.HasPrefix(strings.ToLower(t.provider.name), "azure") || azureHost.MatchString(t.url.Hostname()) ||
		strings.Contains(t.url.Path, "/openai/deployments/")
}

func (t target) isOpenRouter() bool {
	return t.provider.name == "openrouter" || strings.EqualFold(t.url.Host, "openrouter.ai")
}

func (t target) header() http.Header {
	header := http.Header{"User-Agent": {"empanel"}}
	if t.protocol == messages {
		header.Set("Anthropic-Version", "2023-06-01")
	}
	if t.key == "" {
		return header
	}
	// Gateways differ in which header they read, so they get the bearer one too.
	if t.protocol != messages || !t.home || t.provider.protocol != messages {
		header.Set("Authorization", "Bearer "+t.key)
	}
	switch {
	case t.isAzure() && strings.HasPrefix(t.key, "eyJ"): // An Entra token, which is no key.
	case t.protocol == messages:
		header.Set("X-Api-Key", t.key)
	case t.isAzure():
		header.Set("Api-Key", t.key)
	}
	return header
}

// fields returns what config adds to every request. A nil value removes a field.
func (t target) fields(level string) (object, error) {
	extra, err := t.extra(t.protocol)
	if err != nil {
		return nil, err
	}
	fields, err := t.think(level)
	if err != nil {
		return nil, err
	}
	if field := shared(fields, extra); field != "" {
		return nil, fmt.Errorf("thinking %s and options.extra_body both set %s; remove one of them", level, field)
	}
	if level == "" {
		fields = t.thinkByDefault(extra)
	}
	maps.Copy(fields, extra)
	if plugins, set := fields["plugins"]; t.isOpenRouter() && (!set || plugins != nil) {
		fields["plugins"] = withoutCompression(plugins)
	}
	return fields, nil
}

// shared returns a field that both have, or "".
func shared(a, b object) string {
	for _, field := range slices.Sorted(maps.Keys(a)) {
		if _, set := b[field]; set {
			return field
		}
	}
	return ""
}

// withoutCompression keeps OpenRouter from cutting the middle out of a prompt that does not fit.
func withoutCompression(plugins any) []any {
	const id = "context-compression"
	list, _ := plugins.([]any)
	for _, plugin := range list {
		if fields, _ := plugin.(object); fields["id"] == id {
			return list
		}
	}
	return append(slices.Clip(list), object{"id": id, "enabled": false})
}
