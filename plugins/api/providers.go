package api

import (
	"fmt"
	"strings"
)

type provider struct {
	name, url, keyEnv string
	// protocol is what its own host speaks best. Nil means chat.
	protocol *protocol
	// model is used when config names none, and thinks at level when config sets none.
	model, level string
	// levels are the thinking levels that it does not lower or ignore, for a model that the table lacks.
	// Nil means that all are sent, and that it is the server's to refuse one.
	levels []string
	// adapts says that it runs each of levels but off on any model that thinks, as the nearest that the model has.
	adapts bool
	// runsAs holds the levels that it raises to another.
	runsAs map[string]string
	// fields asks for a level in Chat Completions. Nil means reasoning_effort.
	fields func(level string) object
}

// providers are in the order in which their keys are looked for.
var providers = []provider{
	{
		name: "openai", url: "https://api.openai.com/v1", keyEnv: "OPENAI_API_KEY", protocol: responses,
		model: "gpt-5.4", level: "medium",
	},
	// It runs xhigh as high: https://api-docs.deepseek.com/guides/thinking_mode
	{
		name: "deepseek", url: "https://api.deepseek.com", keyEnv: "DEEPSEEK_API_KEY",
		model: "deepseek-v4-pro", level: "high", adapts: true,
		levels: []string{"off", "low", "high", "max"}, runsAs: map[string]string{"minimal": "low", "medium": "high"},
		fields: func(level string) object {
			if level == "off" {
				return object{"thinking": object{"type": "disabled"}}
			}
			return object{"thinking": object{"type": "enabled"}, "reasoning_effort": level}
		},
	},
	// https://openrouter.ai/docs/use-cases/reasoning-tokens. Levels above high need the table's word,
	// because a reply does not show what the model behind the router made of them.
	{
		name: "openrouter", url: "https://openrouter.ai/api/v1", keyEnv: "OPENROUTER_API_KEY",
		model: "deepseek/deepseek-v4-pro", level: "high", adapts: true,
		levels: []string{"off", "minimal", "low", "medium", "high"},
		fields: func(level string) object { return object{"reasoning": object{"effort": effort(level)}} },
	},
	// https://ai.google.dev/gemini-api/docs/openai. From Gemini 3 on, a model always thinks.
	{
		name: "gemini", url: "https://generativelanguage.googleapis.com/v1beta/openai", keyEnv: "GEMINI_API_KEY",
		model:  "gemini-3.8-flash",
		levels: []string{"minimal", "low", "medium", "high"},
	},
	{
		name: "anthropic", url: "https://api.anthropic.com/v1", keyEnv: "ANTHROPIC_API_KEY", protocol: messages,
		model: "claude-sonnet-5-5", level: "high",
		fields: func(string) object { return object{"thinking": object{"type": "disabled"}} },
	},
	// https://docs.ollama.com/api/openai-compatibility
	{
		name: "ollama", url: "http://127.0.0.1:11434/v1",
		levels: []string{"off", "low", "medium", "high", "max"}, runsAs: map[string]string{"xhigh": "max"},
	},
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
