package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/report"
)

type fixFlags struct {
	target targetFlags
	config configFlags
	job    loop.Job

	format        string
	restart, undo bool
}

func (a *app) fixCommand() *cobra.Command {
	var f fixFlags
	cmd := &cobra.Command{
		Use:   "fix [PATH...]",
		Short: "Review, fix and verify a change until it is clean or you must decide",
		Long: `Drive the review loop to its end. It edits the work tree and never commits. After a kill, the
same command goes on where it stopped.

Exit codes: 0 clean; 2 a wrong flag; 3 blocked; 5 a decision is needed; 130 interrupted.`,
		Example: `  empanel fix --verify 'go test ./...'
  empanel fix --base main --plan docs/plan.md src/
  empanel fix --decide 'ID=reject:it is meant that way'
  empanel fix --undo`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if !f.undo {
				return a.fix(cmd.Context(), &f, paths)
			}
			alone := len(paths) == 0
			cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { alone = alone && (!flag.Changed || flag.Name == "undo") })
			if !alone {
				return errors.New("--undo takes back the whole last round; give it no path and no other flag")
			}
			done, err := loop.Undo(cmd.Context(), a.stateDir, ".")
			if err != nil {
				complain(err)
				return exitIncomplete
			}
			fmt.Println(printable(done))
			return nil
		},
	}
	f.target.register(cmd)
	f.config.register(cmd)
	flags := cmd.Flags()
	flags.Lookup("patch").Usage = "refused: apply the patch in `FILE` first, since fixes are made in the work tree"
	flags.StringVar(&f.job.Plan, "plan", "", "show the reviewers the plan in `FILE`")
	flags.StringArrayVar(&f.job.Verify, "verify", nil, "run the shell command `CMD` after each round, in place of loop.verify (repeatable)")
	flags.StringArrayVar(&f.job.Decisions, "decide", nil, "answer with `ID=CHOICE[:REASON]`; the choice is fix, defer or reject (repeatable)")
	flags.StringVar(&f.format, "format", "text", "write the result as `FORMAT`: text or json")
	flags.BoolVar(&f.restart, "restart", false, "archive the loop's state and start anew")
	flags.BoolVar(&f.undo, "undo", false, "take back the last round's edits")
	return cmd
}

func (a *app) fix(ctx context.Context, f *fixFlags, paths []string) error {
	format := strings.ToLower(f.format)
	if format != "text" && format != "json" {
		return fmt.Errorf("--format %q is not text or json", f.format)
	}
	if f.target.patchFile != "" {
		return errors.New("fixes are made in the work tree, which does not hold the patch; `git apply` it, and leave out --patch")
	}
	host, job := a.loopHost(f.config, f.restart), f.job
	host.Request.Events = a.progress()
	job.Target = f.target.Target
	job.Target.Dir, job.Target.Paths = ".", paths
	job.Say = func(line string) { fmt.Fprintln(os.Stderr, report.Line(line)) }
	if interactive() {
		job.Ask = func(question string) string { return ask(ctx, printable(question)) }
	}
	result := loop.Fix(ctx, host, job)
	if format == "json" {
		return answerLoop(result)
	}
	if _, err := fmt.Printf("%s\n\n%s: %s\n", printable(result.Notes), result.Status, printable(result.NextStep)); err != nil {
		complain(err)
		return exitIncomplete
	}
	return loopExit(result.Status)
}

// printable keeps the lines of a text that may quote a model or a command, and nothing that a terminal obeys.
func printable(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = report.Line(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}
