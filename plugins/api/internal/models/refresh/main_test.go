package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/plugins/api/internal/models"
)

// The lists in this file are made up, in the formats of the real ones.

var today = time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)

const (
	plain   = `"tool_call": true, "modalities": {"input": ["text"], "output": ["text"]}`
	limit   = `"limit": {"context": 900000, "output": 8000}`
	thinks  = plain + ", " + limit + `, "reasoning": true, "reasoning_options": `
	apiJSON = `{
"other": {"models": 7},
"openai": {"models": {
  "1": {"id": "input", ` + plain + `, "limit": {"context": 400, "input": 272, "output": 128},
    "cost": {"input": 1, "output": 2, "cache_read": 0.1, "cache_write": 1.25}},
  "2": {"id": "tiered", ` + thinks + `[{"type": "effort", "values": ["high", null, "none"]}],
    "cost": {"input": 1, "output": 2, "tiers": [
      {"tier": {"size": 200000}, "input": 5, "output": 6}, {"tier": {"size": 32000}, "input": 3, "output": 4}]}},
  "3": {"id": "old", "status": "deprecated", ` + plain + ", " + limit + `},
  "4": {"id": "no-tools", ` + plain + ", " + limit + `, "tool_call": false},
  "5": {"id": "draws", "tool_call": true, "modalities": {"input": ["text"], "output": ["image"]}, ` + limit + `}}},
"anthropic": {"models": {
  "1": {"id": "budget", ` + thinks + `[{"type": "budget_tokens", "min": 1024}, {"type": "effort", "values": ["low"]}]},
  "2": {"id": "both", ` + thinks + `[{"type": "budget_tokens", "min": 1024}, {"type": "effort", "values": ["max"]}]},
  "3": {"id": "always", ` + thinks + `[{"type": "effort", "values": ["low"]}]}}},
"google": {"models": {"1": {"id": "unsaid", ` + thinks + `[{"type": "budget_tokens", "min": 128}]}}},
"deepseek": {"models": {"1": {"id": "toggle", ` + thinks + `[{"type": "toggle"},
  {"type": "effort", "values": ["max"]}]}}},
"openrouter": {"models": {
  "1": {"id": "a/b", ` + plain + ", " + limit + `},
  "2": {"id": "a/b:batch", ` + plain + ", " + limit + `},
  "3": {"id": "a/picks", ` + plain + ", " + limit + `, "cost": {"input": -1, "output": -1}}}}}`
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// refreshed returns the table that a source gives, with a line for its head and for each model.
func refreshed(t *testing.T, from string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "table.json")
	if err := refresh(from, path, today); err != nil {
		t.Fatal(err)
	}
	var table struct {
		Source, Licence, Date string
		Providers             map[string][]models.Model
	}
	if err := readJSON(path, &table); err != nil {
		t.Fatal(err)
	}
	text := fmt.Sprintln(table.Source, "|", table.Licence, "|", table.Date)
	for _, provider := range []string{"anthropic", "deepseek", "gemini", "openai", "openrouter"} {
		for _, m := range table.Providers[provider] {
			text += fmt.Sprintln(provider, m)
		}
	}
	return text
}

func TestModelsDev(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(apiJSON))
	}))
	defer server.Close()
	const want = `models.dev | MIT, Copyright (c) 2025 models.dev | 2030-01-02
anthropic {always 900000 8000 {0 0 0 0} [] true [low] true}
anthropic {both 900000 8000 {0 0 0 0} [] true [off max] true}
anthropic {budget 900000 8000 {0 0 0 0} [] true [off minimal low medium high] false}
deepseek {toggle 900000 8000 {0 0 0 0} [] true [off max] false}
gemini {unsaid 900000 8000 {0 0 0 0} [] true [] false}
openai {input 272 128 {1 2 0.1 1.25} [] false [off] false}
openai {tiered 200000 8000 {3 4 0 0} [{0 {1 2 0 0}} {32000 {3 4 0 0}} {200000 {5 6 0 0}}] true [off high] false}
openrouter {a/b 900000 8000 {0 0 0 0} [] false [off] false}
`
	for _, from := range []string{server.URL, write(t, filepath.Join(t.TempDir(), "api.json"), apiJSON)} {
		if got := refreshed(t, from); got != want {
			t.Errorf("from %s, got\n%swant\n%s", from, got, want)
		}
	}
}

func TestPi(t *testing.T) {
	dir := t.TempDir()
	data := filepath.Join(dir, "dist", "providers", "data")
	write(t, filepath.Join(dir, "package.json"), `{"name": "pi-ai", "version": "1", "license": "MIT", "author": "A"}`)
	write(t, filepath.Join(data, ".manifest.json"), `{"generatedAt": "2029-03-04T05:06:07.008Z"}`)
	for name, entries := range map[string][]string{
		"anthropic": {
			`"id": "budget"`,
			`"id": "adaptive", "thinkingLevelMap": {"off": null, "max": "max"},
				"compat": {"forceAdaptiveThinking": true}`,
		},
		"deepseek": {`"id": "plain", "reasoning": false,
			"cost": {"input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4}`},
		"google": {`"id": "tiered", "cost": {"input": 1,
			"tiers": [{"inputTokensAbove": 200000, "input": 2}]}`},
		"openai": {`"id": "whole"`, `"id": "input", "contextWindow": 272000`,
			`"id": "sorts", "type": "classifier"`},
		"openrouter": {`"id": "openai/whole"`, `"id": "openrouter/auto"`, `"id": "auto"`},
	} {
		all := map[int]json.RawMessage{}
		for i, entry := range entries {
			all[i] = []byte(`{"type": "chat", "reasoning": true, "contextWindow": 400000, "maxTokens": 128000, ` +
				entry + "}")
		}
		text, err := json.Marshal(map[string]any{"protocol": all})
		if err != nil {
			t.Fatal(err)
		}
		write(t, filepath.Join(data, name+".json"), string(text))
	}
	const want = `pi-ai 1, which builds on models.dev and OpenRouter's list | ` +
		`MIT, Copyright (c) A; MIT, Copyright (c) 2025 models.dev | 2029-03-04
anthropic {adaptive 400000 128000 {0 0 0 0} [] true [low medium high max] true}
anthropic {budget 400000 128000 {0 0 0 0} [] true [off minimal low medium high] false}
deepseek {plain 400000 128000 {1 2 3 4} [] false [off] false}
gemini {tiered 200000 128000 {1 0 0 0} [{0 {1 0 0 0}} {200000 {2 0 0 0}}] true [] false}
openai {input 272000 128000 {0 0 0 0} [] true [] false}
openai {whole 272000 128000 {0 0 0 0} [] true [] false}
openrouter {openai/whole 272000 128000 {0 0 0 0} [] true [] false}
`
	if got := refreshed(t, dir); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestBadListKeepsTable(t *testing.T) {
	for text, want := range map[string]string{
		apiJSON[:len(apiJSON)/2]:                            "unexpected end",
		strings.Replace(apiJSON, `"google"`, `"gone"`, 1):   "no model of gemini",
		strings.ReplaceAll(apiJSON, `"limit"`, `"renamed"`): "no model of anthropic",
	} {
		dir := t.TempDir()
		table := write(t, filepath.Join(dir, "table.json"), "as it was")
		err := refresh(write(t, filepath.Join(dir, "api.json"), text), table, today)
		kept, _ := os.ReadFile(table)
		if err == nil || !strings.Contains(err.Error(), want) || string(kept) != "as it was" {
			t.Errorf("got %v and the table %q; want an error with %q", err, kept, want)
		}
	}
}
