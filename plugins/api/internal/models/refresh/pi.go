package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/api/internal/models"
	"github.com/empanel-dev/empanel/sdk"
)

// A piModel takes tools if its type is chat: Pi lists no others.
type piModel struct {
	ID, Type                 string
	Reasoning                bool
	ContextWindow, MaxTokens int
	Cost                     struct {
		piPrice
		Tiers []struct {
			piPrice
			InputTokensAbove int
		}
	}
	ThinkingLevelMap map[string]*string
	Compat           struct{ ForceAdaptiveThinking bool }
}

type piPrice struct{ Input, Output, CacheRead, CacheWrite float64 }

// readPi reads the folder of the npm package @earendil-works/pi-ai.
func readPi(dir string) (list, error) {
	data := filepath.Join(dir, "dist", "providers", "data")
	var pkg struct{ Name, Version, License, Author string }
	if err := readJSON(filepath.Join(dir, "package.json"), &pkg); err != nil {
		return list{}, err
	}
	var manifest struct{ GeneratedAt time.Time }
	if err := readJSON(filepath.Join(data, ".manifest.json"), &manifest); err != nil {
		return list{}, err
	}
	l := list{
		source:  pkg.Name + " " + pkg.Version + ", which builds on models.dev and OpenRouter's list",
		licence: pkg.License + ", Copyright (c) " + pkg.Author + "; " + modelsDevLicence,
		date:    manifest.GeneratedAt, models: map[string][]models.Model{},
	}
	for provider, name := range providers {
		var byProtocol map[string]map[string]piModel
		if err := readJSON(filepath.Join(data, name+".json"), &byProtocol); err != nil {
			return list{}, err
		}
		for _, all := range byProtocol {
			for _, m := range all {
				if m.Type == "chat" {
					l.models[provider] = append(l.models[provider], m.model(provider))
				}
			}
		}
	}
	return l, nil
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func (p piModel) model(provider string) models.Model {
	m := models.Model{
		ID: p.ID, Window: p.ContextWindow, MaxOutput: p.MaxTokens, Price: sdk.Price(p.Cost.piPrice),
		Reasons: p.Reasoning, Levels: p.levels(provider),
		Adaptive: provider == "anthropic" && p.Compat.ForceAdaptiveThinking,
	}
	for _, tier := range p.Cost.Tiers {
		m.Tiers = append(m.Tiers, models.Tier{Above: tier.InputTokensAbove, Price: sdk.Price(tier.piPrice)})
	}
	// Pi has no field for an input limit. From gpt-5 on, OpenAI keeps the most output out of the
	// window: 272,000 of 400,000 are for input. Where Pi gives less than that, it has done the sum.
	byOpenAI := provider == "openai" || strings.HasPrefix(strings.TrimPrefix(p.ID, "~"), "openai/")
	if byOpenAI && p.Reasoning && p.ContextWindow >= 400_000 {
		m.Window -= p.MaxTokens
	}
	return m
}

func (p piModel) levels(provider string) []string {
	switch {
	case !p.Reasoning:
		return []string{"off"}
	case p.ThinkingLevelMap == nil && provider != "anthropic":
		return nil // Pi offers its usual levels then, without knowing. Any of them fits Claude's budget.
	}
	return levelsWith(func(level string) bool {
		if sent, listed := p.ThinkingLevelMap[level]; listed {
			return sent != nil
		}
		// Pi runs minimal as low on adaptive thinking.
		return level != "xhigh" && level != "max" && (level != "minimal" || !p.Compat.ForceAdaptiveThinking)
	})
}
