// Package models knows the windows, prices and thinking levels of hosted models, from a dated table
// that "make models" writes.
package models

import (
	_ "embed"
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/sdk"
)

// Model is what the table holds of one model.
type Model struct {
	ID string `json:"id"`
	// Window is the count of tokens that a prompt may fill. It ends where the surcharge for a long
	// prompt starts, so it may be less than the model takes.
	Window    int `json:"window"`
	MaxOutput int `json:"max_output"`
	// Price is the most that a prompt within Window is charged.
	Price sdk.Price `json:"price"`
	// Tiers are the prices by the size of the prompt, smallest first. Nil means that Price is the only one.
	Tiers   []Tier `json:"tiers,omitempty"`
	Reasons bool   `json:"reasons,omitempty"`
	// Levels are the thinking levels that the model has, lowest first, with "off" if it can do
	// without thinking. Nil means that they are not known.
	Levels []string `json:"levels,omitempty"`
	// Adaptive is set for a Claude model that takes adaptive thinking and an effort, and no budget.
	Adaptive bool `json:"adaptive,omitempty"`
}

// Tier is the price of a whole request whose prompt has more than Above tokens.
type Tier struct {
	Above int `json:"above"`
	sdk.Price
}

// PriceAt returns the price of a request whose prompt has that many tokens, cached ones included.
// Config can raise a window past Window, and there Price would count too little.
func (m Model) PriceAt(tokens int) sdk.Price {
	price := m.Price
	for _, tier := range m.Tiers {
		if tokens > tier.Above {
			price = tier.Price
		}
	}
	return price
}

//go:embed table.json
var table string

// providers is read on first use, because every plugin process would pay for it at its start.
var providers = sync.OnceValue(func() map[string][]Model {
	var t struct{ Providers map[string][]Model }
	if err := json.Unmarshal([]byte(table), &t); err != nil {
		panic("the table of models is damaged; run make models: " + err.Error())
	}
	return t.Providers
})

// Find returns a provider's model, whatever the letter case. An id that ends in a date finds the
// undated model, unless the table has that very id. The caller must not change the slices.
func Find(provider, id string) (Model, bool) {
	undated := regexp.MustCompile(`-20\d\d(\d{4}|-\d\d-\d\d)$`).ReplaceAllString(id, "")
	for _, name := range []string{id, undated} {
		for _, m := range providers()[strings.ToLower(provider)] {
			if strings.EqualFold(m.ID, name) {
				return m, true
			}
		}
	}
	return Model{}, false
}
