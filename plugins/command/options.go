package command

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/reviewdog/errorformat"
	"github.com/reviewdog/errorformat/fmts"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

type options struct {
	Command      []string     `json:"command"`
	Format       string       `json:"format"`
	Errorformat  []string     `json:"errorformat,omitempty"`
	Filter       string       `json:"filter,omitempty"`
	Severity     sdk.Severity `json:"severity,omitempty"`
	ExitCodes    []int        `json:"exit_codes,omitempty"`
	CrashPattern string       `json:"crash_pattern,omitempty"`
	PassFiles    bool         `json:"pass_files,omitempty"`
	Dir          string       `json:"dir,omitempty"`
}

var descriptions = map[string]string{
	"command": "The program and its arguments. No shell reads them. " +
		"A program with a slash is relative to the config file.",
	"format": "What the program prints.",
	"errorformat": "For format errorformat: patterns, or names such as govet. " +
		"The default reads FILE:LINE[:COLUMN]: MESSAGE.",
	"filter":        "Keep diagnostics on added lines (the default), anywhere in changed files, or all.",
	"severity":      "The severity of a diagnostic that has none. The default is medium.",
	"exit_codes":    "The exit codes, besides 0, that mean that something was found. The default is 1.",
	"crash_pattern": "A regular expression for a line of output that shows that the program could not do its work.",
	"pass_files":    "Add the changed files to the arguments.",
	"dir":           "The folder to run in, from the repository's root.",
}

var choices = map[string][]any{
	"format":   {"sarif", "rdjson", "rdjsonl", "errorformat", "findings"},
	"filter":   {"lines", "files", "all"},
	"severity": {"critical", "high", "medium", "low"},
}

// linter is the options, checked and ready to run.
type linter struct {
	options
	patterns *errorformat.Errorformat
	crash    *regexp.Regexp
}

func load(raw sdk.Options) (*linter, error) {
	l := &linter{options: options{Filter: "lines", Severity: sdk.Medium, ExitCodes: []int{1}}}
	err := raw.Decode(&l.options)
	if err == nil {
		l.Command, err = agent.Command(l.Command, raw.Dir)
	}
	switch {
	case err != nil:
		return nil, err
	case l.Dir != "" && !filepath.IsLocal(l.Dir):
		return nil, fmt.Errorf("options.dir %q is not a folder inside the repository; "+
			"give it from the root, such as services/api", l.Dir)
	case len(l.Errorformat) > 0 && l.Format != "errorformat":
		return nil, fmt.Errorf("options.errorformat has no use with format %s; remove it, or set format: errorformat",
			l.Format)
	}
	if l.Command[0], err = findProgram(l.Command[0]); err != nil {
		return nil, err
	}
	if l.CrashPattern != "" {
		if l.crash, err = regexp.Compile(l.CrashPattern); err != nil {
			return nil, fmt.Errorf("options.crash_pattern: %w", err)
		}
	}
	l.patterns, err = compilePatterns(l.Errorformat)
	return l, err
}

// findProgram never looks in the checkout, where the change could supply the program.
func findProgram(name string) (string, error) {
	advice := "install it, or give its path"
	if strings.Contains(name, " ") {
		advice = "give each argument as an item of its own, since no shell splits them"
	}
	program, err := exec.LookPath(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("options.command: there is no program at %s; %s", name, advice)
	} else if err != nil {
		return "", fmt.Errorf("options.command: %w; %s", err, advice)
	}
	return program, nil
}

func compilePatterns(entries []string) (*errorformat.Errorformat, error) {
	if len(entries) == 0 {
		entries = []string{"%f:%l:%c: %m", "%f:%l: %m"}
	}
	named := fmts.DefinedFmts()
	var patterns []string
	for _, entry := range entries {
		if strings.Contains(entry, "%") {
			patterns = append(patterns, entry)
		} else if format, ok := named[strings.ToLower(entry)]; ok {
			patterns = append(patterns, format.Errorformat...)
		} else {
			return nil, fmt.Errorf("options.errorformat: %q is neither a pattern nor one of %s",
				entry, strings.Join(slices.Sorted(maps.Keys(named)), ", "))
		}
	}
	compiled, err := errorformat.NewErrorformat(patterns)
	if err != nil {
		return nil, fmt.Errorf("options.errorformat: %w", err)
	}
	return compiled, nil
}

// golangci also knows `go tool golangci-lint`.
func (l *linter) golangci() bool {
	return slices.ContainsFunc(l.Command, func(arg string) bool { return strings.Contains(arg, "golangci-lint") })
}
