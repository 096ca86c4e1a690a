package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/eval"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

type evalFlags struct {
	pipelines, files, cases []string
	agent, judge            config.Agent
	clones                  string
	format                  textOrJSON
	tolerance, jobs         int
	dryRun, fresh, baseline bool
}

func (a *app) evalCommand() *cobra.Command {
	var f evalFlags
	cmd := &cobra.Command{
		Use:   "eval [CASES...]",
		Short: "Score pipelines on changes with known defects",
		Long: `Run pipelines over cases with known defects, and print what each found, and its cost and time,
side by side and for each reviewer. CASES are case files, JSON Lines, folders of them, or
AACR-Bench's JSON. With none, the built-in cases run. Each case is a whole review: try
--dry-run first.

Exit codes: 0 every case completed; 2 wrong usage, config or case; 3 a case is incomplete;
130 interrupted.`,
		Example: `  empanel eval --dry-run
  empanel eval --pipeline quick --pipeline default --fresh
  empanel eval escaped.jsonl --baseline
  empanel eval cases/ --config cheap.yaml --config strong.yaml --format json
  empanel eval positive_samples.json --clones ~/clones --judge deepseek/deepseek-v4-pro`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if cmd.Flags().Changed("judge") && f.judge.Model == "" {
				return errors.New("--judge is empty; pass --judge PROVIDER/ID, or leave it out")
			}
			return a.eval(cmd.Context(), &f, names)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.pipelines, "pipeline", nil,
		"score the preset `NAME` or .empanel/NAME.yaml; repeat it to compare")
	flags.StringArrayVar(&f.files, "config", nil,
		"score the config in `FILE`, with each --pipeline; repeat it to compare")
	flags.BoolVar(&f.baseline, "baseline", false, "compare with a one-line prompt to the same agent (the preset bare)")
	registerAgent(cmd, &f.agent)
	flags.StringArrayVar(&f.cases, "case", nil, "run only the cases whose name fits `GLOB`; may be repeated")
	flags.StringVar(&f.clones, "clones", "", "find the cases' repositories in `DIR`, as OWNER/NAME or NAME")
	flags.IntVar(&f.tolerance, "tolerance", 3, "match a finding to a defect within `N` lines")
	flags.StringVar(&f.judge.Model, "judge", "", "let the model `PROVIDER/ID` confirm each match")
	flags.StringVar(&f.judge.Executor, "judge-executor", "", "make the judge's calls with the executor `NAME`")
	flags.IntVar(&f.jobs, "jobs", 1, "run `N` cases at once")
	f.format.register(cmd, "the scores")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check the cases and estimate the cost, and call no model")
	flags.BoolVar(&f.fresh, "fresh", false, "ignore saved calls, so that cost and time are whole")
	return cmd
}

func (a *app) eval(ctx context.Context, f *evalFlags, names []string) (err error) {
	switch {
	case f.tolerance < 0:
		return errors.New("--tolerance must be 0 or more")
	case f.jobs < 1:
		return errors.New("--jobs must be 1 or more")
	case slices.Contains(f.pipelines, "") || slices.Contains(f.files, ""):
		return errors.New("a --pipeline or --config is empty; give it a value, or leave it out")
	}
	options := eval.Options{
		Request: pipeline.Request{Builtins: a.builtins, StateDir: a.stateDir, Log: a.log,
			Fresh: f.fresh, DryRun: f.dryRun},
		Tolerance: f.tolerance, Jobs: f.jobs,
		Progress: func(line string) {
			if !f.dryRun {
				say(line)
			}
		},
	}
	if options.Cases, err = eval.Load(names, f.clones, f.cases); err != nil {
		return err
	}
	// Config comes from where the user stands, and never from a case. Eval needs no repository here.
	root, _ := snapshot.TopLevel(ctx, ".")
	if options.Columns, err = a.evalColumns(ctx, f, root); err != nil {
		return err
	}
	if options.Judge, err = a.evalJudge(ctx, f, root, options.Columns); err != nil {
		return fmt.Errorf("--judge: %w", err)
	}
	if f.baseline {
		if options.Columns, err = eval.WithBaselines(ctx, options.Columns); err != nil {
			return err
		}
	}
	scores, err := eval.Run(ctx, options)
	if err != nil {
		return err
	}
	if f.format.json {
		err = printJSON(scores)
	} else {
		_, err = os.Stdout.WriteString(scores.Text())
	}
	if err != nil {
		complain(fmt.Errorf("the scores could not be written; "+
			"without --fresh, the same command gives them again from the saved calls: %w", err))
	}
	if err != nil || scores.Status == pipeline.Incomplete {
		return exitIncomplete
	}
	return nil
}

// evalJudge returns the config of the judge that the flags name, or nil.
func (a *app) evalJudge(ctx context.Context, f *evalFlags, root string, columns []eval.Column) (*config.Config, error) {
	judge := f.judge
	if judge.Model == "" && judge.Executor == "" {
		return nil, nil
	}
	judge.Executor = cmp.Or(judge.Executor, f.agent.Executor)
	usual, err := config.Load(ctx, a.configOptions(configFlags{agent: judge}, root))
	if err != nil {
		return nil, err
	}
	// A file under test does not get to redefine the judge's executor.
	_, isExecutor := usual.Executors[judge.Executor]
	if _, isPlugin := usual.Plugins[judge.Executor]; isExecutor || isPlugin {
		return usual, nil
	}
	return cmp.Or(eval.JudgeFrom(columns, judge), usual), nil
}

// evalColumns loads each config file with each pipeline.
func (a *app) evalColumns(ctx context.Context, f *evalFlags, root string) (columns []eval.Column, err error) {
	orDefault := func(list []string) []string {
		if len(list) == 0 {
			return []string{""}
		}
		return list
	}
	for _, file := range orDefault(f.files) {
		for _, name := range orDefault(f.pipelines) {
			cfg, err := config.Load(ctx, a.configOptions(configFlags{file: file, pipeline: name, agent: f.agent}, root))
			if err != nil {
				return nil, err
			}
			for _, note := range cfg.Notes {
				say("note: " + note)
			}
			title := cmp.Or(strings.TrimSpace(file+" "+strings.ToLower(name)), cfg.Pipeline)
			if slices.ContainsFunc(columns, func(c eval.Column) bool { return c.Name == title }) {
				return nil, fmt.Errorf("%s is named twice; name each --pipeline and --config once", title)
			}
			columns = append(columns, eval.Column{Name: title, Config: cfg, Preset: strings.ToLower(name)})
		}
	}
	return columns, nil
}
