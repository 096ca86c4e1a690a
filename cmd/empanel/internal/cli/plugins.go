package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/scaffold"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func (a *app) pluginsCommand() *cobra.Command {
	const example = "  empanel plugins list\n  empanel plugins new licences"
	return commandGroup("plugins", "List, check and write plugins", example,
		a.pluginsListCommand(), a.pluginsCheckCommand(), a.pluginsNewCommand())
}

func (a *app) pluginsListCommand() *cobra.Command {
	var file string
	var format textOrJSON
	cmd := &cobra.Command{
		Use: "list", Short: "List the plugins that are built in, in config or on PATH", Args: cobra.NoArgs,
		Example: "  empanel plugins list",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			cfg, err := config.Load(ctx, a.optionsHere(ctx, configFlags{file: file}))
			if err != nil {
				return err
			}
			installed := pipeline.Plugins(ctx, pipeline.Request{Config: cfg, Builtins: a.builtins, Log: a.log})
			if format.json {
				return printJSON(map[string]any{"schema_version": 1, "plugins": installed})
			}
			table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tKIND\tSOURCE\tWHAT IT DOES")
			for _, p := range installed {
				kind, doc := string(p.Description.Kind), p.Description.Doc
				if p.Problem != "" {
					kind, doc = "broken", p.Problem
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", report.Line(p.Name), kind, p.Source, report.Line(doc))
			}
			return table.Flush()
		},
	}
	registerConfigFile(cmd, &file)
	format.register(cmd, "the list")
	return cmd
}

// pluginUse is the config that puts a plugin of each kind to work.
var pluginUse = map[string]string{
	"reviewer": "reviewers:\n  NAME: {plugin: NAME, validate: false}",
	"executor": "executor: NAME\nexecutors:\n  NAME: {options: {command: [YOUR-AGENT]}}",
	"context": "stages:\n  - {name: NAME, kind: context, plugin: NAME}\n" +
		"  - {kind: summary}\n  - {kind: review}\n  - {kind: validate}",
	"filter": "stages:\n  - {kind: summary}\n  - {kind: review}\n  - {kind: validate}\n" +
		"  - {name: NAME, kind: filter, plugin: NAME}",
}

func (a *app) pluginsNewCommand() *cobra.Command {
	var p scaffold.Plugin
	cmd := &cobra.Command{
		Use: "new NAME", Short: "Write a Go plugin with a test, in the new folder NAME", Args: cobra.ExactArgs(1),
		Example: "  empanel plugins new licences\n  empanel plugins new owners --kind filter",
		RunE: func(cmd *cobra.Command, args []string) error {
			if p.Name = args[0]; a.builtins[p.Name] != nil {
				return fmt.Errorf("%s is the name of a built-in plugin; choose another", p.Name)
			}
			if err := p.Write(); err != nil {
				return err
			}
			program, err := filepath.Abs(filepath.Join(p.Name, p.Program()))
			if err != nil {
				return err
			}
			// The config is committed, so a program in the repository is named from its root.
			root, _ := snapshot.TopLevel(cmd.Context(), ".")
			if inside, err := filepath.Rel(root, program); err == nil && filepath.IsLocal(inside) {
				program = "./" + filepath.ToSlash(inside)
			}
			use := strings.ReplaceAll(pluginUse[p.Kind], "NAME", p.Name)
			fmt.Printf(`Wrote the %[1]s plugin %[2]s. To test and build it:

  cd %[2]s && go test && go build

To use it, add this to .empanel.yaml and run empanel trust:

plugins:
  %[2]s: {command: [%[3]q]}
%[4]s
`, p.Kind, p.Name, program, use)
			return nil
		},
	}
	cmd.Flags().StringVar(&p.Kind, "kind", "reviewer",
		"write a `KIND` of plugin: reviewer, executor, context or filter")
	cmd.Flags().StringVar(&p.SDK, "sdk", "",
		"build against empanel's source in `DIR`, in place of where this program was built")
	return cmd
}
