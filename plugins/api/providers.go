package api

import (
	"fmt"
	"slices"
	"strings"
)

type provider struct {
	name, url, keyEnv string
	// model is used when config names none.
	model string
	// levels are the thinking levels that it does not lower or ignore. Nil means that all are sent,
	// and that it is the server's to refuse one.
	levels []string
	// fields asks for a level. Nil means reasoning_effort.
	fields func(level string) object
}

// providers are in the order in which their keys are looked for.
var providers = []provider{
	// From gpt-5.4 on, this endpoint answers tools with a reasoning effort by HTTP 400:
	// https://github.com/openai/openai-openapi/issues/541
	{name: "openai", url: "https://api.openai.com/v1", keyEnv: "OPENAI_API_KEY", model: "gpt-5.4"},
	// It runs xhigh as high: https://api-docs.deepseek.com/guides/thinking_mode
	{
		name: "deepseek", url: "https://api.deepseek.com", keyEnv: "DEEPSEEK_API_KEY", model: "deepseek-v4-pro",
		levels: []string{"off", "minimal", "low", "medium", "high", "max"},
		fields: func(level string) object {
			if level == "off" {
				return object{"thinking": object{"type": "disabled"}}
			}
			return object{"thinking": object{"type": "enabled"}, "reasoning_effort": level}
		},
	},
	// https://openrouter.ai/docs/use-cases/reasoning-tokens. Levels above high are refused, because
	// a reply does not show what the model behind the router made of them.
	{
		name: "openrouter", url: "https://openrouter.ai/api/v1", keyEnv: "OPENROUTER_API_KEY",
		model:  "deepseek/deepseek-v4-pro",
		levels: []string{"off", "minimal", "low", "medium", "high"},
		fields: func(level string) object { return object{"reasoning": object{"effort": effort(level)}} },
	},
	// https://ai.google.dev/gemini-api/docs/openai
	{
		name: "gemini", url: "https://generativelanguage.googleapis.com/v1beta/openai", keyEnv: "GEMINI_API_KEY",
		model:  "gemini-3.8-flash",
		levels: []string{"off", "minimal", "low", "medium", "high"},
	},
	// Its page on OpenAI SDK compatibility lists reasoning_effort as ignored.
	{
		name: "anthropic", url: "https://api.anthropic.com/v1", keyEnv: "ANTHROPIC_API_KEY", model: "claude-sonnet-5-6",
		levels: []string{"off"},
		fields: func(string) object { return object{"thinking": object{"type": "disabled"}} },
	},
	// https://docs.ollama.com/api/openai-compatibility
	{name: "ollama", url: "http://127.0.0.1:11434/v1", levels: []string{"off", "low", "medium", "high"}},
	// Whether a level counts is up to the model's chat template.
	{
		name: "llama.cpp", url: "http://127.0.0.1:8080/v1", levels: []string{"off"},
		fields: func(string) object { return object{"chat_template_kwargs": object{"enable_thinking": false}} },
	},
}

// lookup returns a provider with only a name if it knows none of that name.
func lookup(name string) provider {
	for _, p := range providers {
		if strings.EqualFold(p.name, name) {
			return p
		}
	}
	return provider{name: name}
}

func providerNames() string {
	var names []string
	for _, p := range providers {
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

// choose returns the default model of the first provider whose key is set.
func choose() (string, error) {
	var variables []string
	for _, p := range providers {
		if key(p.keyEnv) != "" {
			return p.name + "/" + p.model, nil
		}
		if p.keyEnv != "" {
			variables = append(variables, p.keyEnv)
		}
	}
	return "", fmt.Errorf("no API key was found; set one of %s, or name a local model with --model ollama/ID",
		strings.Join(variables, ", "))
}

// think returns the request fields that ask for a thinking level.
func (p provider) think(level string) (object, error) {
	switch {
	case level == "":
		return object{}, nil
	case p.levels != nil && !slices.Contains(p.levels, level):
		return nil, fmt.Errorf("%s's chat endpoint cannot be held to thinking %s; "+
			"use %s, or set no thinking and put the provider's own field in options.extra_body",
			p.name, level, strings.Join(p.levels, ", "))
	case p.fields != nil:
		return p.fields(level), nil
	}
	return object{"reasoning_effort": effort(level)}, nil
}

func effort(level string) string {
	if level == "off" {
		return "none"
	}
	return level
}
