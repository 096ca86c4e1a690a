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
)

func (a *app) configCommand() *cobra.Command {
	var f configFlags
	check := &cobra.Command{
		Use:     "check",
		Short:   "Check the config, and each plugin's options",
		Example: "  empanel config check\n  empanel config check --pipeline release",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.checkConfig(cmd.Context(), f) },
	}
	show := &cobra.Command{
		Use:     "show",
		Short:   "Print the merged config, with the source of each value",
		Example: "  empanel config show\n  empanel config show --pipeline quick --model ollama/qwen3-coder",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.showConfig(cmd.Context(), f) },
	}
	schema := &cobra.Command{
		Use:     "schema",
		Short:   "Print the config's JSON Schema, for an editor",
		Example: "  empanel config schema > empanel.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.Write(config.Schema())
			return err
		},
	}
	refresh := &cobra.Command{
		Use:   "refresh",
		Short: "Move the tags and branches of shared config to the commits that they name now",
		Long: `Fetch each git repository that the config or a named pipeline extends, and print its old and new commit.
Until you run this, a tag or branch stays at the commit that was first fetched. If the config does not
load with the new commits, nothing moves.`,
		Example: "  empanel config refresh\n  empanel config refresh --config ci/review.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.refreshConfig(cmd.Context(), f) },
	}
	registerConfigFile(refresh, &f.file)
	refresh.Flags().StringVar(&f.pipeline, "pipeline", "", "refresh only what the pipeline `NAME` needs")
	f.register(check)
	f.register(show)
	return commandGroup("config", "Check, show or refresh the config", "  empanel config check",
		check, show, refresh, schema)
}

// optionsHere is configOptions for a command that also works outside a repository.
func (a *app) optionsHere(ctx context.Context, f configFlags) config.Options {
	root, _ := snapshot.TopLevel(ctx, ".")
	return a.configOptions(f, root)
}

func (a *app) checkConfig(ctx context.Context, f configFlags) error {
	cfg, err := config.Load(ctx, a.optionsHere(ctx, f))
	if err != nil {
		return err
	}
	request := pipeline.Request{Config: cfg, Builtins: a.builtins, Log: a.log}
	notes, err := pipeline.Check(ctx, request)
	if _, none := errors.AsType[*pipeline.NoAgentError](err); none {
		// That is the machine's lack and not the config's. Any executor shows what else is wrong.
		cfg.Executor = "script"
		notes, err = pipeline.Check(ctx, request)
		notes = append(notes, "No agent was found on this machine; see `empanel doctor`.")
	}
	if err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Println(report.Line(pipeline.Mask(note)))
	}
	fmt.Println(report.Line("The config is valid: " + describeConfig(cfg) + "."))
	return nil
}

func describeConfig(cfg *config.Config) string {
	return fmt.Sprintf("pipeline %s, from %s", cfg.Pipeline, cmp.Or(strings.Join(cfg.Files, ", "), "the preset alone"))
}

func (a *app) refreshConfig(ctx context.Context, f configFlags) error {
	packs, err := config.Refresh(ctx, a.optionsHere(ctx, f))
	for _, p := range packs {
		change := fmt.Sprintf("moved from %.12s to %.12s", p.Before, p.Commit)
		switch p.Before {
		case "":
			change = fmt.Sprintf("fetched at %.12s", p.Commit)
		case p.Commit:
			change = fmt.Sprintf("still at %.12s", p.Commit)
		}
		fmt.Println(report.Line(fmt.Sprintf("%s %s: %s", p.Address, p.Ref, change)))
	}
	if err == nil && len(packs) == 0 {
		fmt.Println("There is nothing to refresh: the config extends no shared config from git.")
	}
	return err
}
