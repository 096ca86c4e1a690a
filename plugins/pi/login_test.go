package pi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// configure gives Pi these files, and no key in the environment.
func configure(t *testing.T, files map[string]string) {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		if strings.HasSuffix(name, "_KEY") || strings.HasSuffix(name, "_TOKEN") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("PI_CODING_AGENT_DIR", t.TempDir())
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(agentDir(), name), []byte(text), 0o600))
	}
}

func TestLogins(t *testing.T) {
	for _, test := range []struct{ model, variable, found, warning string }{
		{"anthropic/x", "OTHER", "your stored login for anthropic", "billed per token"},
		{"anthropic/x", "ANTHROPIC_API_KEY", "your stored login for anthropic", "wins over ANTHROPIC_API_KEY"},
		{"", "OTHER", "your stored key for openai", ""},
		{"", "OPENAI_API_KEY", "your stored key for openai", "wins over OPENAI_API_KEY"},
		{"google/x", "GEMINI_API_KEY", "GEMINI_API_KEY for google", ""},
		{"ant-ling/x", "ANT_LING_API_KEY", "ANT_LING_API_KEY for ant-ling", ""},
		{"small", "OWN_API_KEY", "the key that models.json gives for own", ""},
		{"groq/x", "OTHER", "no stored login or known key variable for groq", ""},
		{"unknown", "XAI_API_KEY", "for own, or XAI_API_KEY for xai, as it chooses", "billed per token"},
	} {
		t.Run(test.model+" "+test.variable, func(t *testing.T) {
			configure(t, map[string]string{
				"settings.json": `{"defaultProvider":"openai","defaultModel":"x"}`,
				"auth.json": `{"anthropic":{"type":"oauth","access":"SECRET"},
					"openai":{"type":"api_key","key":"SECRET"}}`,
				"models.json": `{"providers":{"own":{"baseUrl":"http://127.0.0.1", // A comment.
					"apiKey":"SECRET","models":[{"id":"small"},]}}}`,
			})
			t.Setenv(test.variable, "SECRET")
			found, warning := readConfig().logins(test.model)
			if !strings.Contains(found, test.found) || !strings.Contains(warning, test.warning) ||
				(warning == "") != (test.warning == "") || strings.Contains(found+warning, "SECRET") {
				t.Errorf("got %q and %q", found, warning)
			}
		})
	}
}
