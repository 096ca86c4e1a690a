package change

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/internal/shard"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

func TestInstructionsIn(t *testing.T) {
	for _, test := range [][3]string{
		{"a.mdc", "---\nglobs: **/*.{ts,tsx}, a/\nalwaysApply: false\n---\nR", "[{[**/*.{ts,tsx} a/] R}]"},
		{"a.mdc", "---\nglobs: *.ts\nalwaysApply: true\n---\nR", "[{[] R}]"},
		{"a.mdc", "---\nglobs:\nalwaysApply: false\n---\nR", "[]"},
		{"a.mdc", "---\nglobs: [\"*.ts\", '*.js'] # Both.\n---\nR", "[{[*.ts *.js] R}]"},
		{"a.md", "---\npaths:\n  - \"src/**\"\n  - lib/\n---\nR", "[{[src/** lib/] R}]"},
		{"a.md", "---\ntrigger: manual\n---\nR", "[]"},
		{"a.md", "---\nnever: closed", "[{[] ---\nnever: closed}]"},
		{"a.instructions.md", "---\napplyTo: \"*.go,*.mod\"\n---\nR", "[{[*.go *.mod] R}]"},
		{"a.instructions.md", "---\napplyTo: '**'\nexcludeAgent: code-review\n---\nR", "[]"},
		{".coderabbit.yaml", "reviews: {path_instructions: [{path: 'a/**', instructions: R}]}", "[{[a/**] R}]"},
		{".coderabbit.yaml", "reviews: [", "[]"},
		{"config.json", `{"rules":[{"rule":"R","scope":["a/**"]},{"rule":"S","enabled":false}]}`, "[{[a/**] R}]"},
		{"greptile.json", `{"instructions":"R","customContext":{"rules":[{"rule":"S"}]}}`, "[{[] R} {[] S}]"},
	} {
		if got := fmt.Sprint(instructionsIn(test[0], test[1])); got != test[2] {
			t.Errorf("%q: got %q", test, got)
		}
	}
}

func TestInScope(t *testing.T) {
	for globs, want := range map[string]bool{
		"": true, "src/*.go": true, "api/src/**": true, "*.ts": false, "!*.ts": true, "*.go !src/**": false,
	} {
		if inScope(strings.Fields(globs), "api", "api/src/a.go") != want {
			t.Errorf("%q: want %v", globs, want)
		}
	}
}

func TestFoundRulesKeepToTheirShare(t *testing.T) {
	listed := prompt.Block{Title: "AGENTS.md", Text: strings.Repeat("x", 9000)}
	guide := prompt.Block{Title: "CONTRIBUTING.md", Text: strings.Repeat("# Heading\n\nA rule.\n\n", 3000)}
	c := &Change{Files: []snapshot.File{{File: sdk.File{Path: "a", Diff: "@@ -0,0 +1 @@\n+a\n"}}},
		Rules: [][]prompt.Block{{listed}}}
	c.found.rules = []foundRule{{Block: guide, path: guide.Title, files: []int{0}}}
	for capacity, want := range map[int]string{9800: "(left out)", 20000: "(cut)", 360000: "(cut)"} {
		if _, err := c.Split([]int{0}, capacity); err != nil || !strings.Contains(c.CutNote(capacity), want) {
			t.Errorf("%d: got %v and %q", capacity, err, c.CutNote(capacity))
		}
		for _, b := range c.Found([]shard.Piece{{}}, capacity) {
			if b.Size() > min(24<<10, capacity/5) || !strings.Contains(b.Text, "A rule.\n\n[Cut") {
				t.Errorf("%d: got %d bytes that end in %q", capacity, b.Size(), b.Text[len(b.Text)-80:])
			}
		}
	}
}
