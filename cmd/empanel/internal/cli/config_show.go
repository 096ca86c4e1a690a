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

	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk/secret"
)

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
