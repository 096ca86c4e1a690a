package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/api/internal/models"
	"github.com/empanel-dev/empanel/sdk"
)

const modelsDevLicence = "MIT, Copyright (c) 2025 models.dev"

type devModel struct {
	ID, Status string
	Reasoning  bool
	ToolCall   bool `json:"tool_call"`
	Options    []struct {
		Type   string
		Values []string
		Min    int
	} `json:"reasoning_options"`
	Modalities struct{ Input, Output []string }
	Limit      struct{ Context, Input, Output int }
	Cost       struct {
		sdk.Price
		Tiers []struct {
			sdk.Price
			Tier struct{ Size int }
		}
	}
}

// readModelsDev reads api.json, which has no date of its own.
func readModelsDev(from string, now time.Time) (list, error) {
	get := readJSON
	if strings.Contains(from, "://") {
		get = download
	}
	// Only the providers that are used are decoded, so that another's odd entry does no harm.
	var all map[string]json.RawMessage
	if err := get(from, &all); err != nil {
		return list{}, err
	}
	l := list{source: "models.dev", licence: modelsDevLicence, date: now, models: map[string][]models.Model{}}
	for provider, name := range providers {
		var p struct{ Models map[string]devModel }
		if all[name] == nil {
			continue // The table names what is missing.
		}
		if err := json.Unmarshal(all[name], &p); err != nil {
			return list{}, err
		}
		for _, m := range p.Models {
			text := slices.Contains(m.Modalities.Input, "text") && slices.Equal(m.Modalities.Output, []string{"text"})
			if text && m.ToolCall && m.Status != "deprecated" {
				l.models[provider] = append(l.models[provider], m.model(provider))
			}
		}
	}
	return l, nil
}

func download(url string, into any) error {
	response, err := (&http.Client{Timeout: time.Minute}).Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

func (d devModel) model(provider string) models.Model {
	m := models.Model{
		ID: d.ID, Window: min(d.Limit.Context, cmp.Or(d.Limit.Input, d.Limit.Context)), MaxOutput: d.Limit.Output,
		Price: d.Cost.Price, Reasons: d.Reasoning,
	}
	for _, tier := range d.Cost.Tiers {
		m.Tiers = append(m.Tiers, models.Tier{Above: tier.Tier.Size, Price: tier.Price})
	}
	var efforts []string
	var toggle, budget bool
	for _, option := range d.Options {
		efforts = append(efforts, option.Values...)
		budget = budget || option.Type == "budget_tokens"
		// Claude thinks within a budget only when it is asked to.
		toggle = toggle || option.Type == "toggle" ||
			option.Type == "budget_tokens" && (option.Min == 0 || provider == "anthropic")
	}
	// The list does not name adaptive thinking. It came with the effort max, in Claude 4.6.
	m.Adaptive = provider == "anthropic" && len(efforts) > 0 && (!budget || slices.Contains(efforts, "max"))
	if provider == "anthropic" && budget && !m.Adaptive {
		efforts = []string{"minimal", "low", "medium", "high"}
	}
	if !d.Reasoning {
		m.Levels = []string{"off"}
	} else if len(efforts) > 0 {
		m.Levels = levelsWith(func(level string) bool {
			return slices.Contains(efforts, level) || level == "off" && (toggle || slices.Contains(efforts, "none"))
		})
	}
	return m
}
