package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

// pluginCheck is one run of `plugins check`.
type pluginCheck struct {
	diagnosis
	file, options, model string
	name                 string
	// dir is a temporary folder.
	dir     string
	request pipeline.Request
}

func (a *app) pluginsCheckCommand() *cobra.Command {
	var c pluginCheck
	cmd := &cobra.Command{
		Use:   "check NAME|PATH",
		Short: "Describe a plugin and try it, without spending tokens",
		Args:  cobra.ExactArgs(1),
		Long: `Describe a plugin and check its schema. A reviewer or a stage then takes part in the review of a small
built-in change, whose calls get scripted answers. An executor is opened and sent no prompt.
The exit code is 2 if it fails.`,
		Example: `  empanel plugins check ./empanel-plugin-licences
  empanel plugins check script --options '{"file": "script.yaml"}'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if c.dir, err = os.MkdirTemp("", "empanel-"); err != nil {
				return err
			}
			defer os.RemoveAll(c.dir)
			if err := a.checkPlugin(cmd.Context(), &c, args[0]); err != nil || !c.failed {
				return err
			}
			return exitUsage
		},
	}
	registerConfigFile(cmd, &c.file)
	cmd.Flags().StringVar(&c.options, "options", "", "give the plugin these options, as a `JSON` object")
	cmd.Flags().StringVar(&c.model, "model", "", "open an executor with the model `PROVIDER/ID`")
	return cmd
}

func (a *app) checkPlugin(ctx context.Context, c *pluginCheck, target string) error {
	var options map[string]any
	if err := json.Unmarshal([]byte(cmp.Or(c.options, "{}")), &options); err != nil {
		return fmt.Errorf("--options is not a JSON object: %w", err)
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	cfg := &config.Config{}
	if c.name = strings.ToLower(target); strings.Contains(filepath.ToSlash(target), "/") {
		program, err := filepath.Abs(target)
		if err != nil {
			return err
		}
		c.name, cfg.Plugins = "plugin", map[string]config.Plugin{"plugin": {Command: []string{program}, Dir: here}}
	} else if cfg, err = config.Load(ctx, a.optionsHere(ctx, configFlags{file: c.file})); err != nil {
		return err
	}
	c.request = pipeline.Request{Config: cfg, Builtins: a.builtins, StateDir: filepath.Join(c.dir, "state"), Log: a.log}
	installed := pipeline.Plugins(ctx, c.request)
	i := slices.IndexFunc(installed, func(p pipeline.Installed) bool { return p.Name == c.name })
	if i < 0 {
		return fmt.Errorf("there is no plugin %q; "+
			"see `empanel plugins list`, or give a program's path with a slash, such as ./%s", target, target)
	}
	if installed[i].Problem != "" {
		c.row("FAIL", "start", installed[i].Problem)
		return nil
	}
	d := installed[i].Description
	if c.describe(d); c.failed {
		return nil
	}
	if c.request.Config, err = c.trialConfig(ctx, d.Kind); err != nil {
		return err
	}
	trial := c.request.Config
	trial.Plugins, trial.Detect = cfg.Plugins, nil
	if err := trial.CheckOptions(d.Options, options, "options"); !c.check("options", err) {
		c.row("", "", "Give the plugin's options with --options.")
		return nil
	}
	c.listOptions(d.Options)
	if d.Kind == sdk.KindExecutor {
		trial.Executors = map[string]config.Executor{c.name: {Plugin: c.name, Options: options, Dir: here}}
		c.open(ctx)
		return nil
	}
	if i := slices.IndexFunc(trial.Stages, func(s config.Stage) bool { return s.Plugin != "" }); i >= 0 {
		trial.Stages[i].Options, trial.Stages[i].Dir = options, here
	} else {
		reviewer := trial.Reviewers["trial"]
		reviewer.Options, reviewer.Dir = options, here
		trial.Reviewers["trial"] = reviewer
	}
	return c.review(ctx, d.Kind)
}

func (c *pluginCheck) describe(d sdk.Description) {
	if d.Name == "" || d.Kind == "" {
		c.row("FAIL", "describe", "its description needs a name and a kind")
		return
	}
	text := fmt.Sprintf("%s, %s, version %s\n%s", d.Name, d.Kind, cmp.Or(d.Version, "not given"), d.Doc)
	var can []string
	for name, has := range map[string]bool{
		"tools": d.Capabilities.Tools, "writes": d.Capabilities.Writes, "reports_model": d.Capabilities.ReportsModel,
		"scripted": d.Capabilities.Scripted, "calls": d.Capabilities.Calls, "checkout": d.Capabilities.Checkout,
	} {
		if has {
			can = append(can, name)
		}
	}
	slices.Sort(can)
	c.row("ok", "describe", strings.TrimSpace(text)+"\ncapabilities: "+cmp.Or(strings.Join(can, ", "), "none"))
}

func (c *pluginCheck) listOptions(schemaText string) {
	var schema struct {
		Properties map[string]struct{ Description string }
	}
	_ = json.Unmarshal([]byte(schemaText), &schema) // The schema is valid. One of another shape lists nothing.
	text := "its schema is valid"
	if schemaText == "" {
		text = "it takes none"
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		text += fmt.Sprintf("\n%s: %s", name, schema.Properties[name].Description)
	}
	c.row("ok", "options", text)
}

func (c *pluginCheck) open(ctx context.Context) {
	health, err := pipeline.Examine(ctx, c.request)
	if err == nil && health[0].Problem != "" {
		err = errors.New(health[0].Problem)
	}
	if !c.check("open", err) {
		return
	}
	text := "it opened, and was sent no prompt\n" + health[0].Found
	if health[0].Model != nil {
		text = strings.TrimSpace(text) + "\nmodel " + health[0].Model.String()
	}
	c.row("ok", "open", text)
}
