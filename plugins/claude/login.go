package claude

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
)

// status is the answer of `claude auth status`.
type status struct {
	LoggedIn                                                *bool
	AuthMethod, APIProvider, APIKeySource, SubscriptionType string
}

// askLogin says which login or key Claude Code will use. uses is empty if its answer cannot be read.
func askLogin(ctx context.Context, command []string) (uses, warning string, err error) {
	var s status
	said := agent.Ask(ctx, command, "--restricted", "auth", "status")
	_ = json.NewDecoder(strings.NewReader(said[max(0, strings.Index(said, "{")):])).Decode(&s)
	variable := agent.FirstSet("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
	switch {
	case s.LoggedIn != nil && !*s.LoggedIn:
		return "", "", errors.New("not logged in; " + login)
	case s.APIProvider != "" && s.APIProvider != "firstParty":
		uses = "your credentials for " + s.APIProvider
	case variable != "":
		// Without a terminal it takes the variable unasked, and its status then leaves out the login.
		if uses = variable; hasLogin() {
			warning = agent.Overrides(variable, "your Claude login")
		}
	case s.APIKeySource != "":
		uses = "the key from " + s.APIKeySource
	case os.Getenv("CLAUDE_CODE_OAUTH_TOKEN") != "":
		uses = "the Claude login in CLAUDE_CODE_OAUTH_TOKEN"
	case s.SubscriptionType != "":
		uses = "your Claude login (" + s.SubscriptionType + " plan)"
	case s.AuthMethod != "":
		uses = "your stored login (" + s.AuthMethod + ")"
	}
	return uses, warning, nil
}

// hasLogin reads the account's record too, because on macOS the login itself is in the keychain.
func hasLogin() bool {
	var stored struct{ ClaudeAiOauth, OauthAccount *struct{} }
	agent.ReadJSON(filepath.Join(agent.Home("CLAUDE_CONFIG_DIR", ".claude"), ".credentials.json"), &stored)
	agent.ReadJSON(filepath.Join(agent.Home("CLAUDE_CONFIG_DIR", ""), ".claude.json"), &stored)
	return stored.ClaudeAiOauth != nil || stored.OauthAccount != nil || os.Getenv("CLAUDE_CODE_OAUTH_TOKEN") != ""
}
