// Package agent holds what is common to the executors that run an agent's command.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/empanel-dev/empanel/sdk"
)

// Whereabouts ends the system prompt of an agent that is started in the parent of the snapshot.
const Whereabouts = "\n\nThe repository is the folder `repo` in the working directory, " +
	"so a path that the diff shows as `a/b.py` is `repo/a/b.py` to your tools. " +
	"Touch nothing outside that folder. In your answer, give paths as the diff shows them.\n"

// Schema is [sdk.Schema] for options whose descriptions are too long for a struct tag. Both maps are
// keyed by an option's name.
func Schema[T any](descriptions map[string]string, choices map[string][]any) string {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err)
	}
	for name, option := range schema.Properties {
		if option.Description, option.Enum = descriptions[name], choices[name]; option.Description == "" {
			panic("the option " + name + " has no description")
		}
	}
	text, _ := json.Marshal(schema) // It holds only strings and lists.
	return string(text)
}

// Command checks the option `command`, and resolves a program's path against the config's folder.
func Command(command []string, dir string) ([]string, error) {
	if len(command) == 0 || command[0] == "" {
		return nil, errors.New("options.command names no program; give the program first, then its arguments")
	}
	if program := command[0]; filepath.Base(program) != program && !filepath.IsAbs(program) {
		return append([]string{filepath.Join(dir, program)}, command[1:]...), nil
	}
	return command, nil
}

// Find returns the path of an agent's program, or says how to install it if it has the usual name.
// The host puts the executor's name before the error.
func Find(program, usual, install string) (string, error) {
	path, err := exec.LookPath(program)
	switch {
	case err == nil:
		return path, nil
	case program == usual:
		return "", fmt.Errorf("not on PATH; install it with `%s`, or set options.command", install)
	}
	return "", fmt.Errorf("options.command names %s, which was not found; install it, or correct the name", program)
}

// families tells the provider of an id that was given without one.
var families = map[string]*regexp.Regexp{
	"anthropic": regexp.MustCompile(`^(claude-|(sonnet|opus|haiku|fable)\b)`),
	"deepseek":  regexp.MustCompile(`^deepseek-`),
	"google":    regexp.MustCompile(`^(gemini-|(pro|flash|flash-lite)$)`),
	"openai":    regexp.MustCompile(`^(gpt-|o\d)`),
}

// Serves returns an error if the model belongs to none of the agent's providers.
func Serves(title, model string, providers ...string) error {
	provider, id := sdk.SplitModel(strings.ToLower(model))
	for name, family := range families {
		if provider == "" && family.MatchString(id) {
			provider = name
		}
	}
	if provider == "" || slices.Contains(providers, provider) {
		return nil
	}
	return fmt.Errorf("%s runs models of %s, and %s is one of %s; choose another model or executor",
		title, providers[0], model, provider)
}

// Failed is a failure that the host may recover from.
func Failed(format string, args ...any) sdk.Failure {
	return sdk.Failure{Reason: sdk.StopError, Message: fmt.Sprintf(format, args...)}
}

// usedUp matches the words for an allowance that takes hours or days to return. Agents drop the provider's codes.
var usedUp = Pattern(`(?i)(usage|spend(ing)?)[ _]?limit|(monthly|weekly|daily|today's) .{0,40}(allowance|limit|quota)` +
	`|hit your (session )?limit`)

// Refused is a failure that a provider or an agent reported. Its words may show that it is permanent.
func Refused(message string, permanent bool) sdk.Failure {
	wait, _ := sdk.IsLimited(message)
	permanent = permanent || sdk.IsPermanent(message) || wait == 0 && usedUp().MatchString(message)
	return sdk.Failure{Reason: sdk.StopError, Message: message, Permanent: permanent}
}

// Permanent is a failure that the same call would meet again.
func Permanent(message string) sdk.Failure {
	return sdk.Failure{Reason: sdk.StopError, Message: message, Permanent: true}
}

// Permanentf is [Permanent] with a format.
func Permanentf(format string, args ...any) sdk.Failure {
	return Permanent(fmt.Sprintf(format, args...))
}

// Stopped is the failure of a call whose context has ended.
func Stopped(ctx context.Context) sdk.Failure {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return sdk.Failure{Reason: sdk.StopTimeout, Message: "the call passed its deadline"}
	}
	return sdk.Failure{Reason: sdk.StopAborted, Message: "the call was cancelled"}
}

// Compacted is the failure of a review whose agent has summed up its context to make room.
func Compacted(title string) sdk.Failure {
	return sdk.Failure{Reason: sdk.StopLength, Message: title + " ran out of context and compacted it, " +
		"so the answer would rest on a summary; use a model with a larger context, or lower max_shard_tokens"}
}

// Failures that read the same for every agent.
var (
	NoText  = Failed("the model's answer has no text")
	TooLong = sdk.Failure{Reason: sdk.StopLength, Message: "the answer was cut by the model's token limit"}
)
