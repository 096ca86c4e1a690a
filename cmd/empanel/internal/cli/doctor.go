package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

func (a *app) doctorCommand() *cobra.Command {
	var f configFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check git, the config and each executor, without spending tokens",
		Long: `Check git, the config, the sandbox for proofs and each executor with its version and model.
No prompt is sent.
The exit code is 2 if a review could not run.`,
		Example: "  empanel doctor\n  empanel doctor --executor api --model deepseek/deepseek-v4-pro",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var d diagnosis
			ctx := cmd.Context()
			root := d.git(ctx)
			d.stateDir(a.stateDir)
			if cfg, err := config.Load(ctx, a.configOptions(f, root)); d.check("config", err) {
				d.row("ok", "config", describeConfig(cfg))
				d.sandbox(ctx, cfg)
				d.executors(pipeline.Examine(ctx, pipeline.Request{Config: cfg, Builtins: a.builtins, Log: a.log}))
			}
			if d.failed {
				fmt.Println("\nA review cannot run until each FAIL is mended.")
				return exitUsage
			}
			fmt.Println("\nReady. No prompt was sent, " +
				"so a key or login that the provider refuses shows only in a review.")
			return nil
		},
	}
	f.register(cmd)
	return cmd
}

type diagnosis struct{ failed bool }

func (d *diagnosis) row(mark, subject, text string) {
	d.failed = d.failed || mark == "FAIL"
	for line := range strings.Lines(pipeline.Mask(text)) {
		fmt.Printf("%-5s %-8s %s\n", mark, report.Line(subject), report.Line(strings.TrimSpace(line)))
		mark, subject = "", ""
	}
}

func (d *diagnosis) check(subject string, err error) bool {
	if err != nil {
		d.row("FAIL", subject, err.Error())
	}
	return err == nil
}

// git returns the repository's root, or "" outside one.
func (d *diagnosis) git(ctx context.Context) string {
	out, err := snapshot.Git(ctx, "", true, nil, "version")
	var major, minor int
	if _, _ = fmt.Sscanf(out, "git version %d.%d", &major, &minor); err != nil || major*1000+minor < 2032 {
		d.row("FAIL", "git", "git 2.32 or newer was not found; install it")
		return ""
	}
	root, err := snapshot.TopLevel(ctx, ".")
	where := "repository " + root
	if err != nil {
		where = "not in a repository; a review needs one"
	}
	d.row("ok", "git", strings.TrimSpace(out)+", "+where)
	return root
}

func (d *diagnosis) stateDir(dir string) {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		var probe string
		probe, err = os.MkdirTemp(dir, "doctor")
		_ = os.Remove(probe)
	}
	if err != nil {
		d.row("FAIL", "state", fmt.Sprintf("%v; set EMPANEL_STATE_DIR to a folder that can be written", err))
		return
	}
	d.row("ok", "state", dir)
}

// sandbox fails only if the pipeline has proofs.
func (d *diagnosis) sandbox(ctx context.Context, cfg *config.Config) {
	var keys config.Proofs
	mark := "-"
	for _, s := range cfg.Stages {
		if s.Kind == config.Prove {
			keys, mark = s.Proofs, "FAIL"
		}
	}
	if found, err := pipeline.Sandbox(ctx, keys); err != nil {
		d.row(mark, "sandbox", err.Error())
	} else {
		d.row("ok", "sandbox", found)
	}
}

// executors fails only on those that the pipeline uses.
func (d *diagnosis) executors(all []pipeline.Health, refusal error) {
	for _, h := range all {
		switch used := len(h.Labels) > 0; {
		case h.Problem != "" && used:
			d.row("FAIL", h.Executor, h.Problem+"\nused by "+strings.Join(h.Labels, ", "))
		case h.Problem != "":
			d.row("-", h.Executor, h.Problem)
		case used:
			d.row("ok", h.Executor, describeHealth(h)+"\nused by "+strings.Join(h.Labels, ", "))
		default:
			d.row("ok", h.Executor, describeHealth(h))
		}
		if h.Warning != "" {
			d.row("warn", h.Executor, h.Warning)
		}
	}
	if _, none := errors.AsType[*pipeline.NoAgentError](refusal); none {
		d.row("FAIL", "pipeline", "no agent or model key works; set up one of those above")
	} else if !d.failed {
		d.check("pipeline", refusal)
	}
}

func describeHealth(h pipeline.Health) string {
	text := cmp.Or(h.Found, "ready")
	if h.AgentVersion != "" {
		text += ", version " + h.AgentVersion
	}
	model := cmp.Or(h.Model, &sdk.Model{})
	text += "\nmodel " + cmp.Or(model.String(), h.RequestedModel, "its default")
	if h.Model == nil {
		text += ", which it cannot confirm before a call"
	}
	if model.Thinking != "" {
		text += ", thinking " + model.Thinking
	}
	if window := cmp.Or(model.ContextWindow, h.ContextWindow); window > 0 {
		text += fmt.Sprintf(", context of %d tokens", window)
	}
	if price := cmp.Or(model.Price, h.Price); price != (sdk.Price{}) {
		text += fmt.Sprintf("\n$%g for a million tokens of input, and $%g of output", price.Input, price.Output)
	}
	return text
}
