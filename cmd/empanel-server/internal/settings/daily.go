package settings

import (
	"errors"
	"fmt"
	"math"

	"github.com/empanel-dev/empanel/pipeline/config"
)

// Cap bounds what is spent. Zero is no limit.
type Cap struct {
	MaxTokens int     `yaml:"max_tokens" json:"max_tokens,omitempty"`
	MaxUSD    float64 `yaml:"max_usd"    json:"max_usd,omitempty"`
}

// Daily holds the caps for a day in UTC: one for all repositories together, and one for each.
type Daily struct {
	Cap     `yaml:",inline"`
	PerRepo Cap `yaml:"per_repo" json:"per_repo"`
}

// Capped reports whether any cap is set.
func (d Daily) Capped() bool { return d != Daily{} }

// Check refuses caps that reviews with this budget could pass, or under which none could begin.
func (d Daily) Check(budget config.Budget) error {
	return errors.Join(
		checkCap("daily", "max_tokens", d.MaxTokens, budget.MaxTokens),
		checkCap("daily", "max_usd", d.MaxUSD, budget.MaxUSD),
		checkCap("daily.per_repo", "max_tokens", d.PerRepo.MaxTokens, budget.MaxTokens),
		checkCap("daily.per_repo", "max_usd", d.PerRepo.MaxUSD, budget.MaxUSD),
	)
}

func checkCap[N int | float64](section, key string, limit, budget N) error {
	switch {
	case limit == 0:
		return nil
	case limit < 0 || math.IsNaN(float64(limit)) || math.IsInf(float64(limit), 0):
		return fmt.Errorf("%s.%s is %v; give a number above 0, or leave it out for no cap", section, key, limit)
	case budget == 0:
		return fmt.Errorf("%s.%s needs budget.%[2]s in the review's config, as each review sets its budget aside "+
			"before it begins; set that to %v or less", section, key, limit)
	case budget > limit:
		return fmt.Errorf("%s.%s is %v, and budget.%[2]s in the review's config is %[4]v, so no review could begin; "+
			"raise the cap or lower the budget", section, key, limit, budget)
	}
	return nil
}
