package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// Context returns the stage that shows reviewers what a program prints.
func Context() *sdk.Stage {
	s := newStage("Runs a program, and shows the reviewers what it prints.")
	s.Context = func(ctx context.Context, change sdk.Change) (string, error) {
		out, err := runStage(ctx, change, nil)
		return out.stdout, err
	}
	return s
}

// Filter returns the stage that takes its verdicts from a program.
func Filter() *sdk.Stage {
	s := newStage("Runs a program that drops findings or changes their severity.")
	s.Filter = func(ctx context.Context, change sdk.Change, findings []sdk.Candidate) ([]sdk.Verdict, error) {
		out, err := runStage(ctx, change, findings)
		if err != nil {
			return nil, err
		}
		var answer struct {
			Verdicts json.RawMessage
			Error    any
		}
		var verdicts []sdk.Verdict
		if err = json.Unmarshal([]byte(out.stdout), &answer); err == nil && answer.Verdicts == nil {
			err = errors.New(`it has no "verdicts"`)
		} else if err == nil && answer.Error != nil && answer.Error != "" {
			err = errors.New(`it has an "error"`)
		} else if err == nil {
			err = json.Unmarshal(answer.Verdicts, &verdicts)
		}
		if err != nil {
			return nil, fmt.Errorf(`the program's output cannot be read (%w); it must print one object such as `+
				`{"verdicts": [{"id": ID, "drop": REASON}]}, and all else to standard error%s`, err, out.tail())
		}
		return verdicts, nil
	}
	return s
}

type stageOptions struct {
	Command []string `json:"command"`
}

func newStage(doc string) *sdk.Stage {
	const about = "The program and its arguments. No shell reads them. " +
		"A program with a slash, and a file that starts with ./ or ../, are relative to the config file."
	return &sdk.Stage{
		Name: "command", Version: "1", Doc: doc, Checkout: true,
		Options: agent.Schema[stageOptions](map[string]string{"command": about}, nil),
		Check: func(_ context.Context, raw sdk.Options) error {
			_, err := stageCommand(raw)
			return err
		},
	}
}

func stageCommand(raw sdk.Options) ([]string, error) {
	var o stageOptions
	if err := raw.Decode(&o); err != nil {
		return nil, err
	}
	args, err := agent.Command(o.Command, raw.Dir)
	if err != nil {
		return nil, err
	}
	// So that a script which is shared with its config runs in any repository.
	for i, arg := range args {
		if file := filepath.Join(raw.Dir, arg); strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../") {
			if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
				args[i] = file
			}
		}
	}
	args[0], err = findProgram(args[0])
	return args, err
}

// stageInput is what a program reads from its standard input.
type stageInput struct {
	Base     string          `json:"base"`
	Head     string          `json:"head"`
	Branch   string          `json:"branch"`
	Root     string          `json:"root"`
	Files    []stageFile     `json:"files"`
	Findings []sdk.Candidate `json:"findings,omitempty"`
}

type stageFile struct {
	Path    string `json:"path"`
	OldPath string `json:"old_path"`
	Change  string `json:"change"`
	Type    string `json:"type"`
	Diff    string `json:"diff"`
}

// runStage gives an error unless the program did its work.
func runStage(ctx context.Context, c sdk.Change, findings []sdk.Candidate) (output, error) {
	args, err := stageCommand(c.Options)
	if err != nil {
		return output{}, err
	}
	in := stageInput{c.Base, c.Head, c.Branch, c.Root, []stageFile{}, findings}
	for _, file := range c.Files {
		in.Files = append(in.Files, stageFile(file))
	}
	input, _ := json.Marshal(in) // It holds only text and numbers.
	out, err := run(ctx, args, c.Checkout, string(input)+"\n")
	name := filepath.Base(args[0])
	switch {
	case err != nil:
		return output{}, err
	case out.death != nil:
		return output{}, fmt.Errorf("%s was killed (%w)%s", name, out.death, out.tail())
	case out.code != 0:
		return output{}, fmt.Errorf("%s exited with code %d%s", name, out.code, out.tail())
	}
	for line := range strings.Lines(out.stderr) {
		if trace.MatchString(line) {
			return output{}, fmt.Errorf("%s exited with code 0, but something in it crashed%s", name, out.tail())
		}
	}
	return out, nil
}
