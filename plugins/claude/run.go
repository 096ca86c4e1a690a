package claude

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

type object = map[string]any

// state joins Claude Code's answers to initialize and get_settings.
type state struct {
	Version string `json:"claude_code_version"`
	Account struct{ TokenSource, APIKeySource, APIProvider string }
	Applied struct{ Model, Effort string }
}

// run is one Claude Code process, and what it has said.
type run struct {
	*agent.Process
	transcript
}

// open starts Claude Code and asks what it has resolved.
func open(ctx context.Context, setup sdk.Setup) (sdk.Session, error) {
	command, err := prepare(setup)
	if err != nil {
		return sdk.Session{}, err
	}
	process, err := agent.Start(ctx, title, setup, command)
	if err != nil {
		return sdk.Session{}, err
	}
	r := &run{process, transcript{Transcript: agent.Transcript{MayCompact: setup.Write}}}
	s, err := r.ask("initialize", "get_settings")
	if err == nil {
		r.Model, err = s.resolved(setup.Thinking)
	}
	if err != nil {
		r.Close()
		return sdk.Session{}, err
	}
	return sdk.Session{Model: r.Model, AgentVersion: s.Version, Prompt: r.prompt, Close: r.Close}, nil
}

func (r *run) ask(questions ...string) (s state, err error) {
	for _, question := range questions {
		r.Tell(object{"type": "control_request", "request_id": question, "request": object{"subtype": question}})
		var e struct {
			Response struct {
				ID       string `json:"request_id"`
				Error    string
				Response *state
			}
		}
		for e.Response.ID != question {
			e.Response.Response = &s
			if ok, err := r.Next(&e); err != nil {
				return s, err
			} else if !ok {
				return s, r.unfinished(r.Finish(agent.Linger))
			}
		}
		if e.Response.Error != "" {
			return s, agent.Permanentf("%s refused %s (%s); upgrade it with `%s`",
				title, question, e.Response.Error, install)
		}
	}
	return s, nil
}

func (s state) resolved(thinking string) (*sdk.Model, error) {
	m := &sdk.Model{ID: s.Applied.Model, Thinking: s.Applied.Effort}
	if s.Account.APIProvider == "firstParty" {
		m.Provider = "anthropic"
		if s.Account.TokenSource == "none" && s.Account.APIKeySource == "" {
			return nil, agent.Permanent(title + " is not logged in; " + login)
		}
	}
	if m.ID == "" {
		return nil, agent.Permanent(title + " did not name its model; upgrade it with `" + install + "`")
	}
	if m.Thinking == "" && thinking != "" && thinking != "off" {
		return nil, agent.Permanentf("%s would ignore thinking %s for %s; leave thinking out, or choose a newer model",
			title, thinking, m.ID)
	}
	return m, nil
}

func (r *run) prompt(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
	defer context.AfterFunc(ctx, r.Kill)()
	r.Tell(object{"type": "user", "message": object{"role": "user", "content": prompt.Text}})
	return r.outcome(ctx, agent.Follow(r.Process, &r.Transcript, func(e event) bool {
		if progress := r.add(e); progress != (sdk.Progress{}) {
			prompt.Report(progress)
		}
		return r.result != nil
	}))
}

// outcome judges the call. A result's subtype says "success" after an API error too, so it is not read.
func (r *run) outcome(ctx context.Context, exit error) sdk.Outcome {
	var f sdk.Failure
	switch result := r.result; {
	case ctx.Err() != nil:
		f = agent.Stopped(ctx)
	case r.Failure != nil:
		f = *r.Failure
	case result != nil && result.IsError:
		f = result.failure()
	case result == nil || exit != nil && !errors.Is(exit, agent.ErrLingered):
		f = r.unfinished(exit)
	case result.StopReason == "max_tokens":
		f = agent.TooLong
	case result.StopReason != "end_turn":
		f = agent.Failed("the model did not finish its answer (stop reason %s)", cmp.Or(result.StopReason, "missing"))
	case strings.TrimSpace(result.Result) == "":
		f = agent.NoText
	default:
		return sdk.Success{Diagnostics: r.Diagnostics, Text: r.continued + result.Result}
	}
	r.endText()
	return r.Diagnose(f)
}

func (r *run) unfinished(exit error) sdk.Failure {
	if said := r.Said(); strings.Contains(said, "unknown option") {
		return agent.Permanentf("this %s is too old (%s); upgrade it with `%s`", title, said, install)
	}
	return r.Unfinished(exit)
}
