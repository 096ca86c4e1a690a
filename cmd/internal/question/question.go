// Package question puts a person's question about a change or a finding to a model, for the CLI and the server.
package question

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

// Ask makes the call. With no finding, the question is about the whole change. Stale says that the finding is from
// a review of another snapshot.
func Ask(ctx context.Context, request pipeline.Request, text string, about *pipeline.Finding,
	stale bool) (pipeline.Answer, error) {
	q, prompt := pipeline.Question{Label: "ask"}, "prompts/ask-change.md"
	if about != nil {
		shown := pipeline.Context{Title: "The finding", Text: describe(*about)}
		if stale {
			shown.Title += ", from a review of other code than the diff and your tools now show"
		}
		request.Context, q.About, prompt = append(slices.Clip(request.Context), shown), &about.Finding, "prompts/ask.md"
	}
	brief, _ := configs.FS.ReadFile(prompt) // It is embedded.
	q.Brief = strings.TrimSpace(string(brief)) + "\n\n" + text
	return pipeline.Ask(ctx, request, q)
}

// Reply is the text that answers an order in a pull request, also if its call has failed.
func Reply(ctx context.Context, request pipeline.Request, o forge.Order) (string, pipeline.Answer, error) {
	answer, err := Ask(ctx, request, o.Text, o.About, false)
	switch {
	case err != nil && len(answer.Executions) > 0:
		stop := answer.Executions[len(answer.Executions)-1].StopReason
		return fmt.Sprintf("There is no answer, as the call to the model failed (%s). Ask again.", stop), answer, err
	case err != nil:
		return "There is no answer. If the change is too large for one call, ask under a finding.", answer, err
	case answer.Scripted:
		return "SCRIPTED: this answer came from a script, not from a model.\n\n" + answer.Text, answer, nil
	}
	return answer.Text + "\n\n(A model wrote this. It changes no finding and no status.)", answer, nil
}

// describe is all that is known of a finding.
func describe(f pipeline.Finding) string {
	var code strings.Builder
	for _, line := range f.Excerpt {
		fmt.Fprintf(&code, "\n%d  %s", line.Number, line.Text)
	}
	var proof pipeline.Proof
	if f.Proof != nil {
		proof = *f.Proof
	}
	text := fmt.Sprintf("%s, %s:%d: %s\n%s\n", f.Severity, f.Path, f.Line, f.Title, f.Body)
	for _, part := range [][2]string{
		{"The side of the diff", f.Side}, {"The code, as it was reviewed", cmp.Or(code.String(), f.Evidence)},
		{"Suggested in its place", f.Suggestion}, {"The validator's view", f.Validation},
		{"Why it was dropped", f.Reason}, {"The last recheck", f.Recheck}, {"Left to the author", f.NeedsDecision},
		{"Its proof", strings.TrimSpace(proof.State + " " + proof.Reason)}, {"The proof's command", proof.Command},
		{"What that printed", proof.Output},
	} {
		if part[1] != "" {
			text += "\n" + part[0] + ": " + part[1] + "\n"
		}
	}
	return text
}
