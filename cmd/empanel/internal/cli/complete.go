package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// addCompletions teaches the shell the values of flags, in every command that has them.
func (a *app) addCompletions(cmd *cobra.Command) {
	fixed := func(values ...string) func(*cobra.Command) []string {
		return func(*cobra.Command) []string { return values }
	}
	for flag, values := range map[string]func(*cobra.Command) []string{
		"thinking":  fixed("off", "minimal", "low", "medium", "high", "xhigh", "max"),
		"fail-on":   fixed("critical", "high", "medium", "low"),
		"log-level": fixed("trace", "debug", "info", "warn", "error", "off"),
		"executor":  a.executorNames,
		"pipeline": func(cmd *cobra.Command) []string {
			root, _ := snapshot.TopLevel(cmd.Context(), ".")
			return config.Pipelines(root)
		},
		"format": func(cmd *cobra.Command) []string {
			if cmd.Flags().Lookup("report") == nil {
				return []string{"text", "json"}
			}
			return report.Formats()
		},
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, completion(values)) // It fails for a flag that the command lacks.
	}
	if cmd.Name() == "show" && cmd.Parent() == cmd.Root() {
		cmd.ValidArgsFunction = completion(func(*cobra.Command) []string {
			ids, _ := pipeline.Runs(a.stateDir)
			return ids[:min(len(ids), 50)]
		})
	}
	for _, sub := range cmd.Commands() {
		a.addCompletions(sub)
	}
}

func completion(values func(*cobra.Command) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return values(cmd), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// executorNames starts no program that config names: a press of Tab must be harmless.
func (a *app) executorNames(cmd *cobra.Command) (names []string) {
	offline, cancel := context.WithCancel(cmd.Context())
	cancel() // Nor does it fetch a pack. Those that are in the state folder still load.
	if cfg, err := config.Load(offline, a.optionsHere(cmd.Context(), configFlags{})); err == nil {
		names = slices.Collect(maps.Keys(cfg.Executors))
	}
	builtIn := pipeline.Request{Config: &config.Config{}, Builtins: a.builtins}
	for _, p := range pipeline.Plugins(cmd.Context(), builtIn) {
		if p.Description.Kind == sdk.KindExecutor {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
