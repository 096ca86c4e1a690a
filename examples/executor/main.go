// Command executor sends each prompt to a chat completions endpoint, in one request and with no tools.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/empanel-dev/empanel/sdk"
)

type options struct {
	URL string `json:"url" jsonschema:"The whole address of the endpoint."`
}

var executor = &sdk.Executor{
	Name: "chat", Doc: "Sends each prompt to a chat completions endpoint.",
	Options: sdk.Schema[options](), ReportsModel: true, Prompt: prompt,
}

func main() { sdk.Serve(executor) }

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type reply struct {
	Model   string
	Choices []struct {
		Message      message
		FinishReason string `json:"finish_reason"`
	}
	Usage struct {
		Input  int `json:"prompt_tokens"`
		Output int `json:"completion_tokens"`
	}
}

func prompt(ctx context.Context, setup sdk.Setup, p sdk.Prompt) sdk.Outcome {
	provider, id := sdk.SplitModel(setup.Model)
	messages := []message{{"system", setup.System}, {"user", p.Text}}
	r, err := post(ctx, setup.Options, map[string]any{"model": id, "messages": messages})
	if ctx.Err() != nil {
		return sdk.Failure{Reason: sdk.StopAborted, Message: "the call was cancelled"}
	}
	if err != nil {
		return sdk.Failure{Message: err.Error(), Permanent: sdk.IsPermanent(err.Error())}
	}
	// The model is the one that the server named. The host compares it with the one asked for.
	known := sdk.Diagnostics{Model: &sdk.Model{Provider: provider, ID: r.Model},
		Usage: sdk.Usage{Input: r.Usage.Input, Output: r.Usage.Output}}
	choice := r.Choices[0]
	if choice.FinishReason == "stop" {
		return sdk.Success{Diagnostics: known, Text: choice.Message.Content}
	}
	failure := sdk.Failure{Diagnostics: known, Message: fmt.Sprintf("the answer ended with %q", choice.FinishReason),
		PartialText: choice.Message.Content}
	if choice.FinishReason == "length" {
		failure.Reason = sdk.StopLength
	}
	return failure
}

func post(ctx context.Context, raw sdk.Options, payload any) (r reply, _ error) {
	var o options
	body, err := json.Marshal(payload)
	if err := errors.Join(err, raw.Decode(&o)); err != nil {
		return r, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, o.URL, bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
		return r, fmt.Errorf("%s: %s", response.Status, text)
	}
	if err = json.NewDecoder(response.Body).Decode(&r); err == nil && len(r.Choices) == 0 {
		err = errors.New("the response has no choices")
	}
	return r, err
}
