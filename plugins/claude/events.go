package claude

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// event is a line of Claude Code's output.
type event struct {
	Type, Subtype string
	Message       message
	// Event is one of the provider's own, passed on.
	Event struct {
		Type    string
		Message message
		Block   struct{ Type string } `json:"content_block"`
		Delta   struct {
			Text       string
			StopReason string `json:"stop_reason"`
		}
		Usage usage
	}
	Cwd           string
	FallbackModel string `json:"fallback_model"`
	RetryStatus   int    `json:"error_status"`

	// The result, which comes last.
	IsError    bool `json:"is_error"`
	Result     string
	Errors     []string
	StopReason string `json:"stop_reason"`
	APIError   string `json:"api_error"`
	APIStatus  int    `json:"api_error_status"`
	Usage      usage
	ModelUsage map[string]struct {
		ContextWindow, MaxOutputTokens int
		CostUSD                        float64
		CostBasis                      string
	}
}

type message struct {
	Model   string
	Usage   usage
	Content []struct {
		Type, Name string
		Input      struct {
			Path    string `json:"file_path"`
			Pattern string
		}
	}
}

type usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
}

func (u usage) tokens() sdk.Usage {
	return sdk.Usage{Input: u.Input, Output: u.Output, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite}
}

// failure explains a result that is an error.
func (e *event) failure() sdk.Failure {
	text := cmp.Or(e.Result, strings.Join(e.Errors, "; "), title+" failed and gave no reason")
	switch {
	case e.APIError == "max_output_tokens":
		return agent.TooLong
	case e.APIStatus == http.StatusUnauthorized || strings.Contains(text, "/login"):
		return agent.Permanent(text + "; " + login)
	}
	return agent.Refused(text, e.APIStatus >= http.StatusBadRequest && e.APIStatus <= http.StatusNotFound)
}

// transcript sums up the events of one call. Its Model is set before the first.
type transcript struct {
	agent.Transcript
	cwd string

	deltas strings.Builder
	// continued is the start of an answer that went on past the token limit. The result has only its end.
	continued string
	// counted holds the tokens of the message being written that are in Usage already.
	counted     usage
	keyRefusals int
	result      *event
}

// add takes in an event, and returns the progress that it shows, if any.
func (t *transcript) add(e event) sdk.Progress {
	switch e.Type {
	case "system":
		return t.addNotice(e)
	case "stream_event":
		return t.addStreamed(e)
	case "assistant":
		t.served(e.Message.Model)
		for _, part := range e.Message.Content {
			if part.Type == "tool_use" {
				path := strings.TrimPrefix(part.Input.Path, t.cwd+string(filepath.Separator))
				action := strings.ToLower(part.Name) + " " + cmp.Or(part.Input.Pattern, path)
				return sdk.Progress{Action: strings.TrimSpace(action)}
			}
		}
	case "result":
		t.result, t.Usage = &e, cmp.Or(e.Usage.tokens(), t.Usage)
		for id, used := range e.ModelUsage {
			if used.CostBasis == "unknown" { // It makes up figures for a model that it does not know.
				continue
			}
			t.Usage.CostUSD += used.CostUSD
			if id == t.Model.ID {
				t.Model.ContextWindow, t.Model.MaxTokens = used.ContextWindow, used.MaxOutputTokens
			}
		}
	}
	return sdk.Progress{}
}

func (t *transcript) addNotice(e event) sdk.Progress {
	switch e.Subtype {
	case "init":
		t.cwd = e.Cwd
	case "model_fallback":
		t.served(e.FallbackModel)
	case "compact_boundary":
		if !t.MayCompact {
			t.Fail(agent.Compacted(title))
		}
	case "api_retry":
		// One refusal may be a login that is then renewed. Left alone, it tries a bad key for minutes.
		if e.RetryStatus != http.StatusUnauthorized {
			t.keyRefusals = 0
		} else if t.keyRefusals++; t.keyRefusals > 1 {
			t.Fail(agent.Permanent("the provider refused the login or key (status 401); " + login))
			break
		}
		if e.RetryStatus == http.StatusTooManyRequests {
			return sdk.Progress{Action: t.Retry() + agent.AfterLimit}
		}
		return sdk.Progress{Action: t.Retry()}
	}
	return sdk.Progress{}
}

func (t *transcript) addStreamed(e event) sdk.Progress {
	switch s := e.Event; s.Type {
	case "message_start":
		t.endText()
		t.served(s.Message.Model)
		t.counted, t.keyRefusals = usage{}, 0
		t.count(s.Message.Usage)
		return sdk.Progress{Usage: t.Usage, Begun: true}
	case "content_block_start":
		return sdk.Progress{Action: map[string]string{"text": "writing", "thinking": "thinking"}[s.Block.Type]}
	case "content_block_delta":
		t.deltas.WriteString(s.Delta.Text)
	case "message_delta":
		switch s.Delta.StopReason {
		case "max_tokens":
			t.continued += t.deltas.String()
		case "tool_use":
			t.continued = ""
		}
		// Only now is the count whole: a gateway may give none of the input at the start, or a guess.
		t.count(s.Usage)
		progress := sdk.Progress{Usage: t.Usage}
		if s.Delta.StopReason != "" {
			progress.Input = t.counted.Input + t.counted.CacheRead + t.counted.CacheWrite
		}
		return progress
	}
	return sdk.Progress{}
}

// count takes in a message's running totals. One that is left out stays as it was.
func (t *transcript) count(u usage) {
	was := t.counted
	t.counted = usage{cmp.Or(u.Input, was.Input), cmp.Or(u.Output, was.Output),
		cmp.Or(u.CacheRead, was.CacheRead), cmp.Or(u.CacheWrite, was.CacheWrite)}
	t.Usage = t.Usage.Add(t.counted.tokens()).Add(
		sdk.Usage{Input: -was.Input, Output: -was.Output, CacheRead: -was.CacheRead, CacheWrite: -was.CacheWrite})
}

func (t *transcript) endText() {
	t.Wrote(t.deltas.String())
	t.deltas.Reset()
}

// served notes the name that the server gave. That lacks the [1m] of a long context, and a cloud
// provider's prefix and version. A <synthetic> message is Claude Code's own.
func (t *transcript) served(name string) {
	id := strings.TrimSuffix(t.Model.ID, "[1m]")
	if _, bare, ok := strings.Cut(id, "anthropic."); ok {
		id, _, _ = strings.Cut(bare, "-v")
	}
	if !slices.Contains(append([]string{"", "<synthetic>", id, t.Model.ID}, t.Model.Served...), name) {
		t.Model.Served = append(t.Model.Served, name)
	}
}
