package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk/secret"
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
	refresh.Flags().StringVar(&f.file, "config", "", "read `FILE` in place of the repository's .empanel.yaml")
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

func (a *app) showConfig(ctx context.Context, f configFlags) error {
	options := a.optionsHere(ctx, f)
	options.Inspect = true // Nothing is started, and seeing it is how one decides on trust.
	cfg, err := config.Load(ctx, options)
	if err != nil {
		return err
	}
	for _, p := range cfg.Packs {
		fmt.Println(report.Line(fmt.Sprintf("# %s %s is at commit %s", p.Address, p.Ref, p.Commit)))
	}
	cfg.Packs = nil // It is no key of a config file.
	// JSON is YAML, and going through it keeps the keys' names and order.
	text, err := json.Marshal(cfg)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	annotate(cfg, document.Content[0], nil)
	encoder := yaml.NewEncoder(os.Stdout)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(&document), encoder.Close())
}

var (
	secretKey     = regexp.MustCompile(`(?i)(key|token|secret|password|authorization)$`)
	secretSetting = regexp.MustCompile(`(?is)^(\w*(?:key|token|secret|password)\w*=).+` +
		`|([?&][\w-]*(?:key|token|secret|password)[\w-]*=)[^&\s]+`)
	// A password ends at an @. So may a port and a path, which the first branch takes.
	urlPassword = regexp.MustCompile(`://[^/:@\s]*:(?:\d+/\S*|(\S*)@)`)
)

func hideSecrets(value string) string {
	value = secretSetting.ReplaceAllString(pipeline.Mask(value), "${1}${2}"+secret.Mark)
	for _, match := range slices.Backward(urlPassword.FindAllStringSubmatchIndex(value, -1)) {
		if match[2] >= 0 {
			value = value[:match[2]] + secret.Mark + value[match[3]:]
		}
	}
	return value
}

// annotate gives each value a comment that names its source, and hides secrets.
func annotate(cfg *config.Config, node *yaml.Node, key []string) {
	node.Style = 0
	source := report.Line(cmp.Or(cfg.Source(key...), "default"))
	switch {
	case node.Kind == yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			node.Content[i].Style = 0
			annotate(cfg, node.Content[i+1], append(slices.Clip(key), node.Content[i].Value))
		}
	case node.Kind == yaml.SequenceNode:
		flat := !slices.ContainsFunc(node.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode })
		for i, item := range node.Content {
			if annotate(cfg, item, append(slices.Clip(key), strconv.Itoa(i))); flat {
				item.LineComment, node.Style, node.LineComment = "", yaml.FlowStyle, source
			}
		}
	case node.Tag == "!!str" && secretKey.MatchString(key[len(key)-1]):
		node.Value, node.LineComment = secret.Mark, source
	default:
		node.Value, node.LineComment = hideSecrets(node.Value), source
	}
}
