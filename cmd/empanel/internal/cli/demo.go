package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/demo"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func (a *app) demoCommand() *cobra.Command {
	var f outputFlags
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a review with scripted answers; needs no key and no network",
		Long: `Make a small repository and run the real five-reviewer pipeline on it, with one failure and its
recovery. The answers come from a script, not from a model. Where there is a sandbox, the script's
proofs really run, with python3.`,
		Example: "  empanel demo\n  empanel demo --format html --output demo.html",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(cmd.Context()); err != nil {
				return err
			}
			out, err := a.openOutput(&f)
			if err != nil {
				return err
			}
			dir, err := os.MkdirTemp("", "empanel-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			ctx := cmd.Context()
			repo, file, err := demo.Write(ctx, dir)
			if err != nil {
				return err
			}
			snap, err := snapshot.Take(ctx, snapshot.Target{Dir: repo, StateDir: a.stateDir})
			if err != nil {
				return err
			}
			defer snap.Close()
			// None of the user's own config, which could bring in a real model.
			options := config.Options{File: file, Pipeline: "deep"}
			if _, err := pipeline.Sandbox(ctx, config.Proofs{}); err != nil {
				options.Pipeline = "default"
				fmt.Fprintln(os.Stderr, "The demo leaves out its proof, as no sandbox works; see `empanel doctor`.")
			}
			cfg, err := config.Load(ctx, options)
			if err != nil {
				return err
			}
			fmt.Fprintln(os.Stderr, "This is a demo. The pipeline is real; the answers and costs are scripted.")
			result, err := pipeline.Run(ctx, pipeline.Request{Snapshot: snap, Config: cfg,
				Builtins: a.builtins, StateDir: a.stateDir, Fresh: true, Events: out.event, Log: a.log})
			if err != nil {
				return err
			}
			result.Change.Dir = "" // It is about to go, so the report must offer no command that needs it.
			if err := out.finish(result); err != nil {
				return err
			}
			if result.Status != pipeline.Complete {
				return exitIncomplete
			}
			fmt.Fprintf(os.Stderr, "\nNext: empanel show %s --calls\n  or: empanel review, in a repository\n",
				result.RunID)
			return nil
		},
	}
	f.register(cmd)
	return cmd
}
