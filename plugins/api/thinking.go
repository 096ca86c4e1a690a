package api

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// think returns the request fields that ask for a thinking level, or an error if the model lacks it.
func (t target) think(level string) (object, error) {
	if level == "" || level == "off" && t.neverThinks() {
		return object{}, nil
	}
	runs := cmp.Or(t.provider.runsAs[level], level)
	if level == "minimal" && t.protocol == messages && t.isAdaptive() {
		runs = "low"
	}
	if own := t.provider.protocol; t.protocol == chat && level != "off" &&
		// Anthropic's chat endpoint ignores a level, and OpenAI's refuses one together with tools.
		(own == messages || own == responses && t.home && gptVersion(t.id) >= 504) {
		return nil, fmt.Errorf("%s's chat endpoint does not support thinking %s; set options.protocol to %s",
			t.provider.name, level, own.name)
	}
	if levels := t.levels(); slices.Equal(levels, []string{"off"}) && t.model.ID != "" && runs != "off" {
		return nil, fmt.Errorf("%s does not support thinking %s, or any other level; "+
			"set `thinking: default` for it", t.id, level)
	} else if levels != nil && !slices.Contains(levels, runs) {
		return nil, fmt.Errorf("%s does not support thinking %s; "+
			"use %s, or set no thinking and put the provider's own field in options.extra_body",
			t.id, level, strings.Join(levels, ", "))
	}
	switch {
	case t.protocol == messages:
		return t.thinkInMessages(runs)
	case t.protocol == responses:
		return object{"reasoning": object{"effort": effort(runs)}}, nil
	case t.provider.fields != nil:
		return t.provider.fields(runs), nil
	}
	return object{"reasoning_effort": effort(runs)}, nil
}

// thinkByDefault makes a provider's default model reason, unless extra has a say in that.
func (t target) thinkByDefault(extra object) object {
	// A model that reasons refuses the settings for sampling.
	says := object{"temperature": nil, "top_p": nil, "top_k": nil, "thinking": nil, "reasoning": nil,
		"reasoning_effort": nil, "output_config": nil}
	if t.id == t.provider.model && t.protocol == cmp.Or(t.provider.protocol, chat) && shared(says, extra) == "" {
		if fields, err := t.think(t.provider.level); err == nil {
			return fields
		}
	}
	return object{}
}

// levels returns those that the model has, or nil if only the server can tell.
func (t target) levels() []string {
	levels := t.model.Levels
	switch {
	case t.neverThinks():
		return []string{"off"}
	case t.protocol == messages && !t.isAdaptive():
		return []string{"off", "minimal", "low", "medium", "high"}
	case levels == nil && t.provider.name == "gemini" && olderFlash.MatchString(t.id):
		return append([]string{"off"}, t.provider.levels...)
	case levels == nil:
		return t.provider.levels
	case t.provider.adapts:
		return slices.DeleteFunc(slices.Clone(allLevels), func(level string) bool {
			return !slices.Contains(levels, level) && (level == "off" || !slices.Contains(t.provider.levels, level))
		})
	case t.protocol == messages && offBetweenTools.MatchString(t.id) && !slices.Contains(levels, "off"):
		return append([]string{"off"}, levels...)
	}
	return levels
}

func (t target) neverThinks() bool {
	if t.model.ID != "" {
		return !t.model.Reasons
	}
	version := gptVersion(t.id)
	return version > 0 && version < 500
}

func effort(level string) string {
	if level == "off" {
		return "none"
	}
	return level
}

var (
	allLevels   = []string{"off", "minimal", "low", "medium", "high", "xhigh", "max"}
	olderFlash  = regexp.MustCompile(`^gemini-2.*flash`)
	olderClaude = regexp.MustCompile(`claude-(3|[a-z]+-4([-.][0-5])?($|[-@](\d{8}|[a-z])))`)
	// offBetweenTools are the models that refuse "disabled", and have another word for it.
	offBetweenTools = regexp.MustCompile(`claude-sonnet-5[-.][5-9]\b`)
	gpt             = regexp.MustCompile(`(?i)\bgpt-(\d)(?:\.(\d))?(?:\D|$)`)
	budgets         = map[string]int{"minimal": 1024, "low": 4096, "medium": 8192, "high": 16384}
)

// isAdaptive tells a model that takes an effort from one that takes a budget of tokens.
func (t target) isAdaptive() bool {
	if t.model.ID != "" {
		return t.model.Adaptive
	}
	return strings.Contains(t.id, "claude") && !olderClaude.MatchString(t.id)
}

func (t target) thinkInMessages(level string) (object, error) {
	switch {
	case level == "off" && offBetweenTools.MatchString(t.id):
		return object{"thinking": object{"type": "between_tools"}}, nil
	case level == "off":
		return object{"thinking": object{"type": "disabled"}}, nil
	case t.isAdaptive():
		return object{"thinking": object{"type": "adaptive"}, "output_config": object{"effort": level}}, nil
	case budgets[level] >= t.maxTokens():
		return nil, fmt.Errorf("thinking %s takes %d tokens, and a reply may have only %d; "+
			"raise max_tokens in options.extra_body, or lower thinking", level, budgets[level], t.maxTokens())
	}
	return object{"thinking": object{"type": "enabled", "budget_tokens": budgets[level]}}, nil
}

// gptVersion returns 504 for gpt-5.4 and its kin, and 0 for a model that is no GPT.
func gptVersion(id string) int {
	match := gpt.FindStringSubmatch(id)
	if match == nil {
		return 0
	}
	return 100*int(match[1][0]-'0') + int(cmp.Or(match[2], "0")[0]-'0')
}
