// Package prompt is the reviewer that puts its configured brief to a model.
package prompt

import (
	"context"
	"errors"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// New returns the reviewer.
func New() *sdk.Reviewer {
	return &sdk.Reviewer{
		Name: "prompt", Version: "1",
		Doc:  "Asks a model to review the change, with the reviewer's prompt as its brief.",
		Step: step,
	}
}

func step(_ context.Context, in sdk.Input) (sdk.Next, error) {
	if len(in.Answers) > 0 {
		return sdk.Done{Findings: in.Answers[0].Findings, Covered: in.Answers[0].Covered}, nil
	}
	if strings.TrimSpace(in.Prompt) == "" {
		return nil, errors.New("this reviewer has no prompt: set its prompt or prompt_file")
	}
	return sdk.Ask{Calls: []sdk.Call{{Brief: in.Prompt}}}, nil
}
