package codex

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
)

var envKey = agent.Pattern(`\benv_key\s*=\s*["']?([A-Z_][A-Z0-9_]*)\b`)

// askLogin says which login or key Codex will use. It asks Codex only if a stored one is needed, since
// the answer takes no account of a key in the environment. uses is empty if that answer cannot be read.
func (o options) askLogin(ctx context.Context) (uses, warning string, err error) {
	if provider := cmp.Or(o.provider(), "openai"); provider != "openai" {
		for _, setting := range slices.Backward(o.Config) {
			name := envKey().FindStringSubmatch(setting)
			if name != nil && strings.HasPrefix(strings.ToLower(setting), "model_providers."+provider) {
				return name[1] + " for " + provider, "", nil
			}
		}
		return "what options.config gives for " + provider, "", nil
	}
	if variable := agent.FirstSet("CODEX_API_KEY", "CODEX_ACCESS_TOKEN"); variable != "" {
		var stored struct{ Tokens *struct{} }
		agent.ReadJSON(filepath.Join(agent.Home("CODEX_HOME", ".codex"), "auth.json"), &stored)
		if stored.Tokens != nil && variable == "CODEX_API_KEY" {
			warning = agent.Overrides(variable, "your ChatGPT login")
		}
		return variable, warning, nil
	}
	// The answer holds a part of a stored key, so none of it is passed on.
	switch said := agent.Ask(ctx, o.Command, append(flagged(o.Config), "login", "status")...); {
	case strings.Contains(said, "Not logged in"):
		return "", "", errors.New("not logged in; " + login)
	case strings.Contains(said, "using ChatGPT"):
		uses = "your ChatGPT login"
	case strings.Contains(said, "API key"):
		uses = "the key that `codex login` stored"
	default:
		return "", "", nil
	}
	if agent.FirstSet("OPENAI_API_KEY") != "" {
		uses += ", and not OPENAI_API_KEY"
	}
	return uses, "", nil
}
