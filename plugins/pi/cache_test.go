package pi

import (
	"os"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestWhichModelsCacheByMarks(t *testing.T) {
	for names, want := range map[string]bool{
		"p any anthropic-messages": true, "p gpt-5.6-sol openai-responses": true, "p gpt-5.10 openai-responses": true,
		"p gpt-6-astra azure-openai-responses": true, "p gpt-5.5 openai-responses": false,
		"p gpt-35-turbo azure-openai-responses": false, "p gpt-oss-120b openai-responses": false,
		"p gpt-5.6 openai-codex-responses": false, "p claude-x bedrock-converse-stream": false,
		"p gpt-5.6 openai-completions": false, "openrouter openai/gpt-5.6 openai-completions": true,
		"openrouter deepseek/x openai-completions": false, "anthropic opus ": true, "deepseek deepseek-v4-pro ": false,
	} {
		parts := strings.Split(names, " ")
		if got := (model{Provider: parts[0], ID: parts[1], API: parts[2]}).cachesByMarks(); got != want {
			t.Errorf("%s: got %v", names, got)
		}
	}
}

func TestTheSharedStartReachesTheExtension(t *testing.T) {
	configure(t, map[string]string{"models.json": `{"providers":{"mock":{"api":"anthropic-messages"}}}`})
	inBothModes(t, "share", func(t *testing.T, mode string) {
		state := strings.Replace(proState, `"id"`, `"api":"anthropic-messages","id"`, 1)
		setup := fake{State: state, Models: revPro, Stream: says("a", "stop") + settle}.setup(t, mode)
		session, err := dial(t).Open(t.Context(), setup)
		must(t, err)
		defer session.Close()
		as[sdk.Success](t, session.Prompt(t.Context(), sdk.Prompt{Text: "\né\xff\nGo.", Shared: 5}))
		want := map[string]string{"rpc": "\né\ufffd\n", "json": "é\ufffd\n"}[mode]
		if got, _ := os.ReadFile(sharedPath(setup)); string(got) != want || !session.MarksCache {
			t.Errorf("got %q, and MarksCache %v", got, session.MarksCache)
		}
	})
}
