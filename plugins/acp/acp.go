// Package acp is the executor that runs an agent over the Agent Client Protocol.
//
// The agent starts in the parent of the snapshot, so it finds none of the repository's config. It
// is refused every permission but to read the snapshot and, as a fixer, to edit it. What an agent
// does without asking is beyond a client's reach, though for Gemini CLI a policy switches it off.
package acp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// New returns the executor for the agent that its options name.
func New() *sdk.Executor {
	e := executor(false)
	e.Name, e.Title, e.Doc = "acp", "ACP", "Runs any agent that speaks the Agent Client Protocol."
	return e
}

// Gemini returns the executor that knows how to start and confine Gemini CLI.
func Gemini() *sdk.Executor {
	e := executor(true)
	e.Name, e.Title, e.Aliases = "gemini", geminiTitle, geminiAliases
	e.Doc = "Runs Gemini CLI with your own key or login, over the Agent Client Protocol."
	return e
}

func executor(gemini bool) *sdk.Executor {
	return &sdk.Executor{
		Options: agent.Schema[options](descriptions, nil), Tools: true, Writes: true, ReportsModel: true,
		Check: func(_ context.Context, setup sdk.Setup) (sdk.Ready, error) { return check(setup, gemini) },
		Open:  func(ctx context.Context, setup sdk.Setup) (sdk.Session, error) { return open(ctx, setup, gemini) },
	}
}

type options struct {
	Command []string `json:"command,omitempty"`
}

var descriptions = map[string]string{
	"command": "The program and its arguments, such as [opencode, acp]. " +
		"For gemini the default is [gemini], and empanel's arguments follow.",
}

// program returns the agent's command, if it can serve the setup.
func program(setup sdk.Setup, gemini bool) ([]string, error) {
	var o options
	var unfit error
	if gemini {
		o.Command, unfit = []string{"gemini"}, geminiTakes(setup)
	}
	if err := errors.Join(setup.Options.Decode(&o), unfit); err != nil {
		return nil, err
	}
	if o.Command == nil {
		return nil, errors.New("no agent is named; " +
			"set options.command, such as [opencode, acp], or use the executor gemini")
	}
	return agent.Command(o.Command, setup.Options.Dir)
}

func check(setup sdk.Setup, gemini bool) (sdk.Ready, error) {
	command, err := program(setup, gemini)
	if err != nil {
		return sdk.Ready{}, err
	}
	path, err := agent.Find(command[0], "gemini", geminiInstall)
	digest := sha256.Sum256([]byte(agent.Whereabouts + geminiPolicy(true)))
	ready := sdk.Ready{Fingerprint: fmt.Sprintf("%x", digest)}
	uses := "a login of its own, which empanel cannot see"
	if gemini {
		uses, ready.Warning = geminiLogin()
	}
	ready.Found = agent.Found("the agent", path, uses)
	return ready, err
}

func open(ctx context.Context, setup sdk.Setup, gemini bool) (sdk.Session, error) {
	args, err := program(setup, gemini)
	if err != nil {
		return sdk.Session{}, agent.Permanent(err.Error())
	}
	title, command := filepath.Base(args[0]), proc.Command{Args: args, Dir: filepath.Dir(setup.Root)}
	if gemini {
		title = geminiTitle
		if err := prepareGemini(&command, setup); err != nil {
			return sdk.Session{}, err
		}
	}
	r := &run{setup: setup, gemini: gemini, tools: map[string]*tool{}}
	if r.Process, err = agent.Start(ctx, title, setup, command); err != nil {
		return sdk.Session{}, err
	}
	version, err := r.begin(command.Dir)
	if err != nil {
		r.Close()
		return sdk.Session{}, err
	}
	return sdk.Session{Model: r.Model, AgentVersion: version, Prompt: r.prompt, Close: r.Close}, nil
}
