package pipeline_test

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestRelatedCodeIsSharedAndKeepsToTheSkipRules(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	user := func(mark string) string { return "from net import net_price\nnet_price('" + mark + "')\n" }
	l.commit(map[string]string{
		"net.py": "def net_price(n):\n    return n\n", "bill.py": user("CALLER"), "private/a.py": user("HIDDEN"),
		"vendor/a.py": user("HIDDEN"), "made.py": "# @generated\n" + user("HIDDEN"), ".env.py": user("HIDDEN"),
		"huge.py": user("HIDDEN") + strings.Repeat("#\n", 1<<19), "marked.py": user("HIDDEN"),
		"vendor/ours.py": user("INCLUDED"),
	})
	l.write(map[string]string{"net.py": "def net_price(n):\n    return None\n"})
	l.config["exclude"], l.config["include"] = []string{"private/**", "marked.py"}, []string{"vendor/ours.py"}
	l.script = says(map[string][]sdk.Finding{"bug-review #1": {{
		Path: "net.py", Line: 2, Title: "Returns None", Body: "Always.", Severity: "high", Confidence: 90,
	}}})
	l.complete()
	kinds, texts := map[string]bool{}, map[string]bool{}
	for _, c := range l.calls {
		l.contains(c.Text, "<related-")
		l.lacks(c.Text, "HIDDEN")
		if kinds[c.Kind] = true; c.Kind != "validate" {
			_, related, _ := strings.Cut(c.Text, "<related-")
			related, _, _ = strings.Cut(related, "</related-")
			l.contains(related, "CALLER", "INCLUDED")
			texts[related] = true
		}
	}
	l.equal([]int{len(kinds), len(texts)}, []int{3, 1})
}
