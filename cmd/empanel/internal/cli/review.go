package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/loop"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

type reviewFlags struct {
	target targetFlags
	config configFlags
	output outputFlags
	pr     prFlags

	failOn, plan                          string
	dryRun, fresh, incremental, trustBase bool
	// again ignores saved calls, but not what the pull request remembers.
	again bool
}

// gate reports whether the review decides the change's fate, so that the change may not set its rules.
func (f *reviewFlags) gate() bool { return f.failOn != "" || f.trustBase || f.pr.set() }

func (f *reviewFlags) severity() (sdk.Severity, error) {
	failOn := sdk.Severity(strings.ToLower(f.failOn))
	if failOn != "" && failOn.Rank() == 0 {
		return "", fmt.Errorf("--fail-on %q is not one of critical, high, medium and low", f.failOn)
	}
	return failOn, nil
}

func (a *app) reviewCommand() *cobra.Command {
	var f reviewFlags
	cmd := &cobra.Command{
		Use:   "review [PATH...]",
		Short: "Review a change",
		Long: `Review this branch since it left the default branch, with uncommitted and untracked work.

Exit codes: 0 complete, or nothing to review; 1 a finding at or above --fail-on;
2 wrong usage, config or git state; 3 incomplete; 4 publishing failed; 130 interrupted.`,
		Example: `  empanel review
  empanel review --staged --pipeline quick
  empanel review --base main --model deepseek/deepseek-v4-pro --thinking max src/
  empanel review --plan docs/plan.md
  empanel review --whole src/pay/
  empanel review --pr 42 --publish
  empanel review --fail-on high --format json --output review.json`,
		RunE: func(cmd *cobra.Command, paths []string) error { return a.review(cmd.Context(), &f, paths) },
	}
	f.target.register(cmd)
	f.config.register(cmd)
	f.output.register(cmd)
	f.pr.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.failOn, "fail-on", "",
		"exit 1 on a finding at or above `SEVERITY`: critical, high, medium or low")
	flags.StringVar(&f.plan, "plan", "", "show the reviewers the plan in `FILE`")
	flags.BoolVar(&f.target.Existing, "whole", false, "review all the code under the paths, changed or not")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the files, stages and estimated tokens, and call no model")
	flags.BoolVar(&f.fresh, "fresh", false, "reuse no saved answer, and no finding of an earlier review")
	flags.BoolVar(&f.incremental, "incremental", false,
		"review only the files whose change differs from that of an earlier run")
	flags.BoolVar(&f.trustBase, "trust-base", false,
		"take the repository's config from the target branch, and trust it (for CI)")
	return cmd
}

func (a *app) review(ctx context.Context, f *reviewFlags, paths []string) (err error) {
	inputs := append([]string{f.target.patchFile, f.config.file, f.plan}, paths...)
	if err := f.output.check(ctx, inputs...); err != nil {
		return err
	}
	out, err := a.openOutput(&f.output)
	if err != nil {
		return err
	}
	failOn, err := f.severity()
	if err != nil {
		return err
	}
	snap, pull, err := a.takeChange(ctx, f, paths)
	if err != nil {
		return err
	}
	defer func() { pull.close(ctx, err) }()
	defer snap.Close()
	request, err := a.reviewRequest(ctx, f, snap, pull)
	if err != nil {
		return err
	}
	request.Events = out.event
	result, err := pipeline.Run(ctx, request)
	if missing, ok := errors.AsType[*pipeline.NoAgentError](err); ok && f.config.pipeline == "" {
		out.brief = true
		result, err = a.checksOnly(ctx, f, request, missing)
	}
	if err != nil {
		return err
	}
	if err := out.finish(result); err != nil {
		complain(fmt.Errorf("the report could not be written; "+
			"the same command gives it again from the saved calls: %w", err))
		return exitIncomplete
	}
	switch published := pull.finish(ctx, result, failOn); {
	case result.Status == pipeline.Incomplete:
		if ctx.Err() != nil {
			fmt.Fprintln(os.Stderr, "Interrupted.", report.Resume(result))
		}
		return exitIncomplete
	case !published:
		return exitUnpublished
	case failOn != "" && result.Reaches(failOn):
		return exitFindings
	}
	return nil
}

// reviewRequest is request with the memory, and with what the reviewers are told besides the change.
func (a *app) reviewRequest(ctx context.Context, f *reviewFlags, snap *snapshot.Snapshot,
	pull *pull) (pipeline.Request, error) {
	request, err := a.request(ctx, f, snap)
	if err != nil {
		return request, err
	}
	request.Memory, request.Context = memoryOf(ctx, f.target, snap, pull), pull.context()
	if request.Fresh = f.fresh || f.again; !f.fresh {
		request.Past = pull.past(ctx, f.incremental)
	}
	if f.target.Existing {
		// It is the title, since a model is told to take no orders from a context's text.
		existing := pipeline.Context{Title: promptFile("whole"), Text: snap.Description}
		request.Context = append(request.Context, existing)
	}
	if f.plan != "" {
		plan, err := loop.ReadPlan(f.plan)
		if err != nil {
			return request, fmt.Errorf("--plan: %w", err)
		}
		request.Context = append(request.Context, plan)
	}
	return request, nil
}

func promptFile(name string) string {
	text, _ := configs.FS.ReadFile("prompts/" + name + ".md") // It is embedded.
	return strings.TrimSpace(string(text))
}

// request loads the config, from the target's tip for a gate.
func (a *app) request(ctx context.Context, f *reviewFlags, snap *snapshot.Snapshot) (pipeline.Request, error) {
	options := a.configOptions(f.config, snap.Dir)
	if f.gate() {
		options.TrustRepo = f.trustBase
		options = options.ForGate(snap)
	}
	cfg, err := config.Load(ctx, options)
	if err != nil {
		return pipeline.Request{}, err
	}
	return pipeline.Request{
		Snapshot: snap, Config: cfg, Builtins: a.builtins, StateDir: a.stateDir, Log: a.log,
		Gate: f.gate(), Fresh: f.fresh, Incremental: f.incremental, DryRun: f.dryRun,
	}, nil
}

// checksOnly runs the checks that need no model, for a user who has set nothing up.
func (a *app) checksOnly(ctx context.Context, f *reviewFlags, request pipeline.Request,
	missing *pipeline.NoAgentError) (*pipeline.Result, error) {
	if cfg := request.Config; len(cfg.Files) > 0 || cfg.Model != "" || cfg.Pipeline != "default" {
		return nil, missing
	}
	if f.gate() {
		return nil, fmt.Errorf("%w\nA review with --fail-on, --pr or --trust-base is a gate. It takes the "+
			"repository's config from the target branch, which has none that loads; --config names a file in its "+
			"place.\nA gate never falls back to the checks that need no model. To gate on those alone, "+
			"pass --pipeline checks", missing)
	}
	options := a.configOptions(configFlags{pipeline: "checks"}, request.Snapshot.Dir)
	cfg, err := config.Load(ctx, options)
	if err != nil {
		return nil, err
	}
	request.Config = cfg
	request.Notes = append([]string{
		"No agent was found, so only the checks preset runs: no model reviews this change.",
		"For the full review, set up one of these and run empanel review again:",
	}, missing.Problems...)
	return pipeline.Run(ctx, request)
}
