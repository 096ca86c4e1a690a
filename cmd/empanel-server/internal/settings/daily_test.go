package settings

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/pipeline/config"
)

func TestACapNeedsABudgetThatFitsIt(t *testing.T) {
	for text, want := range map[string]string{
		"{}":                                     "<nil>",
		"{max_usd: 200, per_repo: {max_usd: 5}}": "<nil>",
		"{max_tokens: 9000000}":                  "daily.max_tokens needs budget.max_tokens",
		"{per_repo: {max_tokens: 1}}":            "daily.per_repo.max_tokens needs budget.max_tokens",
		"{per_repo: {max_usd: 4.5}}":             "is 4.5, and budget.max_usd in the review's config is 5,",
		"{max_usd: -1}":                          "give a number above 0",
		"{max_usd: .nan}":                        "give a number above 0",
	} {
		var d Daily
		if err := yaml.Unmarshal([]byte(text), &d); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(d.Check(config.Budget{MaxUSD: 5})); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q in it", text, got, want)
		}
	}
}
