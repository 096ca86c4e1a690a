package pi

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

//go:embed cache.js
var cacheExtension string

// breakpointModels matches gpt-5.6 and later, in Go and in JavaScript. Earlier ones cache by themselves.
const breakpointModels = `(^|/)gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d)(\D|$)`

var takesBreakpoints = agent.Pattern(breakpointModels)

// cachesByMarks reports whether the provider caches only what cache.js marks. Without an API, which json
// mode cannot ask for in time, it goes by the names. A wrong yes costs only a short wait.
func (m model) cachesByMarks() bool {
	named := strings.Contains(m.ID, "claude") || takesBreakpoints().MatchString(m.ID)
	switch m.API {
	case "anthropic-messages":
		return true
	case "openai-responses", "azure-openai-responses":
		return named || m.Compat.SupportsExplicitPromptCacheMode
	case "openai-completions":
		return m.Compat.CacheControlFormat == "anthropic" ||
			named && (m.Provider == "openrouter" || strings.Contains(m.BaseURL, "openrouter.ai/"))
	case "":
		return named || m.ID == "" || m.Provider == "anthropic"
	}
	return false
}

// share writes the prompt's shared start for cache.js, and returns the text to send. Go and Node mend bytes
// that are not UTF-8 in different ways, so both texts are mended here.
func share(setup sdk.Setup, prompt sdk.Prompt, trims bool) (string, error) {
	shared, rest := string([]rune(prompt.Text[:prompt.Shared])), string([]rune(prompt.Text[prompt.Shared:]))
	seen := shared
	if trims {
		seen = strings.TrimLeftFunc(shared, unicode.IsSpace)
	}
	if err := os.WriteFile(sharedPath(setup), []byte(seen), 0o600); err != nil {
		return "", fmt.Errorf("write the prompt's shared start: %w", err)
	}
	return shared + rest, nil
}

func sharedPath(setup sdk.Setup) string { return filepath.Join(setup.Scratch, "shared.txt") }
