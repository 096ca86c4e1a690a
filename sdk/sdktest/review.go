package sdktest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/rogpeppe/go-internal/diff"

	"github.com/empanel-dev/empanel/sdk"
)

// Fixture is a change, and all else that the host would give a reviewer or a stage.
type Fixture struct {
	// Before and After map each path to its text. A path that only one has is added or deleted.
	Before, After map[string]string
	// Options and Prompt are the plugin's settings in config, and Dir is the config's folder.
	Options     map[string]any
	Prompt, Dir string
	// Branch is for a stage.
	Branch string
	// Answer scripts the model's answer to a call. Covered is filled in. Without it, a call is an error.
	Answer func(sdk.Call) sdk.Answer
}

// The host's limits.
const (
	maxSteps = 16
	maxCalls = 64
)

// Review runs a reviewer on the fixture over real gRPC, and returns its findings as it gave them.
// The error is one for which the host would refuse the options or call the review incomplete.
func Review(t testing.TB, reviewer *sdk.Reviewer, fixture Fixture) ([]sdk.Finding, error) {
	t.Helper()
	client := sdk.NewClient(serve(t, reviewer))
	in := sdk.Input{Label: reviewer.Name, Root: fixture.write(t), Files: fixture.files(), Prompt: fixture.Prompt}
	if reviewer.Checkout {
		in.Checkout = fixture.write(t)
	}
	var err error
	if in.Options, err = fixture.options(reviewer.Options); err != nil {
		return nil, fmt.Errorf("options: %w", err)
	}
	if _, err := client.Check(t.Context(), sdk.Setup{Options: in.Options}); err != nil {
		return nil, err
	}
	for range maxSteps {
		next, err := client.Step(t.Context(), in)
		switch next := next.(type) {
		case sdk.Done:
			return accept(in, next)
		case sdk.Ask:
			in.State = next.State
			in.Answers, err = fixture.answers(in, next.Calls)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the reviewer was not done after %d steps", maxSteps)
}

// write makes a copy of the head.
func (f Fixture) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	for name, text := range f.After {
		must(t, root.MkdirAll(filepath.Dir(name), 0o755))
		must(t, root.WriteFile(name, []byte(text), 0o644))
	}
	return dir
}

func (f Fixture) files() []sdk.File {
	all := map[string]string{}
	maps.Copy(all, f.Before)
	maps.Copy(all, f.After)
	var files []sdk.File
	for _, name := range slices.Sorted(maps.Keys(all)) {
		before, existed := f.Before[name]
		after, exists := f.After[name]
		file := sdk.File{Path: name, Type: "file", Change: "modified"}
		switch {
		case !existed:
			file.Change = "added"
		case !exists:
			file.Change = "deleted"
		case before == after:
			continue
		}
		if _, hunks, ok := strings.Cut(string(diff.Diff("a", []byte(before), "b", []byte(after))), "\n@@"); ok {
			file.Diff = "@@" + hunks
		}
		files = append(files, file)
	}
	return files
}

func (f Fixture) options(schemaText string) (options sdk.Options, err error) {
	options.Dir = f.Dir
	switch {
	case schemaText == "" && len(f.Options) > 0:
		return options, errors.New("the plugin takes none")
	case schemaText == "":
		return options, nil
	case len(f.Options) > 0:
		options.JSON, err = json.Marshal(f.Options)
	}
	value := map[string]any{}
	var schema jsonschema.Schema
	if err := errors.Join(err, options.Decode(&value), json.Unmarshal([]byte(schemaText), &schema)); err != nil {
		return options, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return options, err
	}
	return options, resolved.Validate(value)
}

func (f Fixture) answers(in sdk.Input, calls []sdk.Call) ([]sdk.Answer, error) {
	if len(calls) == 0 || len(calls) > maxCalls {
		return nil, fmt.Errorf("the reviewer asked for %d calls; it may ask for 1 to %d", len(calls), maxCalls)
	}
	if f.Answer == nil {
		return nil, errors.New("the reviewer asked for a call, and the fixture has no Answer")
	}
	var answers []sdk.Answer
	for _, call := range calls {
		for _, name := range call.Files {
			if !slices.Contains(in.Paths(), name) {
				return nil, fmt.Errorf("the reviewer asked about %q, which is not one of its files", name)
			}
		}
		answer := f.Answer(call)
		if !call.Text {
			if answer.Covered = call.Files; len(call.Files) == 0 {
				answer.Covered = in.Paths()
			}
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

func accept(in sdk.Input, done sdk.Done) ([]sdk.Finding, error) {
	if covered := slices.Compact(slices.Sorted(slices.Values(done.Covered))); !slices.Equal(covered, in.Paths()) {
		return nil, fmt.Errorf("the reviewer covered %q, and was given %q", covered, in.Paths())
	}
	for i, f := range done.Findings {
		known := sdk.Severity(strings.ToLower(string(f.Severity))).Rank() > 0
		if f.Path == "" || strings.TrimSpace(f.Title) == "" || !known || f.Line < 0 || f.Confidence < 0 ||
			f.Confidence > 100 {
			return nil, fmt.Errorf("finding %d needs a path, a title, a known severity, "+
				"and a line and confidence in range: %+v", i+1, f)
		}
	}
	return done.Findings, nil
}
