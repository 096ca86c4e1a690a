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

	"github.com/empanel-dev/empanel/cmd/empanel/internal/demo"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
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
		Long: `Describe a plugin and check its schema. A reviewer then reviews a small built-in change, and its
calls get scripted answers. An executor is opened and sent no prompt. The exit code is 2 if it fails.`,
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
	cmd.Flags().StringVar(&c.file, "config", "", "read `FILE` in place of the repository's .empanel.yaml")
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
	reviewer := trial.Reviewers["trial"]
	reviewer.Options, reviewer.Dir = options, here
	trial.Reviewers["trial"] = reviewer
	return c.review(ctx)
}

func (c *pluginCheck) describe(d sdk.Description) {
	if d.Name == "" || d.Kind != sdk.KindReviewer && d.Kind != sdk.KindExecutor {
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

// trialConfig is a pipeline of one reviewer, in which no real model can be reached by a reviewer.
func (c *pluginCheck) trialConfig(ctx context.Context, kind sdk.Kind) (*config.Config, error) {
	reviewer, agent := c.name, config.Agent{Executor: "script"}
	if kind == sdk.KindExecutor {
		reviewer, agent = "prompt", config.Agent{Executor: c.name, Model: c.model}
	}
	text := fmt.Sprintf("extends: none\ntimeout: 2m\n"+
		"reviewers: {trial: {plugin: %q, prompt: Look for bugs., validate: false}}\nstages: [{kind: review}]\n",
		reviewer)
	if err := os.WriteFile(filepath.Join(c.dir, "check.yaml"), []byte(text), 0o600); err != nil {
		return nil, err
	}
	return config.Load(ctx, config.Options{Dir: c.dir, File: "check.yaml", Flags: agent})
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

func (c *pluginCheck) review(ctx context.Context) (err error) {
	if c.request.Snapshot, err = sampleChange(ctx, filepath.Join(c.dir, "sample"), c.request.StateDir); err != nil {
		return fmt.Errorf("the sample change could not be made: %w", err)
	}
	defer c.request.Snapshot.Close()
	result, err := pipeline.Run(ctx, c.request)
	if !c.check("review", err) {
		return nil
	}
	if result.Status != pipeline.Complete {
		text := "the review of a sample change is " + string(result.Status)
		for _, failure := range result.Failures {
			text += "\n" + failure.Error
		}
		c.row("FAIL", "review", text)
		return nil
	}
	text := fmt.Sprintf("a sample change of %d files is complete; scripted calls: %d, findings: %d",
		len(result.Files), len(result.Executions), len(result.Findings))
	for _, f := range slices.Concat(result.Findings, result.Dropped) {
		text += fmt.Sprintf("\n%s:%d %s: %s", f.Path, f.Line, f.Severity, f.Title)
		if f.Reason != "" {
			text += " (dropped: " + f.Reason + ")"
		}
	}
	c.row("ok", "review", text)
	return nil
}

// sampleChange edits, adds and deletes a file in a new repository.
func sampleChange(ctx context.Context, dir, stateDir string) (*snapshot.Snapshot, error) {
	const head = "package pay\n\n// Total adds up the prices.\nfunc Total(prices []int) (sum int) {\n"
	const tail = "\tfor _, price := range prices {\n\t\tsum += price\n\t}\n\treturn sum\n}\n"
	write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
	err := errors.Join(os.Mkdir(dir, 0o700),
		write("go.mod", "module pay\n\ngo 1.22\n"), write("pay.go", head+tail), write("old.txt", "Gone.\n"))
	if err != nil {
		return nil, err
	}
	if err := demo.Commit(ctx, dir, "Start"); err != nil {
		return nil, err
	}
	err = errors.Join(write("pay.go", head+"\t// TODO: take off the discount.\n"+tail),
		write("release notes.md", "# Café\r\nNo line end"), os.Remove(filepath.Join(dir, "old.txt")))
	if err != nil {
		return nil, err
	}
	return snapshot.Take(ctx, snapshot.Target{Dir: dir, StateDir: stateDir, Base: "main"})
}
