package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/progress"
	"github.com/empanel-dev/empanel/cmd/internal/question"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

var idLike = regexp.MustCompile(`^(?i:[0-9a-f]{2,}|\d|)$`)

func (a *app) askCommand() *cobra.Command {
	var f reviewFlags
	cmd := &cobra.Command{
		Use:   "ask [ID] QUESTION",
		Short: "Ask a model about a finding",
		Long: `Put one question to a model, which is shown the finding and the change, and can read the repository.
ID is a finding's id, or the start of one. Without it, choose from the last review's findings.

Exit codes: 0 answered; 2 wrong usage, config or git state; 3 the call failed; 130 interrupted.`,
		Example: `  empanel ask 3fa85f "Which caller can pass an empty list?"
  empanel ask 3fa85f "Does my edit fix it?" --model deepseek/deepseek-v4-pro`,
		RunE: func(cmd *cobra.Command, words []string) error {
			ctx := cmd.Context()
			var ids []string
			if len(words) > 0 && idLike.MatchString(words[0]) {
				ids, words = words[:1], words[1:]
			}
			root, _ := snapshot.TopLevel(ctx, ".") // A pull request can be reviewed outside any repository.
			finding, err := a.chooseFinding(ctx, root, ids)
			if err != nil {
				return err
			}
			asked := strings.Join(words, " ")
			if asked == "" && interactive() {
				asked = ask(ctx, "Your question: ")
			}
			text, called, err := a.askAbout(ctx, &f, root, finding, asked, progress.Plain(os.Stderr))
			if err != nil && called {
				complain(err)
				return exitIncomplete
			}
			fmt.Print(text)
			return err
		},
	}
	f.config.register(cmd)
	cmd.Flags().BoolVar(&f.fresh, "fresh", false, "ask again, even if this question's answer is saved")
	return cmd
}

// askAbout returns the answer as safe text, with what it is about and what it cost. Called says
// whether a call was made, even if it failed.
func (a *app) askAbout(ctx context.Context, f *reviewFlags, root string, finding pipeline.Finding, asked string,
	events func(pipeline.Event)) (text string, called bool, err error) {
	if asked = strings.TrimSpace(asked); asked == "" {
		return "", false, fmt.Errorf(`the question is missing; write it as in empanel ask %s "Why?"`, finding.ID)
	}
	run, err := a.runOf(root, finding)
	if err != nil {
		return "", false, err
	}
	var whole []string
	if fileOf(run, finding.Path).Change == "unchanged" {
		whole = []string{filepath.Join(run.Change.Dir, finding.Path)}
	}
	snap, done, err := a.retake(ctx, run, !ofWorkTree(ctx, run.Change), whole...)
	if err != nil {
		return "", false, err
	}
	defer done()
	snap.Dir = run.Change.Dir // The config is the checkout's, even if the commits are in a mirror.
	request, err := a.request(ctx, f, snap)
	if err != nil {
		return "", false, err
	}
	request.Events = events
	about, stale := "About "+finding.ID+" in "+run.Change.Description, snap.ID != run.Change.Snapshot
	if stale {
		about = "About " + finding.ID + " in the work tree, which differs from what was reviewed"
	}
	answer, err := question.Ask(ctx, request, asked, &finding, stale)
	if called = len(answer.Executions) > 0; err != nil && called {
		return "", called, fmt.Errorf("%w\nThere is no answer. %s", err, costOf(answer))
	} else if err != nil {
		return "", called, err
	}
	var out strings.Builder
	if answer.Scripted {
		out.WriteString("SCRIPTED: this answer came from a script, not from a model.\n")
	}
	out.WriteString(report.Line(about) + ":\n\n")
	for line := range strings.Lines(report.Printable(pipeline.Mask(answer.Text)) + "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "::") {
			line = `\` + line // In a CI log it would be a workflow command.
		}
		out.WriteString(strings.TrimRight("  "+line, " \n") + "\n")
	}
	return out.String() + "\n" + report.Line(costOf(answer)) + "\n", called, nil
}

func costOf(answer pipeline.Answer) string {
	var usage sdk.Usage
	for _, e := range answer.Executions {
		if !e.Cached {
			usage = usage.Add(e.Usage)
		}
	}
	last := answer.Executions[len(answer.Executions)-1]
	model := cmp.Or(last.RequestedModel, "the default model of "+last.Executor)
	if last.ResolvedModel != nil {
		model = cmp.Or(last.ResolvedModel.String(), model)
	}
	switch {
	case last.Cached && usage.Tokens() == 0:
		return "Answered earlier by " + model + ", so nothing was spent"
	case usage.Tokens() > 0 && usage.CostUSD == 0:
		return "Spent " + report.SpentBy(answer.Executions...) + ", price unknown, on " + model
	}
	return "Spent " + report.SpentBy(answer.Executions...) + " on " + model
}
