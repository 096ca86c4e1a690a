package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// protocol describes a wire protocol. Its code is a [wire].
type protocol struct {
	name, path string
	// maker is the provider whose models another host most likely serves with it.
	maker string
	// limitField is its name for the limit on a reply's tokens. Chat servers differ, so they have none.
	limitField string
	// owns are the fields that only empanel may set, and takes those of extra_body that it is known to accept.
	owns, takes []string
}

var (
	chat     = &protocol{name: "chat", path: "/chat/completions"}
	messages = &protocol{
		name: "messages", path: "/messages", maker: "anthropic", limitField: "max_tokens", owns: []string{"system"},
		takes: []string{"temperature", "top_p", "top_k", "thinking", "output_config", "stop_sequences", "cache_control",
			"inference_geo"},
	}
	responses = &protocol{
		name: "responses", path: "/responses", maker: "openai", limitField: "max_output_tokens",
		owns: []string{"input", "instructions"},
		takes: []string{"temperature", "top_p", "reasoning", "reasoning_effort", "text", "include", "store", "metadata",
			"user", "safety_identifier", "service_tier", "parallel_tool_calls", "prompt_cache_key",
			"prompt_cache_options", "prompt_cache_retention"},
	}
)

// wire is all that differs between protocols in the tool loop.
type wire interface {
	// request returns the whole conversation so far.
	request(c *call) object
	// reader returns a reader that fills r.
	reader(r *reply) reader
}

func (p *protocol) wire() wire {
	return map[*protocol]wire{chat: chatWire{}, messages: messagesWire{}, responses: responsesWire{}}[p]
}

// reader takes in the events of one reply.
type reader interface {
	// event takes the data of one event, and says whether the stream is over.
	event(data []byte) (over bool, err error)
	// end completes the reply. It returns errUnfinished if the stream never said how the reply ended.
	end() error
}

// reply is one message of the model.
type reply struct {
	// text is the answer or, until the stream has ended, all text so far.
	text  strings.Builder
	calls []*toolCall
	// items are the message as the next request must hold it.
	items []any
	// begun says that the model has taken in the prompt, and paused that it wants its turn sent back.
	begun, paused bool
	models        []string
	usage         sdk.Usage
}

type toolCall struct{ id, name, arguments, result string }

func (r *reply) servedBy(model string) {
	if model != "" && !slices.Contains(r.models, model) {
		r.models = append(r.models, model)
	}
}

func (r *reply) input() int { return r.usage.Input + r.usage.CacheRead + r.usage.CacheWrite }

// Each token comes wrapped in a few hundred bytes, so a long reply is a far longer stream.
const maxStream = 256 << 20

var (
	errUnfinished = errors.New("the stream ended without a finish reason")
	errCut        = sdk.Failure{Reason: sdk.StopLength,
		Message: "the answer was cut by the token limit; raise max_tokens in options.extra_body, or lower thinking"}
	errFull = sdk.Failure{Reason: sdk.StopLength,
		Message: "the answer was cut because the context is full; correct context_window, or lower max_shard_tokens"}
	errFiltered = agent.Permanent("the provider's content filter stopped the answer")
)

// read takes in a stream of server-sent events, and calls alive after each line. Only a reply that
// the model finished gives no error.
func (p *protocol) read(body io.Reader, r *reply, alive func()) error {
	limited := &io.LimitedReader{R: body, N: maxStream}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, agent.MaxLine)
	reader, events := p.wire().reader(r), 0
	for over := false; !over && lines.Scan(); alive() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !ok || len(data) == 0 {
			continue
		}
		if events++; string(data) == "[DONE]" {
			break
		}
		var err error
		if over, err = reader.event(data); err != nil {
			return err
		}
	}
	if limited.N == 0 || errors.Is(lines.Err(), bufio.ErrTooLong) {
		return agent.Permanent("the reply is over the limit of 256 MiB, or 64 MiB for one line")
	}
	switch err := reader.end(); {
	case !errors.Is(err, errUnfinished):
		return err
	case lines.Err() != nil:
		return outage("the stream was cut", fmt.Errorf("the stream was cut before its finish reason: %w", lines.Err()))
	case events == 0:
		return &fault{why: "no stream came", error: fmt.Errorf(
			"the server's answer is not a %s stream; check options.base_url and options.protocol", p.name)}
	}
	return outage("the stream was cut", errUnfinished)
}

func decode(data []byte, event any) error {
	if err := json.Unmarshal(data, event); err != nil {
		return broken(err)
	}
	return nil
}

func broken(cause error) error {
	return outage("the stream broke",
		fmt.Errorf("the stream broke off, or holds an event that cannot be read: %w", cause))
}

// refused is the failure of a model that declines the task.
func refused(words string) error {
	return agent.Permanent(strings.TrimSuffix(fmt.Sprintf("the model refused to answer: %.500s", words), ": "))
}

// sendable returns a tool call's arguments, unless they are no JSON object: servers refuse such a history.
func sendable(arguments string) string {
	if !strings.HasPrefix(strings.TrimSpace(arguments), "{") || !json.Valid([]byte(arguments)) {
		return "{}"
	}
	return arguments
}

// jsonText is JSON that a server sends inside a string, as it should, or else bare.
type jsonText string

func (t *jsonText) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = jsonText(data)
	return nil
}
