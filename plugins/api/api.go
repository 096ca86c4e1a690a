// Package api is the executor that calls a model's own endpoint, with a small tool loop of its own.
//
// It speaks HTTP itself, because a typed client drops what providers add and want back: Gemini's
// thought signatures, OpenRouter's reasoning details and cost.
package api

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// New returns the executor.
func New() *sdk.Executor {
	return &sdk.Executor{
		Name: "api", Title: "API", Doc: "Calls a provider's API with your key, or a local model.",
		Options: agent.Schema[options](descriptions, map[string][]any{"protocol": {"chat", "messages", "responses"}}),
		Tools:   true, Writes: true, ReportsModel: true,
		Check: check, Open: open,
	}
}

type object = map[string]any

func check(ctx context.Context, setup sdk.Setup) (sdk.Ready, error) {
	t, err := resolve(setup.Options, setup.Model)
	if err == nil {
		_, err = t.fields(setup.Thinking)
	}
	if err != nil {
		return sdk.Ready{}, err
	}
	window := cmp.Or(t.askWindow(ctx), t.model.Window)
	ready := sdk.Ready{Warning: t.warning, ContextWindow: window, Price: t.model.Price}
	switch {
	case t.chosen:
		ready.Fingerprint = t.provider.name + "/" + t.id
		ready.Found = fmt.Sprintf("%s is set, so the model is %s", t.keyEnv, ready.Fingerprint)
	case t.keyEnv == "":
		ready.Found = "requests go to " + t.url.Host + " with no key"
	default:
		ready.Found = fmt.Sprintf("requests go to %s with the key in %s", t.url.Host, t.keyEnv)
	}
	return ready, nil
}

func open(_ context.Context, setup sdk.Setup) (sdk.Session, error) {
	c, err := newCall(setup)
	if err != nil {
		return sdk.Session{}, agent.Permanent(err.Error())
	}
	if c.tools.root, err = os.OpenRoot(setup.Root); err != nil {
		return sdk.Session{}, fmt.Errorf("open the files under review: %w", err)
	}
	session := sdk.Session{Prompt: c.run, Close: func() { _ = c.tools.root.Close() }, MarksCache: c.marks() != unmarked}
	if c.chosen {
		// The host asked for no model, so it needs this to hold the served one against.
		session.Model = c.describe(c.id)
	}
	return session, nil
}
