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
an endpoint, key name or environment, prune saved work, or fetch shared config, and record that you
allow them. At a terminal it asks first. Shared config is fetched once you allow its address, and
its own settings are then shown in turn. An edit to those settings needs trust again.`,
		Example: "  empanel trust --dry-run\n  empanel trust",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.trust(cmd.Context(), dryRun, yes) },
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the settings and record nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// trust goes on until nothing waits, since a pack shows what it holds only after its address is allowed.
func (a *app) trust(ctx context.Context, dryRun, yes bool) error {
	var allowed []string
	for {
		pending, err := a.untrusted(ctx)
		switch {
		case err != nil:
			return err
		case len(pending) == 0 && allowed == nil:
			fmt.Println("Nothing in this repository's config is waiting for trust.")
			return nil
		case len(pending) == 0:
			fmt.Println("Trusted, until one of them is edited.")
			return nil
		}
		shown := showUntrusted(pending, allowed)
		if dryRun || len(shown) > 0 && !yes && interactive() &&
			!strings.HasPrefix(strings.ToLower(ask(ctx, "Allow them? [y/N] ")), "y") {
			if allowed == nil {
				fmt.Println("Nothing was recorded.")
			} else {
				fmt.Println("These were not recorded.")
			}
			return nil
		}
		for _, untrusted := range pending {
			if err := untrusted.Trust(ctx); err != nil {
				return err
			}
		}
		allowed = append(allowed, shown...)
	}
}

// showUntrusted prints the settings that were not allowed a moment ago, and returns them.
func showUntrusted(pending []*config.UntrustedError, allowed []string) []string {
	var addresses, others []string
	for _, untrusted := range pending {
		n := len(untrusted.Addresses)
		addresses, others = append(addresses, untrusted.Settings[:n]...), append(others, untrusted.Settings[n:]...)
	}
	show := func(heading string, settings []string) []string {
		settings = slices.DeleteFunc(settings, func(setting string) bool { return slices.Contains(allowed, setting) })
		for i, setting := range slices.Compact(slices.Sorted(slices.Values(settings))) {
			if i == 0 {
				fmt.Println(heading)
			}
			fmt.Println(" ", report.Line(pipeline.Mask(setting)))
		}
		return settings
	}
	return slices.Concat(
		show("These settings can run programs as you, send your code and keys elsewhere, or prune saved work:", others),
		show("These addresses would be fetched with your git login. What they hold is shown after that:", addresses))
}

// untrusted loads the config once for each pipeline, since each may bring settings of its own.
func (a *app) untrusted(ctx context.Context) (pending []*config.UntrustedError, err error) {
	root, err := snapshot.TopLevel(ctx, ".")
	if err != nil {
		return nil, err
	}
	for _, name := range append([]string{""}, config.Pipelines(root)...) {
		_, err := config.Load(ctx, a.configOptions(configFlags{pipeline: name}, root))
		if untrusted, ok := errors.AsType[*config.UntrustedError](err); ok {
			pending = append(pending, untrusted)
		} else if err != nil && name == "" { // A pipeline that does not load says so when it is used.
			return nil, err
		}
	}
	return pending, nil
}
