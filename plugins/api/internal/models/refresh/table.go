package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/api/internal/models"
	"github.com/empanel-dev/empanel/sdk"
)

// providers maps empanel's name for a provider to the one that both lists use.
var providers = map[string]string{
	"anthropic": "anthropic", "deepseek": "deepseek", "gemini": "google",
	"openai": "openai", "openrouter": "openrouter",
}

var levels = []string{"off", "minimal", "low", "medium", "high", "xhigh", "max"}

// A list is what a source says. Its models have their whole window and their lowest price, and
// only the tiers above that.
type list struct {
	source, licence string
	date            time.Time
	models          map[string][]models.Model
}

// table returns JSON with one model on each line, so that the diff of a refresh can be read.
func (l list) table() ([]byte, error) {
	var sections []string
	for _, provider := range slices.Sorted(maps.Keys(providers)) {
		var lines []string
		all := l.models[provider]
		slices.SortFunc(all, func(a, b models.Model) int { return cmp.Compare(a.ID, b.ID) })
		for _, m := range all {
			if !reviews(m) {
				continue
			}
			line, err := json.Marshal(bounded(m))
			if err != nil {
				return nil, err
			}
			lines = append(lines, string(line))
		}
		if lines == nil {
			return nil, fmt.Errorf("no model of %s is listed; see whether the format has changed", provider)
		}
		sections = append(sections, fmt.Sprintf("%q: [\n%s\n]", provider, strings.Join(lines, ",\n")))
	}
	return fmt.Appendf(nil, "{\n\"source\": %q,\n\"licence\": %q,\n\"date\": %q,\n\"providers\": {\n%s\n}\n}\n",
		l.source, l.licence, l.date.UTC().Format(time.DateOnly), strings.Join(sections, ",\n")), nil
}

// reviews reports whether a model can answer a plain call, at a price that is known ahead.
// A router picks a model for each call, so its window and price say nothing.
func reviews(m models.Model) bool {
	for _, kind := range []string{":batch", "deep-research", "computer-use", "-live", "realtime", "-image", "-audio"} {
		if strings.Contains(m.ID, kind) {
			return false
		}
	}
	router := m.ID == "auto" || strings.Contains(m.ID, "router") || m.Price.Input < 0 || m.Price.Output < 0
	return m.Window > 0 && !router
}

// leastWindow is the least that a window is cut to for the sake of a lower price.
const leastWindow = 100_000

// bounded makes one price hold for the whole window, since the host knows only one. The window
// ends at the first surcharge that leaves room for a review, and earlier ones are in the price.
func bounded(m models.Model) models.Model {
	if len(m.Tiers) == 0 {
		return m
	}
	slices.SortFunc(m.Tiers, func(a, b models.Tier) int { return cmp.Compare(a.Above, b.Above) })
	m.Tiers = append([]models.Tier{{Price: m.Price}}, m.Tiers...)
	for _, tier := range m.Tiers {
		if tier.Above >= leastWindow {
			m.Window = min(m.Window, tier.Above)
		}
	}
	m.Price = dearest(m.Tiers, m.Window)
	return m
}

func dearest(tiers []models.Tier, window int) (p sdk.Price) {
	for _, t := range tiers {
		if t.Above < window {
			p = sdk.Price{
				Input: max(p.Input, t.Input), Output: max(p.Output, t.Output),
				CacheRead: max(p.CacheRead, t.CacheRead), CacheWrite: max(p.CacheWrite, t.CacheWrite),
			}
		}
	}
	return p
}

// levelsWith returns the levels that a model has, lowest first, or nil if it has none.
func levelsWith(has func(level string) bool) (found []string) {
	for _, level := range levels {
		if has(level) {
			found = append(found, level)
		}
	}
	return found
}
