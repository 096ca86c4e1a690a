package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

type fixFlags struct {
	target targetFlags
	config configFlags
	job    loop.Job

	pr            string
	format        textOrJSON
	restart, undo bool
}

func (a *app) fixCommand() *cobra.Command {
	var f fixFlags
	cmd := &cobra.Command{
		Use:   "fix [PATH...]",
		Short: "Review, fix and verify a change until it is clean or you must decide",
		Long: `Review the change, have an agent fix the findings, run your tests, and review again, until nothing is
left to fix. It edits the work tree and never commits. If it is stopped, the same command goes on from there.

Exit codes: 0 clean; 2 wrong usage, config or git state; 3 blocked; 5 a decision is needed; 130 interrupted.`,
		Example: `  empanel fix --verify 'go test ./...'
  empanel fix --base main --plan docs/plan.md src/
  empanel fix --only ID
  empanel fix --decide 'ID=reject:it is meant that way'
  empanel fix --undo`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if !f.undo {
				return a.fix(cmd.Context(), &f, paths)
			}
			alone := len(paths) == 0
			cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
				alone = alone && (!flag.Changed || flag.Name == "undo")
			})
			if !alone {
				return errors.New("--undo takes back the whole last round; give it no path and no other flag")
			}
			done, err := loop.Undo(cmd.Context(), a.stateDir, ".")
			if err != nil {
				complain(err)
				return exitIncomplete
			}
			fmt.Println(report.Printable(done))
			return nil
		},
	}
	f.target.register(cmd)
	f.config.register(cmd)
	flags := cmd.Flags()
	flags.Lookup("patch").Usage = "fix the files of the patch in `FILE`, which the work tree must hold; - is stdin"
	flags.StringVar(&f.pr, "pr", "",
		"fix the pull or merge request with this number or `URL`, which must be checked out")
	flags.StringVar(&f.job.Plan, "plan", "", "show the reviewers the plan in `FILE`")
	flags.StringArrayVar(&f.job.Verify, "verify", nil,
		"test with the shell command `CMD` before and after the fixes, in place of loop.verify (repeatable)")
	flags.StringArrayVar(&f.job.Only, "only", nil,
		"fix only the finding with this `ID` (repeatable); as the last word, with no id, it offers a list")
	flags.StringArrayVar(&f.job.Decisions, "decide", nil,
		"answer its question with `ID=CHOICE[:REASON]`; the choice is fix, defer or reject (repeatable)")
	f.format.register(cmd, "the result")
	flags.BoolVar(&f.restart, "restart", false, "set aside the progress of earlier runs, and start anew")
	flags.BoolVar(&f.undo, "undo", false, "take back the last round's edits")
	return cmd
}

func (a *app) fix(ctx context.Context, f *fixFlags, paths []string) (err error) {
	host, job := a.loopHost(f.config, f.restart), f.job
	if job.Target, err = f.target.read(ctx, paths); err != nil {
		return err
	}
	if slices.Equal(job.Only, []string{""}) {
		root, err := snapshot.TopLevel(ctx, ".")
		if err != nil {
			return err
		}
		if job.Only, err = a.offerFindings(ctx, root); err != nil {
			return err
		}
	}
	if f.pr != "" {
		snap, pull, err := a.takeChange(ctx, &reviewFlags{target: f.target, pr: prFlags{pr: f.pr}}, nil)
		if err != nil {
			return err
		}
		defer pull.close(ctx, nil)
		defer snap.Close()
		if snap.Dir == "" || askGit(ctx, "merge-base", snap.HeadCommit, "HEAD") != snap.HeadCommit {
			return fmt.Errorf("fixes are made in the work tree, which does not hold %s (%.7s); check it out first",
				pull.ref, snap.HeadCommit)
		}
		job.Target.Base, job.Target.Head = snap.BaseCommit, snap.HeadCommit
		host.Config, host.Request.Gate, host.Request.Context = host.Config.ForGate(snap), true, pull.context()
		host.Request.Memory = memoryOf(ctx, f.target, snap, pull)
	} else if branch := askGit(ctx, "branch", "--show-current"); branch != "" {
		host.Request.Memory = firstName(ctx, branch)
	}
	job.Say = say
	if interactive() {
		job.Ask = func(question string) string { return ask(ctx, report.Printable(question)) }
	}
	result, err := loop.Fix(ctx, host, job)
	if err != nil {
		return err
	} else if f.format.json {
		return answerLoop(result)
	}
	notes, next := report.Printable(result.Notes), report.Printable(result.NextStep)
	together := pipeline.Execution{Prompted: result.Usage.Calls > 0, Usage: result.Usage.Usage}
	spent := fmt.Sprintf("Calls for reviews and fixes: %d (%s).", result.Usage.Calls, report.SpentBy(together))
	if _, err := fmt.Printf("%s\n\n%s\n\n%s: %s\n", notes, spent, result.Status, next); err != nil {
		complain(err)
		return exitIncomplete
	}
	return loopExit(result.Status)
}
