package caller

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestACutShowsInTheCounts(t *testing.T) {
	code := strings.Repeat(" 12 +    amount = amount - amount * discount / 10\n", 2000) // 100 KB
	counts := func(inputs ...int) (reports []sdk.Progress) {
		for _, input := range inputs {
			reports = append(reports, sdk.Progress{Input: input})
		}
		return reports
	}
	totals := func(inputs ...int) (reports []sdk.Progress) {
		for _, input := range inputs {
			reports = append(reports, sdk.Progress{Usage: sdk.Usage{Input: input, Output: 90000}})
		}
		return reports
	}
	outgrown := sdk.Progress{Input: 2050, ToolWords: 7000}
	thought := sdk.Progress{Input: 3000, ToolWords: 1000, Usage: sdk.Usage{Output: 8000}}
	for name, c := range map[string]struct {
		prompt  string
		reports []sdk.Progress
		usage   sdk.Usage
		cut     bool
	}{
		"whole":               {code, counts(26000, 27000, 26500), sdk.Usage{Input: 79500}, false},
		"a thrifty tokenizer": {code, counts(12500), sdk.Usage{}, false},
		"cached":              {code, nil, sdk.Usage{Input: 300, CacheRead: 25000, CacheWrite: 700}, false},
		"not counted":         {code, nil, sdk.Usage{Output: 50}, false},
		"counted wrongly":     {code, counts(3), sdk.Usage{Input: 3}, false},
		"dense":               {strings.Repeat(strings.Repeat("=", 999)+"\n", 100), counts(2050), sdk.Usage{}, false},
		"blank":               {strings.Repeat("    \n", 20000), counts(700), sdk.Usage{}, false},
		"cut":                 {code, counts(2050), sdk.Usage{}, true},
		"cut, at the end":     {code, nil, sdk.Usage{Input: 5000}, true},
		"cut on every turn":   {code, totals(4000, 8000, 12000, 16000), sdk.Usage{Input: 20000}, true},
		"at a power of two":   {code[:8200], counts(2050), sdk.Usage{}, false},
		"just over a window":  {code[:17000], counts(2050), sdk.Usage{}, true},
		"lost in a tool turn": {code, counts(26000, 30000, 9000), sdk.Usage{}, true},
		"falls between turns": {"Short.", counts(1302, 9828, 18347, 8200), sdk.Usage{}, true},
		"tools outgrow it":    {"Short.", append(counts(1302), outgrown), sdk.Usage{}, true},
		"reasoning dropped":   {"Short.", append(counts(1302, 9828), thought), sdk.Usage{}, false},
		"no spaces":           {strings.Repeat("折扣是百分比", 9000), counts(2050), sdk.Usage{}, true},
	} {
		check := &cutCheck{prompt: c.prompt}
		for _, report := range c.reports {
			check.progress(report)
		}
		if check.end(c.usage); (check.failure != nil) != c.cut {
			t.Errorf("%s, with at least %d tokens: %v", name, leastTokens(c.prompt), check.failure)
		}
	}
	fixer := &cutCheck{prompt: code, mayCompact: true}
	for _, report := range counts(26000, 9000) {
		if fixer.progress(report); fixer.failure != nil {
			t.Errorf("a fixer may compact its context: %v", fixer.failure)
		}
	}
}
