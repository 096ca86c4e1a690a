package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// language is what init knows of a kind of repository.
type language struct {
	Name, Glob, Advice, Lint, Verify string
	markers                          string // the files that give it away, with spaces between
}

const javaAdvice = "Look hard at resources that are not closed, and state shared between threads."

var languages = []language{
	{"Go", "*.go", "Look hard at dropped errors, leaked goroutines and contexts that are not passed on.",
		`{command: [go, vet, ./...], format: errorformat, errorformat: ["%f:%l:%c: %m"]}`, "go test ./...", "go.mod"},
	{"Rust", "*.rs", "Look hard at unwrap on outside input, unsafe blocks and locks held across await.",
		"", "cargo test", "Cargo.toml"},
	{"Python", "*.py", "Look hard at mutable defaults, broad except clauses and coroutines that are never awaited.",
		"{command: [ruff, check, --output-format, sarif], format: sarif}", "python -m pytest",
		"pyproject.toml setup.py requirements.txt"},
	{"TypeScript", "*.{ts,tsx}", "Look hard at promises that are not awaited, and casts that hide a wrong type.",
		"", "npm test", "tsconfig.json"},
	{"JavaScript", "*.{js,jsx,mjs}", "Look hard at promises that are not awaited, and values that may be undefined.",
		"", "npm test", "package.json"},
	{"Java", "*.{java,kt}", javaAdvice, "", "mvn test", "pom.xml"},
	{"Java", "*.{java,kt}", javaAdvice, "", "./gradlew test", "build.gradle build.gradle.kts"},
	{"Ruby", "*.rb", "Look hard at values that may be nil, and queries inside loops.",
		"", "bundle exec rake test", "Gemfile"},
}

// languageOf returns the zero value for a repository of no known kind.
func languageOf(root string) language {
	for _, l := range languages {
		for marker := range strings.FieldsSeq(l.markers) {
			if _, err := os.Stat(filepath.Join(root, marker)); err == nil {
				return l
			}
		}
	}
	return language{}
}

// All that needs trust is commented out, so that the file works at once for the whole team.
const starter = `# empanel's settings{{with .Name}} for this {{.}} repository{{end}}. ` +
	`"empanel config show" lists them all.
version: 1
extends: default   # five reviewers; or quick (one), team (three), checks (no model)

{{if .Executor}}executor: {{.Executor}}{{else}}# No agent was found; "empanel doctor" says how to set one up.
# executor: pi{{end}}
{{if .Pin}}model: {{printf "%q" .Model}}{{else}}# model: {{.Model}}   # without this, the agent's default{{end}}
# thinking: high
{{with .Advice}}
instructions:
  - paths: ["{{$.Glob}}"]
    text: {{.}}
{{end}}
# Reviewers of your own join the panel.{{if .Lint}} One that runs a program needs "empanel trust".{{end}}
# reviewers:
#   migrations: {prompt: "Check that each migration can be rolled back.", paths: ["db/**"]}
{{with .Lint}}#   lint:
#     plugin: command
#     options: {{.}}
{{end}}
# What "empanel fix" runs after each round. It needs "empanel trust".
# loop: {verify: ["{{or .Verify "make test"}}"]}
`

func (a *app) initCommand() *cobra.Command {
	var f configFlags
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Write a short .empanel.yaml for this repository",
		Example: "  empanel init\n  empanel init --executor api --model ollama/qwen3-coder",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.initConfig(cmd.Context(), f) },
	}
	cmd.Flags().StringVar(&f.agent.Executor, "executor", "", "name the executor `NAME` in place of the one found")
	cmd.Flags().StringVar(&f.agent.Model, "model", "", "name the model `PROVIDER/ID`")
	return cmd
}

func (a *app) initConfig(ctx context.Context, f configFlags) error {
	root, err := snapshot.TopLevel(ctx, ".")
	if err != nil {
		return err
	}
	entries, _ := os.ReadDir(root)
	for _, e := range entries {
		switch strings.ToLower(e.Name()) {
		case ".empanel.yaml", ".empanel.yml", ".empanel.json", ".empanel.toml":
			return fmt.Errorf("%s exists, and was left as it is; remove it first to start anew", e.Name())
		}
	}
	cfg, err := config.Load(ctx, a.configOptions(f, ""))
	if err != nil {
		return err
	}
	data := struct {
		language
		Executor, Model string
		Pin             bool
	}{languageOf(root), cfg.Executor, cmp.Or(cfg.Model, "PROVIDER/ID"), f.agent.Model != ""}
	health, _ := pipeline.Examine(ctx, pipeline.Request{Config: cfg, Builtins: a.builtins, Log: a.log})
	if i := slices.IndexFunc(health, func(h pipeline.Health) bool { return len(h.Labels) > 0 }); i >= 0 {
		if data.Executor = health[i].Executor; cfg.Model == "" && health[i].Model != nil {
			data.Model = report.Line(health[i].Model.String())
		}
	}
	var text strings.Builder
	if err := template.Must(template.New("").Parse(starter)).Execute(&text, data); err != nil {
		return err
	}
	name := filepath.Join(root, ".empanel.yaml")
	if err := os.WriteFile(name, []byte(text.String()), 0o644); err != nil {
		return err
	}
	next := "empanel review"
	if data.Executor == "" {
		next = "empanel doctor, which says how to set up an agent or a key"
	}
	fmt.Printf("Wrote %s. Next: %s\n", name, next)
	return nil
}
