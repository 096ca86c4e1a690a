package pipeline

import (
	"context"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/panel"
)

type (
	// Installed is a plugin that config can name.
	Installed = panel.Installed
	// Health is the state of an executor with one model and thinking level.
	Health = panel.Health
	// NoAgentError says that no executor is configured and none of the usual ones can work.
	NoAgentError = panel.NoAgentError
)

// Plugins starts every plugin and asks what it is. It needs only the request's Config and Builtins.
func Plugins(ctx context.Context, request Request) []Installed {
	f := request.finder()
	defer f.Close()
	return f.Installed(ctx)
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
	_, err = f.Pipeline(ctx, request.Recheck)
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
	return f.Examine(ctx)
}
