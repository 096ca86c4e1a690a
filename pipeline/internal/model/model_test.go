package model

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		asked string
		got   sdk.Model
		same  bool
	}{
		{"p/m-5", sdk.Model{Provider: "P", ID: "M-5"}, true},
		{"p/m-5", sdk.Model{ID: "m-5-2026-01-31"}, true},
		{"p/m-5", sdk.Model{ID: "m-5@20260131"}, true},
		{"p/m-5-20260131", sdk.Model{ID: "m-5"}, true},
		{"p/m-latest", sdk.Model{ID: "m-2607"}, true},
		{"p/m", sdk.Model{ID: "m:latest"}, true},
		{"p/org/m", sdk.Model{Provider: "p", ID: "org/m"}, true},
		{"big", sdk.Model{Provider: "p", ID: "big-7"}, true},
		{"p/m", sdk.Model{ID: "declared"}, true},
		{"", sdk.Model{ID: "any"}, true},
		{"p/m", sdk.Model{Provider: "p", ID: "m", Served: []string{"p/m", "m-0131"}, Thinking: "max"}, true},
		{"p/m-5", sdk.Model{ID: "m-5-mini"}, false},
		{"p/m-5", sdk.Model{ID: "m-5-mini-2026-01-31"}, false},
		{"p/m-5", sdk.Model{ID: "m-5-1"}, false},
		{"p/m", sdk.Model{ID: "m-8192"}, false},
		{"p/m-20260131", sdk.Model{ID: "m-20250101"}, false},
		{"p/m", sdk.Model{Provider: "q", ID: "m"}, false},
		{"big", sdk.Model{ID: "small-7"}, false},
		{"p/m", sdk.Model{ID: "m", Unlisted: true}, false},
		{"p/m", sdk.Model{ID: "m", Served: []string{"m", "m-lite"}}, false},
		{"", sdk.Model{ID: "m", Served: []string{"other"}}, false},
		{"p/m", sdk.Model{ID: "m", Thinking: "medium"}, false},
	} {
		aliases := map[string]string{"big": "big-*"}
		err := Check(Request{Model: c.asked, Thinking: "high", Aliases: aliases, Same: []string{"p/declared"}}, c.got)
		if (err == nil) != c.same || err != nil && !strings.HasPrefix(err.Error(), "model mismatch") {
			t.Errorf("%q against %+v: %v", c.asked, c.got, err)
		}
	}
}

func TestRoutersAndDeployments(t *testing.T) {
	const sonnet = "openrouter/anthropic/claude-sonnet-4.5"
	for _, c := range []struct {
		asked, served, aliases string
		same                   bool
	}{
		{sonnet, "anthropic/claude-4.5-sonnet-20250929", "", true},
		{sonnet + ":nitro", "anthropic/claude-4.5-sonnet", "", true},
		{sonnet, "anthropic/claude-4.5-haiku-20251001", "", false},
		{sonnet, "anthropic/claude-4-sonnet-20250522", "", false},
		{sonnet, "anthropic/claude-5.4-sonnet", "", false},
		{sonnet, "other/claude-4.5-sonnet", "", false},
		{sonnet + "-20250101", "anthropic/claude-4.5-sonnet-20250929", "", false},
		{"openrouter/a/m-5:thinking", "a/m-5", "", false},
		{"openrouter/qwen/qwen3-coder", "qwen/qwen3-coder-480b-a35b-07-25", "", true},
		{"openrouter/qwen/qwen3-coder-480b", "qwen/qwen3-coder-30b", "", false},
		{"azure/claude-prod", "claude-sonnet-5-5", "", true},
		{"azure/claude-prod", "gpt-4o", "", false},
		{"azure/deepseek-v4-pro", "deepseek-v4-flash", "", false},
		{"azure/reviews", "gpt-5.4-2026-03-05", "", true},
		{"azure-openai-responses/reviews", "reviews gpt-5.4-2026-03-05", "", true},
		{"azure/reviews", "gpt-5.4 gpt-4o", "", false},
		{"azure/reviews", "gpt-5.4-2026-03-05", "gpt-5.4", true},
		{"azure/reviews", "gpt-4o", "gpt-5.4", false},
		{"azure/prod-gpt-5-4-eu", "gpt-5.4-2026-03-05", "", true},
		{"azure/gpt54mini", "gpt-5.4-mini", "", true},
		{"azure/team-gpt-4o-2", "gpt-4o-2024-11-20", "", true},
		{"azure/gpt-5.4-2", "gpt-5.4", "", true},
		{"azure/prod-gpt-5-4-eu", "gpt-5.4-mini-2026-03-05", "", false},
		{"azure/gpt-5.4", "gpt-5-2025-08-07", "", false},
		{"azure/gpt-5.4-mini", "gpt-5.4", "", false},
		{"azure/o3", "gpt-4o", "", false},
		{"azure/deepseek-v4-pro", "gpt-4o", "", false},
		{"openai/reviews", "gpt-5.4", "", false},
	} {
		served := strings.Fields(c.served)
		got := sdk.Model{ID: served[0], Served: served[1:]}
		if err := Check(Request{Model: c.asked, Same: strings.Fields(c.aliases)}, got); (err == nil) != c.same {
			t.Errorf("%s, served as %s: %v", c.asked, c.served, err)
		}
	}
	if err := Check(Request{Model: "work/reviews"}, sdk.Model{ID: "gpt-5.4", Deployment: true}); err != nil {
		t.Error(err)
	}
}
