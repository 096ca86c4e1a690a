package glob

import "testing"

func TestRuleFile(t *testing.T) {
	for file, want := range map[string]string{
		"CONTRIBUTING": ".", ".github/contributing.rst": ".", "docs/internals/CODE_STYLE.md": ".", "STYLE.md": ".",
		"api/docs/Style-Guide.txt": "api", "api/.cursor/rules/db/sql.mdc": "api", ".clinerules": ".",
		".github/instructions/go.instructions.md": ".", "docs/fr/contributing.md": "docs/fr",
		"web/style.md": "", "style.css": "", "contributing.go": "", ".clinerules/workflows/ship.md": "",
		".github/instructions/README.md": "",
	} {
		if got, _, _ := RuleFile(file); got != want {
			t.Errorf("%s governs %q, want %q", file, got, want)
		}
	}
}
