package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/demo"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// trialFindings is the script that gives a filter something to judge.
const trialFindings = `version: 1
rules:
  - kind: review
    findings:
      - {path: pay.go, line: 5, severity: high, title: The discount is not taken off, confidence: 90}
      - {path: release notes.md, line: 1, severity: low, title: The heading has no version, confidence: 90}
`

// trialConfig is a pipeline of one reviewer, in which no real model can be reached by a reviewer.
func (c *pluginCheck) trialConfig(ctx context.Context, kind sdk.Kind) (*config.Config, error) {
	reviewer, agent, stages := "prompt", config.Agent{Executor: "script"}, "[{kind: review}]"
	switch kind {
	case sdk.KindReviewer:
		reviewer = c.name
	case sdk.KindExecutor:
		agent = config.Agent{Executor: c.name, Model: c.model}
	case sdk.KindContext:
		stages = fmt.Sprintf("[{kind: context, plugin: %q}, {kind: review}]", c.name)
	case sdk.KindFilter:
		stages = fmt.Sprintf("[{kind: review}, {kind: filter, name: %q, plugin: %[1]q}]\n", c.name) +
			"executors: {script: {options: {file: script.yaml}}}"
	}
	text := fmt.Sprintf("extends: none\ntimeout: 2m\n"+
		"reviewers: {trial: {plugin: %q, prompt: Look for bugs., validate: false}}\nstages: %s\n", reviewer, stages)
	write := func(name, text string) error { return os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600) }
	if err := errors.Join(write("check.yaml", text), write("script.yaml", trialFindings)); err != nil {
		return nil, err
	}
	return config.Load(ctx, config.Options{Dir: c.dir, File: "check.yaml", Flags: agent})
}

func (c *pluginCheck) review(ctx context.Context, kind sdk.Kind) (err error) {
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
		if f.RegradedBy != "" {
			text += " (was " + string(f.OriginalSeverity) + ")"
		}
		if f.Reason != "" {
			text += " (dropped: " + f.Reason + ")"
		}
	}
	c.row("ok", "review", text)
	if kind == sdk.KindContext {
		sent, err := pipeline.LoadText(c.request.StateDir, result.Executions[len(result.Executions)-1].PromptID)
		if given := contextFence.FindStringSubmatch(sent); c.check("context", err) && given != nil {
			c.row("ok", "context", fmt.Sprintf("%d bytes reached the reviewer:\n%.500s", len(given[1]), given[1]))
		} else if err == nil {
			c.row("ok", "context", "it gave none for this change, on the branch "+c.request.Snapshot.Branch)
		}
	}
	return nil
}

// contextFence finds a stage's text in a prompt on the sample change, which has no commit message.
var contextFence = regexp.MustCompile(`(?s)<context-\w+>\n(.*)\n</context-\w+>`)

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
