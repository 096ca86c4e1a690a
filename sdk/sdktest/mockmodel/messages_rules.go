package mockmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// messagesBody is a Messages request, as far as the rules concern it.
type messagesBody struct {
	Model       string
	MaxTokens   int `json:"max_tokens"`
	Stream      bool
	Temperature *float64
	System      any
	Tools       []object
	ToolChoice  object `json:"tool_choice"`
	Thinking    struct {
		Type   string
		Budget int `json:"budget_tokens"`
	}
	OutputConfig struct{ Effort string } `json:"output_config"`
	CacheControl any                     `json:"cache_control"`
	Messages     []struct {
		Role    string
		Content any
	}
}

func (messages) admit(p *provider, request Request) (format, *turn, error) {
	var body messagesBody
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return nil, nil, err
	}
	if request.Header.Get("X-Api-Key") == "" && !hasBearer(request) {
		return nil, nil, unauthorized("send a key in x-api-key, or as a bearer token")
	}
	// The prompt comes first, as it takes the marks out: they may move without changing a message.
	input, badMark := body.prompt()
	thinks, badLevel := body.thinks()
	history, badTurn := body.conversation(p)
	badField := body.fields(request.Header.Get("Anthropic-Version"))
	if err := errors.Join(badField, badLevel, badMark, badTurn); err != nil {
		return nil, nil, err
	}
	t := p.newTurn(input, thinks)
	t.history = history
	return strictMessages{turn: t}, t, nil
}

func (b *messagesBody) fields(apiVersion string) error {
	switch {
	case apiVersion != "2023-06-01" && apiVersion != "2026-10-21":
		return fmt.Errorf("anthropic-version is %q; send 2023-06-01 or 2026-10-21", apiVersion)
	case apiVersion == "2026-10-21" && b.Temperature != nil:
		return errors.New("this anthropic-version takes no temperature")
	case b.Model == "" || b.MaxTokens < 1 || len(b.Messages) == 0:
		return errors.New("model, max_tokens and messages are required")
	case !b.Stream:
		return errors.New("this mock only streams; send stream: true")
	case b.ToolChoice != nil && field(b.ToolChoice, "type") == "":
		return errors.New("tool_choice needs a type")
	}
	for i, tool := range b.Tools {
		if _, ok := tool["input_schema"].(object); !ok || field(tool, "name") == "" {
			return fmt.Errorf("tools.%d needs a name and an input_schema", i)
		}
	}
	return nil
}

func (b *messagesBody) thinks() (bool, error) {
	release := version(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d)\b)?`, b.Model)
	always := regexp.MustCompile(`fable|(opus|sonnet)-5[-.]5`).MatchString(b.Model)
	kind, effort := b.Thinking.Type, b.OutputConfig.Effort
	switch {
	case !slices.Contains([]string{"", "low", "medium", "high", "xhigh", "max"}, effort),
		effort == "xhigh" && release == 406:
		return false, fmt.Errorf("%s has no effort %q", b.Model, effort)
	case kind == "enabled" && (b.Thinking.Budget < 1024 || b.Thinking.Budget >= b.MaxTokens):
		return false, errors.New("budget_tokens must be at least 1024, and below max_tokens")
	case !slices.Contains([]string{"", "adaptive", "enabled", "disabled", "between_tools"}, kind),
		kind == "adaptive" && release > 0 && release < 406,
		kind == "disabled" && always,
		kind == "between_tools" && (!always || !strings.Contains(b.Model, "sonnet")):
		return false, fmt.Errorf("%s has no thinking of type %q", b.Model, kind)
	}
	return always || kind == "adaptive" || kind == "enabled", nil
}

// prompt lists the blocks in the cache's order: tools, system, messages.
func (b *messagesBody) prompt() (prompt, error) {
	// The minimum depends on the model. This is the highest, so what is cached here is cached on all.
	p := prompt{minimum: 4096, reach: 20}
	var problems []error
	marks := 0
	read := func(control any) mark {
		if control == nil {
			return mark{}
		}
		marks++
		o, _ := control.(object)
		m, ok := map[string]mark{"": {1.25, 5 * time.Minute}, "5m": {1.25, 5 * time.Minute},
			"1h": {2, time.Hour}}[field(o, "ttl")]
		if !ok || field(o, "type") != "ephemeral" {
			problems = append(problems, errors.New("cache_control takes type ephemeral, and a ttl of 5m or 1h"))
		}
		return m
	}
	add := func(blocks []object) {
		for _, block := range blocks {
			m := read(block["cache_control"])
			delete(block, "cache_control")
			p.add(block, m)
		}
	}
	p.depend(b.Model)
	add(b.Tools)
	add(objects(b.System, "text"))
	p.depend(b.Thinking, b.OutputConfig, b.ToolChoice)
	for _, message := range b.Messages {
		p.depend(message.Role)
		add(objects(message.Content, "text"))
	}
	if m := read(b.CacheControl); m != (mark{}) && len(p.prefixes) > 0 {
		p.prefixes[len(p.prefixes)-1].mark = m
	}
	if marks > 4 {
		problems = append(problems, fmt.Errorf("there are %d cache_control marks, and the most is 4", marks))
	}
	return p, errors.Join(problems...)
}

// conversation checks the messages in order, and returns their digest.
func (b *messagesBody) conversation(p *provider) (history digest, err error) {
	var open []string
	for i, message := range b.Messages {
		blocks := objects(message.Content, "text")
		if open, err = pairTools(open, message.Role, blocks); err == nil && message.Role == "assistant" {
			err = p.checkThinking(blocks, history)
		}
		if err != nil {
			return history, fmt.Errorf("messages.%d: %w", i, err)
		}
		history = history.then(message.Role, blocks)
	}
	if len(open) > 0 {
		return history, fmt.Errorf("tool_use %s has no tool_result", open[0])
	}
	return history, nil
}

// pairTools checks that a message starts with the results of the open calls, and returns its own calls.
func pairTools(open []string, role string, blocks []object) (calls []string, err error) {
	types := map[string][]string{"user": {"text", "image", "document", "tool_result"},
		"assistant": {"text", "thinking", "redacted_thinking", "tool_use"}}[role]
	if types == nil || len(blocks) == 0 {
		return nil, errors.New("a message needs content, and the role user or assistant")
	}
	for _, block := range blocks {
		kind, answered := field(block, "type"), slices.Index(open, field(block, "tool_use_id"))
		_, hasInput := block["input"].(object)
		switch {
		case !slices.Contains(types, kind):
			return nil, fmt.Errorf("the role %s has no block of type %q", role, kind)
		case kind == "tool_result" && answered < 0:
			return nil, fmt.Errorf("tool_result %q answers no open tool_use", field(block, "tool_use_id"))
		case kind == "tool_result":
			open = slices.Delete(open, answered, answered+1)
		case len(open) > 0:
			return nil, fmt.Errorf("tool_use %s has no tool_result at the start of this message", open[0])
		case kind == "text" && strings.TrimSpace(field(block, "text")) == "":
			return nil, errors.New("a text block is empty")
		case kind == "tool_use" && (!hasInput || field(block, "id") == "" || field(block, "name") == ""):
			return nil, errors.New("tool_use needs an id, a name, and an object as input")
		case kind == "tool_use":
			calls = append(calls, field(block, "id"))
		}
	}
	if len(open) > 0 {
		return nil, fmt.Errorf("tool_use %s has no tool_result in this message", open[0])
	}
	return calls, nil
}

// checkThinking holds an assistant's message to the reply that it came from.
func (p *provider) checkThinking(blocks []object, history digest) error {
	var source *turn
	thoughts := 0
	for _, block := range blocks {
		if t := p.turnOf(field(block, "signature") + field(block, "data") + field(block, "id")); t != nil {
			source = t
		}
		if strings.HasSuffix(field(block, "type"), "thinking") {
			thoughts++
		}
	}
	switch {
	case source == nil && thoughts > 0:
		return errors.New("a thinking block has a signature that this server did not make")
	case source == nil || thoughts+len(source.kept) == 0:
		return nil
	case thoughts != len(source.kept) || encode(blocks[:thoughts]) != encode(source.kept):
		return errors.New("thinking and redacted_thinking blocks must come back unchanged and in order")
	case history != source.history:
		return errors.New("a message before this thinking block was edited")
	}
	return nil
}

func hasBearer(request Request) bool {
	token, ok := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer ")
	return ok && token != ""
}
