package pipeline

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/panel"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
)

// Installed is a plugin that config can name.
type Installed panel.Installed

// Health is the state of an executor with one model and thinking level.
type Health panel.Health

// NoAgentError says that no executor is configured and none of the usual ones can work.
type NoAgentError struct {
	// Problems says why, for each executor that was tried.
	Problems []string
}

func (e *NoAgentError) Error() string {
	return "no agent or model key was found; set one up, or name an executor with --executor:\n  " +
		strings.Join(e.Problems, "\n  ")
}

// Plugins starts every plugin and asks what it is. It needs only the request's Config and Builtins.
func Plugins(ctx context.Context, request Request) []Installed {
	f := request.finder()
	defer f.Close()
	return twin.Of[[]Installed](f.Installed(ctx))
}

// Check checks the config against its plugins, as a dry run would, and returns what a report would
// note. It needs no snapshot.
func Check(ctx context.Context, request Request) (notes []string, err error) {
	if request.Config, err = request.Config.Complete(); err != nil {
		return nil, err
	}
	request.DryRun = true
	f := request.finder()
	defer f.Close()
	_, err = f.Pipeline(ctx)
	return slices.Concat(request.Notes, request.Config.Notes, f.Notes()), err
}

// Examine checks the config against its plugins, as a run would, and then opens each executor
// without a prompt. It spends no tokens and needs no snapshot. The error is what a run would stop at.
func Examine(ctx context.Context, request Request) (_ []Health, err error) {
	if request.Config, err = request.Config.Complete(); err != nil {
		return nil, err
	}
	f := request.finder()
	defer f.Close()
	health, err := f.Examine(ctx)
	return twin.Of[[]Health](health), err
}

// Sandbox says what proofs would run in, with the keys of a prove stage, or why none can run.
func Sandbox(ctx context.Context, keys config.Proofs) (string, error) {
	text, _ := json.Marshal(keys)
	return (&stage.Stage{Config: text}).FindSandbox(ctx)
}
