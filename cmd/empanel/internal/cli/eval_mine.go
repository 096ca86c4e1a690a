package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/mine"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

type mineFlags struct {
	mine.Options
	config        configFlags
	since, output string
	jobs          int
	dryRun, fresh bool
}

func (a *app) mineCommand() *cobra.Command {
	var f mineFlags
	cmd := &cobra.Command{
		Use:   "mine",
		Short: "Make cases from the bugs in this repository's history",
		Long: `Find the commits that a later fix names as its cause ("Fixes: COMMIT", "regression in #123",
"introduced by", a revert), trace each fix back to a line, and have a model word the defect.
Add ordinary commits that nothing names, and write them all as JSON Lines for empanel eval.
Each cause is one call: try --dry-run first. To score a case file named mine, write ./mine.

Exit codes: 0 done; 2 wrong usage or config; 3 a call failed, and the other cases were written;
130 interrupted.`,
		Example: `  empanel eval mine --dry-run
  empanel eval mine --since "1 year" --output ../cases.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.mine(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.output, "output", "o", "", "write the cases to `FILE` in place of stdout")
	flags.StringVar(&f.Head, "head", "HEAD", "read the history of `REF`")
	flags.StringVar(&f.since, "since", "", "take only commits made since `WHEN`, such as 2025-01-31 or \"6 months\"")
	flags.IntVar(&f.Limit, "limit", 30, "take the newest `N` causes; 0 takes all")
	flags.IntVar(&f.MaxLines, "max-lines", 1500, "leave out commits that change over `N` lines; 0 leaves none out")
	flags.IntVar(&f.Ordinary, "ordinary", 10, "add `N` commits that nothing names")
	flags.IntVar(&f.Seed, "seed", 1, "draw the ordinary commits with the seed `N`")
	f.config.register(cmd)
	flags.IntVar(&f.jobs, "jobs", 4, "make `N` calls at once")
	flags.BoolVar(&f.dryRun, "dry-run", false, "list the links and estimate the calls, and call no model")
	flags.BoolVar(&f.fresh, "fresh", false, "ignore saved calls")
	return cmd
}

func (f *mineFlags) check(ctx context.Context) (err error) {
	existing, _ := os.Stat(f.output)
	switch {
	case min(f.Limit, f.MaxLines, f.Ordinary) < 0:
		return errors.New("--limit, --max-lines and --ordinary must be 0 or more")
	case f.jobs < 1:
		return errors.New("--jobs must be 1 or more")
	case existing != nil && existing.Mode().IsRegular() && filepath.Ext(f.output) != ".jsonl" && tracked(ctx, f.output):
		return fmt.Errorf("%s is tracked by git, and would be written over; name another file", f.output)
	}
	f.Since, err = parseSince(f.since, time.Now())
	return err
}

// parseSince is strict, where git reads any mistake as some date.
func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if date, err := time.Parse(layout, text); err == nil {
			return date, nil
		}
	}
	unit := strings.TrimLeft(text, "0123456789")
	if n, err := strconv.ParseUint(strings.TrimSuffix(text, unit), 10, 16); err == nil {
		switch n := int(n); strings.TrimSuffix(strings.Trim(strings.TrimSuffix(unit, "ago"), " ."), "s") {
		case "day", "d":
			return now.AddDate(0, 0, -n), nil
		case "week", "w":
			return now.AddDate(0, 0, -7*n), nil
		case "month":
			return now.AddDate(0, -n, 0), nil
		case "year", "y":
			return now.AddDate(-n, 0, 0), nil
		}
	}
	return time.Time{}, fmt.Errorf(`--since %q is no date; write it as 2025-01-31, "90 days" or "1 year"`, text)
}

func (a *app) mine(ctx context.Context, f *mineFlags) error {
	if err := f.check(ctx); err != nil {
		return err
	}
	output, err := mine.OpenOutput(f.output)
	if err != nil {
		return fmt.Errorf("--output: %w; name a file in a folder that can be written", err)
	}
	root, err := snapshot.TopLevel(ctx, ".")
	if err != nil {
		return err
	}
	cfg, err := config.Load(ctx, a.configOptions(f.config, root))
	if err != nil {
		return err
	}
	for _, note := range cfg.Notes {
		say("note: " + note)
	}
	f.Dir, f.Explain = ".", func(commit, why string) { a.log.Info("left out", "commit", commit, "why", why) }
	plan, err := mine.Find(ctx, f.Options)
	if err != nil {
		return err
	}
	request := pipeline.Request{Config: cfg, Builtins: a.builtins, StateDir: a.stateDir, Log: a.log,
		Fresh: f.fresh, DryRun: f.dryRun}
	result, err := plan.Word(ctx, request, f.jobs, say)
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		say("Interrupted, so nothing was written. The finished calls are saved for the next run.")
		return ctx.Err()
	}
	if f.dryRun {
		for _, line := range plan.List() {
			fmt.Println(report.Line(pipeline.Mask(line)))
		}
	} else if len(result.Cases) == 0 {
		say("There is no case, so nothing was written.")
	} else if err := output.Write(result.Cases); err != nil {
		complain(fmt.Errorf("the cases could not be written; "+
			"without --fresh, the same command gives them again from the saved calls: %w", err))
		return exitIncomplete
	}
	for _, line := range plan.Summary(result) {
		say(line)
	}
	if result.Failed > 0 {
		return exitIncomplete
	}
	return nil
}
