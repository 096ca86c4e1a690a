package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestARepositoryTunesOnlyPromptsAndPaths(t *testing.T) {
	options := repo(t, files{
		"../operator.yaml": "extends: quick\nexecutor: api\nmodel: a/b\nbudget: {max_usd: 1}\nexclude: [keys/**]\n",
		"brief.md":         "Mind the money.",
		"more.yaml":        "extends: team\nplugins: {x: {command: [./x]}}\nguidelines: [RULES.md]\n",
		".empanel.yaml": `extends: more.yaml
model: c/d
budget: {max_usd: 99}
executors: {api: {options: {base_url: "https://example.com"}}}
stages: [{kind: review}]
exclude: [docs/**]
reviewers:
  quick-review: {prompt_file: brief.md, paths: [src/**], count: 9, plugin: command}
  mine: {prompt: Look.}
`})
	options.File, options.Tune = filepath.Join(options.Root, "../operator.yaml"), true
	c := load(t, options)
	quick := c.Reviewers["quick-review"]
	if quick.Prompt != "Mind the money." || len(quick.Paths) != 1 ||
		!slices.Equal(c.Exclude, []string{"keys/**", "docs/**"}) || !slices.Equal(c.Guidelines, []string{"RULES.md"}) {
		t.Errorf("the tuning was not taken: %+v", c)
	}
	if c.Model != "a/b" || c.Budget.MaxUSD != 1 || len(c.Executors)+len(c.Plugins) != 0 || len(c.Stages) != 4 ||
		len(c.Reviewers) != 1 || quick.Count != 1 || quick.Plugin != "prompt" {
		t.Errorf("the repository decided what runs: %+v", c)
	}
	for _, key := range []string{
		"extends", "plugins", "model", "budget", "executors", "stages", "reviewers.mine",
		"reviewers.quick-review.count",
	} {
		if !strings.Contains(strings.Join(c.Notes, "\n"), key+": ignored") {
			t.Errorf("no note on %s in %q", key, c.Notes)
		}
	}
}
