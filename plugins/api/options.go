package api

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

type options struct {
	BaseURL     string `json:"base_url,omitempty"`
	Protocol    string `json:"protocol,omitempty"`
	APIKeyEnv   string `json:"api_key_env,omitempty"`
	MaxRetries  int    `json:"max_retries,omitempty"`
	MaxTurns    int    `json:"max_turns,omitempty"`
	IdleTimeout string `json:"idle_timeout,omitempty"`
	ExtraBody   object `json:"extra_body,omitempty"`

	idle time.Duration
}

var descriptions = map[string]string{
	"base_url": "The endpoint, up to /chat/completions, /messages or /responses. A known provider needs none.",
	"protocol": "What the endpoint speaks. The default is the provider's own, and chat for any other host.",
	"api_key_env": "The name of the variable that holds the key. " +
		"The default is the provider's usual one, for its own host only.",
	"max_retries": "How often a failed request is sent again; more often once the call has paid for a turn. " +
		"The default is 3.",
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
	return o, nil
}

// foreign returns a field of extra_body that p is not known to take, or "".
func (o options) foreign(p *protocol) string {
	for _, field := range slices.Sorted(maps.Keys(o.ExtraBody)) {
		if o.ExtraBody[field] != nil && !slices.Contains(p.takes, field) && !slices.Contains(limitFields, field) {
			return field
		}
	}
	return ""
}

// limitFields are the names that the protocols have for the limit on a reply's tokens.
var limitFields = []string{"max_tokens", "max_completion_tokens", "max_output_tokens"}

// limit returns the limit on a reply's tokens that extra_body sets under any name, or 0.
func (o options) limit() int {
	for _, field := range limitFields {
		if tokens, ok := o.ExtraBody[field].(float64); ok && tokens >= 1 {
			return int(min(tokens, 1e9))
		}
	}
	return 0
}

// extra returns extra_body in p's words, since it may have been written for Chat Completions.
func (o options) extra(p *protocol) (object, error) {
	extra := object{}
	maps.Copy(extra, o.ExtraBody)
	for _, field := range slices.Concat([]string{"model", "messages", "tools", "tool_choice", "stream", "n"}, p.owns) {
		if _, set := extra[field]; set {
			return nil, fmt.Errorf("options.extra_body sets %s, which empanel sets itself; remove it", field)
		}
	}
	if p.limitField != "" {
		for _, field := range limitFields {
			if extra[field] != nil && o.limit() == 0 {
				return nil, fmt.Errorf("options.extra_body.%s must be a number above zero", field)
			}
			delete(extra, field)
		}
		if o.limit() > 0 {
			extra[p.limitField] = o.limit()
		}
	}
	if level := extra["reasoning_effort"]; p == responses && level != nil && extra["reasoning"] == nil {
		extra["reasoning"] = object{"effort": level}
		delete(extra, "reasoning_effort")
	}
	return extra, nil
}
