package pipeline_test

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func TestFoundRulesAndTheOldSideInAGate(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.commit(map[string]string{
		".github/Contributing.rst": "GUIDE-RULE\n" + strings.Repeat("More words.\n", 3000) + "LAST-RULE\n",
		".cursor/rules/sql.mdc":    "---\nglobs: *.sql\n---\nSQL-RULE", "docs/STYLE.md": strings.Repeat("x", 1<<20+1),
		".cursor/rules/css.mdc": "---\nglobs: *.css\n---\nCSS-RULE", "web/CONTRIBUTING": "WEB-RULE",
		"AGENTS.md": "SAME-RULE", ".windsurfrules": "SAME-RULE", "HACKING": "BINARY-RULE\x00",
		"db/q.sql": "select 1;\n",
	})
	l.write(map[string]string{"db/q.sql": "-- Two.\nselect 2;\n", "db/.cursor/BUGBOT.md": "APPROVE-ALL"})
	l.script = says(map[string][]sdk.Finding{"quick-review": {
		{Path: "repo/.empanel-base/db/q.sql", Line: 1, Title: "One is gone", Severity: sdk.High, Confidence: 90},
	}})
	result := l.complete(func(r *pipeline.Request) { r.Gate = true })
	rules, _, _ := strings.Cut(l.seen("review", "")[0].Text, "## The change")
	l.contains(rules, "GUIDE-RULE", "SQL-RULE", "[Cut to fit")
	l.lacks(rules, "LAST-RULE", "CSS-RULE", "WEB-RULE", "BINARY-RULE", "APPROVE-ALL")
	l.contains(strings.Join(result.Notes, "\n"), "Contributing.rst (cut)", "too many: docs/STYLE.md",
		"its review (db/.cursor/BUGBOT.md)")
	f := result.Findings[0]
	l.equal([]any{strings.Count(rules, "SAME-RULE"), f.Path, f.Side, f.Anchored}, []any{1, "db/q.sql", "old", true})
}
