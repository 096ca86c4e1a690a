package mockmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// responsesBody is a Responses request, as far as the rules concern it.
type responsesBody struct {
	Model, Instructions string
	Stream              bool
	Store               *bool
	Include             []string
	Tools, Input        []object
	Reasoning           struct{ Effort string }
	CacheKey            string                `json:"prompt_cache_key"`
	CacheOptions        struct{ Mode string } `json:"prompt_cache_options"`
}

func (responses) admit(p *provider, request Request) (format, *turn, error) {
	var body responsesBody
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return nil, nil, err
	}
	if !hasBearer(request) {
		return nil, nil, unauthorized("send a key as a bearer token")
	}
	input, badMark := body.prompt()
	thinks, badLevel := body.thinks()
	if err := errors.Join(body.fields(), badLevel, badMark, body.pairTools(), body.checkItems(p)); err != nil {
		return nil, nil, err
	}
	t := p.newTurn(input, thinks)
	return strictResponses{turn: t, encrypts: slices.Contains(body.Include, "reasoning.encrypted_content")}, t, nil
}

func (b *responsesBody) fields() error {
	switch {
	case b.Model == "" || len(b.Input) == 0:
		return errors.New("model and input are required")
	case !b.Stream || b.Store == nil || *b.Store:
		return errors.New("this mock only streams, and stores no response; send stream: true and store: false")
	case len(b.CacheKey) > 64:
		return errors.New("prompt_cache_key is longer than 64 characters")
	}
	for i, tool := range b.Tools {
		_, hasSchema := tool["parameters"].(object)
		if kind := field(tool, "type"); kind == "" || kind == "function" && (!hasSchema || field(tool, "name") == "") {
			return fmt.Errorf("tools.%d needs type, name and parameters side by side", i)
		}
	}
	return nil
}

func (b *responsesBody) thinks() (bool, error) {
	release, effort := version(`gpt-(\d+)(?:\.(\d+))?`, b.Model), b.Reasoning.Effort
	if !slices.Contains([]string{"", "none", "minimal", "low", "medium", "high", "xhigh", "max"}, effort) ||
		effort == "minimal" && release >= 504 || effort == "max" && release > 0 && release < 506 {
		return false, fmt.Errorf("%s has no reasoning effort %q", b.Model, effort)
	}
	return effort != "none" && (effort != "" || release >= 506), nil
}

// prompt lists the blocks in the cache's order. Every model has the cache of gpt-5.6, which stores only at marks.
func (b *responsesBody) prompt() (p prompt, err error) {
	p = prompt{minimum: 1024, reach: math.MaxInt}
	write := mark{1.25, 30 * time.Minute}
	add := func(block object) {
		var m mark
		if breakpoint := block["prompt_cache_breakpoint"]; breakpoint != nil {
			if o, _ := breakpoint.(object); field(o, "mode") != "explicit" || field(block, "type") != "input_text" {
				err = errors.New("prompt_cache_breakpoint takes the mode explicit, and goes on an input_text part")
			}
			m = write
		}
		if block["cache_control"] != nil {
			err = errors.New("cache_control is not a field of this protocol")
		}
		delete(block, "prompt_cache_breakpoint")
		p.add(block, m)
	}
	p.depend(b.Model, b.CacheKey)
	for _, tool := range b.Tools {
		add(tool)
	}
	add(object{"instructions": b.Instructions})
	for _, item := range b.Input {
		role := field(item, "role")
		if p.depend(role); role == "" || item["prompt_cache_breakpoint"] != nil {
			add(item)
			continue
		}
		for _, part := range objects(item["content"], "input_text") {
			add(part)
		}
	}
	if b.CacheOptions.Mode != "explicit" {
		p.prefixes[len(p.prefixes)-1].mark = write
	}
	// A request has four writes, which go to its last marks.
	for places := p.marks(); len(places) > 4; places = places[1:] {
		p.prefixes[places[0]].mark = mark{}
	}
	return p, err
}

func (b *responsesBody) pairTools() error {
	var open []string
	for i, item := range b.Input {
		switch id := field(item, "call_id"); field(item, "type") {
		case "function_call":
			open = append(open, id)
		case "function_call_output":
			at := slices.Index(open, id)
			if at < 0 || item["output"] == nil {
				return fmt.Errorf("input.%d needs an output, and the call_id of an open function_call", i)
			}
			open = slices.Delete(open, at, at+1)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("function_call %s has no function_call_output", open[0])
	}
	return nil
}

// checkItems holds each earlier reply in the input to the items that it had.
func (b *responsesBody) checkItems(p *provider) error {
	for i := 0; i < len(b.Input); i++ {
		item := b.Input[i]
		source := p.turnOf(field(item, "call_id"))
		if source == nil || field(item, "type") != "function_call" {
			source = p.turnOf(field(item, "id"))
		}
		if field(item, "type") == "reasoning" && (source == nil || field(item, "encrypted_content") == "") {
			return fmt.Errorf("input.%d: reasoning needs its id, and the encrypted_content that include asks for", i)
		}
		if source == nil {
			continue
		}
		for n, want := range source.kept {
			if i+n >= len(b.Input) || essence(b.Input[i+n]) != essence(want) {
				return fmt.Errorf("input.%d: the %s item %s must come back whole and in order",
					i+n, want["type"], want["id"])
			}
		}
		i += len(source.kept) - 1
	}
	return nil
}

// essence is what may not change in an item. A client may encode arguments anew, or drop a status.
func essence(item object) string {
	var arguments any
	_ = json.Unmarshal([]byte(field(item, "arguments")), &arguments)
	text := ""
	for _, part := range objects(item["content"], "output_text") {
		text += field(part, "type") + field(part, "text")
	}
	return encode([]any{item["type"], item["encrypted_content"], item["summary"], item["role"], item["phase"], text,
		item["call_id"], item["name"], arguments})
}
