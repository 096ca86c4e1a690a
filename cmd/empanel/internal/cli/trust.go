package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func (a *app) trustCommand() *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Allow this repository's config to start programs and set endpoints",
		Long: `Show the settings in this repository's config and named pipelines that start a program, set
an endpoint, key name or environment, or prune saved work, and record that you allow them. At a
terminal it asks first. An edit to those settings needs trust again.`,
		Example: "  empanel trust --dry-run\n  empanel trust",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			pending, settings, err := a.untrusted(cmd.Context())
			if err != nil {
				return err
			}
			if len(pending) == 0 {
				fmt.Println("Nothing in this repository's config is waiting for trust.")
				return nil
			}
			fmt.Println("These settings can run programs as you, " +
				"send your code and keys elsewhere, or prune saved work:")
			for _, setting := range settings {
				fmt.Println(" ", report.Line(pipeline.Mask(setting)))
			}
			if dryRun || !yes && interactive() &&
				!strings.HasPrefix(strings.ToLower(ask(cmd.Context(), "Allow them? [y/N] ")), "y") {
				fmt.Println("Nothing was recorded.")
				return nil
			}
			for _, untrusted := range pending {
				if err := untrusted.Trust(cmd.Context()); err != nil {
					return err
				}
			}
			fmt.Println("Trusted, until one of them is edited.")
			return nil
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the settings and record nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// untrusted loads the config once for each pipeline, since each may bring settings of its own.
func (a *app) untrusted(ctx context.Context) (pending []*config.UntrustedError, settings []string, err error) {
	root, err := snapshot.TopLevel(ctx, ".")
	if err != nil {
		return nil, nil, err
	}
	for _, name := range append([]string{""}, config.Pipelines(root)...) {
		_, err := config.Load(ctx, a.configOptions(configFlags{pipeline: name}, root))
		if untrusted, ok := errors.AsType[*config.UntrustedError](err); ok {
			pending = append(pending, untrusted)
			settings = append(settings, untrusted.Settings...)
		} else if err != nil && name == "" { // A pipeline that does not load says so when it is used.
			return nil, nil, err
		}
	}
	slices.Sort(settings)
	return pending, slices.Compact(settings), nil
}
