// Package acp is the executor that runs an agent over the Agent Client Protocol.
//
// The agent starts in the parent of the snapshot, so it finds none of the repository's config. It
// is refused every permission but to read the snapshot and, as a fixer, to edit it. What an agent
// does without asking is beyond a client's reach, unless a profile switches it off.
package acp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// New returns the executor for the agent that its options name.
func New() *sdk.Executor {
	e := executor("")
	e.Name, e.Title, e.Doc = "acp", "ACP", "Runs any agent that speaks the Agent Client Protocol."
	return e
}

// Gemini returns the executor with the profile for Gemini CLI chosen.
func Gemini() *sdk.Executor {
	e := executor(gemini)
	e.Name, e.Title, e.Doc = gemini, geminiTitle, "Runs Gemini CLI with your own login, over the Agent Client Protocol."
	return e
}

func executor(profile string) *sdk.Executor {
	return &sdk.Executor{
		Options: strings.Replace(sdk.Schema[options](), `"profile":{`, `"profile":{"enum":["gemini"],`, 1),
		Tools:   true, Writes: true, ReportsModel: true, Aliases: geminiAliases,
		Check: func(_ context.Context, raw sdk.Options, model string) (sdk.Ready, error) {
			o, err := readOptions(raw, profile)
			if err != nil {
				return sdk.Ready{}, err
			}
			return o.check(model)
		},
		Open: func(ctx context.Context, setup sdk.Setup) (sdk.Session, error) {
			o, err := readOptions(setup.Options, profile)
			if err != nil {
				return sdk.Session{}, agent.Permanent(err.Error())
			}
			return o.open(ctx, setup)
		},
	}
}

type options struct {
	Profile string   `json:"profile,omitempty" jsonschema:"An agent that empanel knows how to start and confine."`
	Command []string `json:"command,omitempty" jsonschema:"The program and its arguments, such as [opencode, acp]. A profile adds its own arguments after these."`
}

func readOptions(raw sdk.Options, profile string) (o options, err error) {
	o.Profile = profile
	if err := raw.Decode(&o); err != nil {
		return o, err
	}
	switch {
	case o.Command != nil:
	case o.Profile == gemini:
		o.Command = []string{gemini}
	default:
		return o, errors.New("no agent is named; set options.command, such as [opencode, acp], or use the executor gemini")
	}
	o.Command, err = agent.Command(o.Command, raw.Dir)
	return o, err
}

func (o options) check(model string) (sdk.Ready, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(agent.Whereabouts+geminiPolicy(true))))
	if o.Profile == gemini {
		path, err := agent.Find(o.Command[0], geminiTitle, geminiInstall)
		return sdk.Ready{Found: geminiTitle + " is at " + path, Fingerprint: digest}, errors.Join(err, geminiServes(model))
	}
	path, err := exec.LookPath(o.Command[0])
	if err != nil {
		return sdk.Ready{}, fmt.Errorf("%s was not found; install it, or correct options.command", o.Command[0])
	}
	return sdk.Ready{Found: "the agent is at " + path, Fingerprint: digest}, nil
}

func (o options) open(ctx context.Context, setup sdk.Setup) (_ sdk.Session, err error) {
	command := proc.Command{Args: o.Command, Dir: filepath.Dir(setup.Root), Env: os.Environ()}
	r := &run{setup: setup, title: filepath.Base(o.Command[0]), gemini: o.Profile == gemini, tools: map[string]*tool{}}
	if r.gemini {
		r.title = geminiTitle
		if err := prepareGemini(&command, setup); err != nil {
			return sdk.Session{}, err
		}
	}
	if r.Process, err = agent.Start(ctx, r.title, command); err != nil {
		return sdk.Session{}, err
	}
	version, err := r.begin(command.Dir)
	if err != nil {
		r.Close()
		return sdk.Session{}, err
	}
	return sdk.Session{Model: r.Model, AgentVersion: version, Prompt: r.prompt, Close: r.Close}, nil
}
