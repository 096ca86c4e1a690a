package acp

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

const (
	geminiTitle   = "Gemini CLI"
	geminiInstall = "npm install --global @google/gemini-cli"
)

var geminiAliases = map[string]string{
	"auto": "gemini-*", "pro": "gemini-*-pro*", "flash-lite": "gemini-*-flash-lite*",
	// No star at the end, or a fall back to flash-lite would pass.
	"flash": "gemini-*-flash",
	// With an API key it picks this model's variant for custom tools.
	"gemini-3.1-pro-preview": "gemini-3.1-pro-preview-customtools",
}

func geminiTakes(setup sdk.Setup) error {
	if setup.Thinking != "" {
		return fmt.Errorf("%s takes no thinking level and would ignore %s; "+
			"leave thinking out, or set `thinking: default` where this executor is used", geminiTitle, setup.Thinking)
	}
	return agent.Serves(geminiTitle, setup.Model, "google", "gemini")
}

// geminiPolicy takes away the tools that it would use without asking, such as web search and
// sub-agents. A fixer's edits are put to the client, which checks their paths.
func geminiPolicy(write bool) string {
	const rule = "[[rule]]\ntoolName = %s\ndecision = %q\npriority = %d\n"
	policy := fmt.Sprintf(rule, `"*"`, "deny", 1) +
		fmt.Sprintf(rule, `["read_file", "list_directory", "glob", "grep_search"]`, "allow", 2)
	if write {
		policy += fmt.Sprintf(rule, `["replace", "write_file"]`, "ask_user", 2)
	}
	return policy
}

func prepareGemini(command *proc.Command, setup sdk.Setup) error {
	policy := filepath.Join(setup.Scratch, "policy.toml")
	if err := os.WriteFile(policy, []byte(geminiPolicy(setup.Write)), 0o600); err != nil {
		return fmt.Errorf("write Gemini CLI's policy: %w", err)
	}
	command.Args = append(command.Args, "--acp", "--extensions=none",
		"--approval-mode=default", "--admin-policy="+policy)
	if _, id := sdk.SplitModel(setup.Model); id != "" {
		command.Args = append(command.Args, "--model="+id)
	}
	// Without the second it starts itself twice.
	command.Env = append(command.Env, "GEMINI_CLI_TRUST_WORKSPACE=false", "GEMINI_CLI_NO_RELAUNCH=true")
	return nil
}

// geminiLogin says which login or key Gemini CLI will use. Over this protocol its settings decide, and no
// variable overrides them.
func geminiLogin() (uses, warning string) {
	var settings struct {
		Security struct{ Auth struct{ SelectedType string } }
	}
	agent.ReadJSON(filepath.Join(agent.Home("GEMINI_CLI_HOME", ""), ".gemini", "settings.json"), &settings)
	key := agent.FirstSet("GEMINI_API_KEY")
	switch chosen := settings.Security.Auth.SelectedType; chosen {
	case "oauth-personal":
		uses = "your Google login"
		warning = "a personal Google login is reported not to work since 18 June 2026; " +
			"without paid Code Assist, run `gemini`, type /auth and choose a key"
	case "vertex-ai":
		uses = "Vertex AI with " + cmp.Or(agent.FirstSet("GOOGLE_API_KEY"), "your Google Cloud credentials")
	case "", "gemini-api-key", "gateway":
		return cmp.Or(key, "a key from its own store or .env file, since GEMINI_API_KEY is not set"), ""
	default:
		uses = "the login " + chosen
	}
	if key != "" {
		uses += ", and not " + key
	}
	return uses, warning
}
