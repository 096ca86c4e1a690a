package models

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

func TestFind(t *testing.T) {
	for _, c := range []struct{ provider, id, want string }{
		{"openai", "gpt-5.4", "gpt-5.4"},
		{"OpenAI", "GPT-5.4", "gpt-5.4"},
		{"openai", "gpt-5.4-2026-03-05", "gpt-5.4"},
		{"openai", "gpt-5.4-mini-2026-03-17", "gpt-5.4-mini"},
		{"openai", "gpt-4o-2024-08-06", "gpt-4o-2024-08-06"},
		{"anthropic", "claude-opus-5-5-20261001", "claude-opus-5-5"},
		{"openrouter", "anthropic/claude-sonnet-5.5", "anthropic/claude-sonnet-5.5"},
		// A name that only starts like a known one is another model, at another price.
		{"openai", "gpt-5.4-huge", ""},
		{"anthropic", "claude-opus-5-99", ""},
		{"openrouter", "anthropic/claude-sonnet-5.5:nitro", ""},
		{"ollama", "gpt-5.4", ""},
		{"", "", ""},
	} {
		if m, found := Find(c.provider, c.id); m.ID != c.want || found != (c.want != "") {
			t.Errorf("Find(%q, %q) = %q, %t; want %q", c.provider, c.id, m.ID, found, c.want)
		}
	}
}

// These are from the providers' own docs. A refresh that changes one needs a look at its source.
func TestLevels(t *testing.T) {
	for _, c := range []struct {
		provider, id, levels string
		adaptive             bool
	}{
		{"anthropic", "claude-haiku-4-5", "off minimal low medium high", false},
		{"anthropic", "claude-opus-4-6", "off low medium high max", true},
		{"anthropic", "claude-fable-5", "low medium high xhigh max", true},
		{"anthropic", "claude-opus-5-5", "low medium high xhigh max", true},
		{"anthropic", "claude-sonnet-5-5", "low medium high xhigh max", true},
		{"openai", "gpt-5.4", "off low medium high xhigh", false},
		{"openai", "gpt-5.6-sol", "off low medium high xhigh max", false},
		{"gemini", "gemini-3.5-flash", "minimal low medium high", false},
		{"gemini", "gemini-3.8-flash", "low medium high", false},
	} {
		m, _ := Find(c.provider, c.id)
		if got := strings.Join(m.Levels, " "); got != c.levels || m.Adaptive != c.adaptive || !m.Reasons {
			t.Errorf("%s is %+v; want the levels %s, adaptive %t", c.id, m, c.levels, c.adaptive)
		}
	}
}

func TestPriceAt(t *testing.T) {
	low, high := sdk.Price{Input: 1, Output: 2}, sdk.Price{Input: 3, Output: 4}
	tiered := Model{Price: high, Tiers: []Tier{{0, low}, {1000, high}}}
	if tiered.PriceAt(1000) != low || tiered.PriceAt(1001) != high || (Model{Price: low}).PriceAt(1e9) != low {
		t.Errorf("1000 tokens cost %v and 1001 cost %v", tiered.PriceAt(1000), tiered.PriceAt(1001))
	}
}

func TestTable(t *testing.T) {
	var head struct{ Source, Licence, Date string }
	if err := json.Unmarshal([]byte(table), &head); err != nil {
		t.Fatal(err)
	}
	if _, err := time.Parse(time.DateOnly, head.Date); err != nil || head.Source == "" || head.Licence == "" {
		t.Errorf("the table lacks its source, licence or date: %+v", head)
	}
	for provider, all := range providers() {
		var seen []string
		for _, m := range all {
			if slices.Contains(seen, strings.ToLower(m.ID)) || m.Window <= 0 || m.MaxOutput <= 0 {
				t.Errorf("%s has %s twice, or with no limits: %+v", provider, m.ID, m)
			}
			seen = append(seen, strings.ToLower(m.ID))
			if full := m.PriceAt(m.Window); full.Input > m.Price.Input || full.Output > m.Price.Output {
				t.Errorf("a full window of %s/%s costs %v, which is above its price %v", provider, m.ID, full, m.Price)
			}
		}
	}
}
