package pi

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// config is what Pi's files say of providers and logins. It is read to spare a start of Pi.
type config struct {
	DefaultProvider, DefaultModel string
	Providers                     map[string]struct {
		model
		APIKey string
		Models []model
	}
	stored map[string]struct{ Type string }
}

func readConfig() (c config) {
	agent.ReadJSON(filepath.Join(agentDir(), "settings.json"), &c)
	agent.ReadJSON(filepath.Join(agentDir(), "models.json"), &c)
	agent.ReadJSON(filepath.Join(agentDir(), "auth.json"), &c.stored)
	return c
}

// choose returns as much of the model that Pi will take for a name as its files tell.
func (c config) choose(name string) (m model) {
	if m.Provider, m.ID = sdk.SplitModel(name); name == "" {
		m.Provider, m.ID = c.DefaultProvider, c.DefaultModel
	}
	for _, provider := range slices.Sorted(maps.Keys(c.Providers)) {
		p := c.Providers[provider]
		at := slices.IndexFunc(p.Models, func(own model) bool { return own.ID == m.ID })
		if provider != m.Provider && (m.Provider != "" || at < 0) {
			continue
		}
		m.Provider, m.API, m.BaseURL, m.Compat = provider, p.API, p.BaseURL, p.Compat
		if at >= 0 {
			m.API, m.Compat = cmp.Or(p.Models[at].API, m.API), cmp.Or(p.Models[at].Compat, m.Compat)
		}
	}
	return m
}

// variables are the providers' variables, in Pi's order, where they are not PROVIDER_API_KEY.
var variables = map[string][]string{
	"anthropic":         {"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "ANTHROPIC_API_KEY"},
	"azure":             {"AZURE_OPENAI_API_KEY"},
	"github-copilot":    {"COPILOT_GITHUB_TOKEN"},
	"google":            {"GEMINI_API_KEY"},
	"google-vertex":     {"GOOGLE_CLOUD_API_KEY"},
	"huggingface":       {"HF_TOKEN"},
	"kimi-coding":       {"KIMI_API_KEY"},
	"moonshotai":        {"MOONSHOT_API_KEY"},
	"opencode-go":       {"OPENCODE_API_KEY"},
	"vercel-ai-gateway": {"AI_GATEWAY_API_KEY"},
}

// login says what Pi will use for the provider: a stored login or key, else the key in models.json, else a
// variable. It is empty if there is none of these.
func (c config) login(provider string) (uses string, warnings []string) {
	names := variables[provider]
	if names == nil {
		names = []string{strings.ToUpper(strings.ReplaceAll(provider, "-", "_")) + "_API_KEY"}
	}
	variable, stored := agent.FirstSet(names...), c.stored[provider].Type
	switch {
	case stored == "oauth":
		uses = "your stored login for " + provider
	case stored != "":
		uses = "your stored key for " + provider
	case c.Providers[provider].APIKey != "":
		uses, variable = "the key that models.json gives for "+provider, ""
	case variable != "":
		uses = variable + " for " + provider
	}
	if stored != "" && variable != "" {
		warnings = append(warnings, uses+" wins over "+variable+"; to use the variable, run `pi` and type /logout")
	}
	if provider == "anthropic" && (stored == "oauth" || stored == "" && variable == "ANTHROPIC_OAUTH_TOKEN") {
		warnings = append(warnings, "Pi says that a Claude login is billed per token there, and not to your plan; "+
			"to use the plan, choose the executor claude")
	}
	return uses, warnings
}

// logins says which login or key a call for the model will use, or which ones Pi will choose from.
func (c config) logins(name string) (found, warning string) {
	if provider := c.choose(name).Provider; provider != "" {
		uses, warnings := c.login(provider)
		return cmp.Or(uses, "no stored login or known key variable for "+provider), strings.Join(warnings, ". ")
	}
	providers := slices.Concat(slices.Collect(maps.Keys(c.stored)), slices.Collect(maps.Keys(c.Providers)),
		slices.Collect(maps.Keys(variables)), []string{"deepseek", "groq", "mistral", "openai", "openrouter", "xai"})
	slices.Sort(providers)
	var all, warnings []string
	for _, provider := range slices.Compact(providers) {
		if uses, more := c.login(provider); uses != "" {
			all, warnings = append(all, uses), append(warnings, more...)
		}
	}
	found = cmp.Or(strings.Join(all, ", or "), "a provider")
	if len(all) != 1 {
		found += ", as it chooses; to decide yourself, name the model as provider/id"
	}
	return found, strings.Join(warnings, ". ")
}
