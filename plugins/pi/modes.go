package pi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

const login = "run `pi` and type /login, or set the provider's API key variable; " +
	"`pi --list-models` shows what can be used"

// state is what Pi has resolved. It is the answer to get_state; the guard adds Unlisted.
type state struct {
	Model         model
	ThinkingLevel string
	Unlisted      bool
}

type model struct {
	Provider, ID, API, BaseURL string
	ContextWindow, MaxTokens   int
	Cost                       struct{ Input, Output, CacheRead, CacheWrite float64 }
	Compat                     struct {
		CacheControlFormat              string
		SupportsExplicitPromptCacheMode bool
	}
}

func (s state) resolved() *sdk.Model {
	m := &sdk.Model{Provider: s.Model.Provider, ID: s.Model.ID, Thinking: s.ThinkingLevel, Unlisted: s.Unlisted}
	if !s.Unlisted { // Pi gives an id that it does not know the figures of a sibling.
		m.ContextWindow, m.MaxTokens, m.Price = s.Model.ContextWindow, s.Model.MaxTokens, sdk.Price(s.Model.Cost)
	}
	return m
}

// openRPC starts Pi and asks what it has resolved.
func openRPC(ctx context.Context, command proc.Command, setup sdk.Setup) (sdk.Session, error) {
	r, err := start(ctx, command, setup)
	if err != nil {
		return sdk.Session{}, err
	}
	current, err := r.resolve()
	if err != nil {
		r.Close()
		return sdk.Session{}, err
	}
	r.rpc, r.Model = true, current.resolved()
	return sdk.Session{
		Model: r.Model, MarksCache: current.Model.cachesByMarks(), Close: r.Close,
		Prompt: func(ctx context.Context, prompt sdk.Prompt) sdk.Outcome { return r.promptRPC(ctx, setup, prompt) },
	}, nil
}

func (r *run) promptRPC(ctx context.Context, setup sdk.Setup, prompt sdk.Prompt) sdk.Outcome {
	defer context.AfterFunc(ctx, r.Kill)()
	text, err := share(setup, prompt, false)
	if err != nil {
		return agent.Failed("%v", err)
	}
	r.Tell(map[string]any{"id": "prompt", "type": "prompt", "message": text})
	return r.outcome(ctx, r.follow(ctx, prompt))
}

func (r *run) resolve() (*state, error) {
	var current state
	var available struct{ Models []model }
	waiting := map[string]any{"get_state": &current, "get_available_models": &available}
	r.Tell(map[string]any{"id": "get_state", "type": "get_state"},
		map[string]any{"id": "get_available_models", "type": "get_available_models"})
	for len(waiting) > 0 {
		e, ok := r.next()
		if !ok {
			return nil, r.exitFailure(r.wait())
		}
		into := waiting[e.ID]
		if e.Type != "response" || into == nil {
			continue
		}
		if !e.Success {
			return nil, fmt.Errorf("%s failed: %s", e.ID, e.Error)
		}
		if err := json.Unmarshal(e.Data, into); err != nil {
			return nil, fmt.Errorf("read Pi's answer to %s: %w", e.ID, err)
		}
		delete(waiting, e.ID)
	}
	m := current.Model
	if m.ID == "" || m.Provider == "unknown" {
		return nil, agent.Permanent("Pi has no model to use; " + login)
	}
	if !slices.ContainsFunc(available.Models, func(a model) bool { return a.Provider == m.Provider }) {
		return nil, agent.Permanentf("Pi is not logged in to %s; %s", m.Provider, login)
	}
	same := func(a model) bool { return a.Provider == m.Provider && a.ID == m.ID }
	current.Unlisted = !slices.ContainsFunc(available.Models, same)
	return &current, nil
}

// promptJSON makes the whole call in Pi's one-shot mode.
func promptJSON(ctx context.Context, command proc.Command, setup sdk.Setup, prompt sdk.Prompt) sdk.Outcome {
	text, err := share(setup, prompt, true) // Pi trims its standard input.
	if err != nil {
		return agent.Failed("%v", err)
	}
	r, err := start(ctx, command, setup)
	if err != nil {
		return agent.Permanent(err.Error())
	}
	defer r.Close()
	r.Send(text)
	exit := r.follow(ctx, prompt)

	// The stream has no limits or prices, and before Pi 1 no thinking level, so the guard notes them.
	var noted state
	if agent.ReadJSON(statePath(setup), &noted) {
		if m := noted.resolved(); r.Model != nil && m.String() == r.Model.String() {
			m.Served, m.Thinking = r.Model.Served, cmp.Or(r.Model.Thinking, m.Thinking)
			r.Model = m
		}
	}
	if (r.Model == nil || r.Model.Thinking == "") && strings.Contains(r.Stderr(), "Invalid thinking level") {
		r.Fail(agent.Permanentf("this Pi has no thinking level %q and used another; "+
			"choose a lower one, or upgrade with `%s`", setup.Thinking, install))
	}
	return r.outcome(ctx, exit)
}

func statePath(setup sdk.Setup) string { return filepath.Join(setup.Scratch, "state.json") }
