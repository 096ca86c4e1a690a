package snapshot

import "testing"

func TestGuidelineGlobs(t *testing.T) {
	l := feature(t, files{
		"Docs/rules/a.md": "a", "Docs/rules/deep/b.MD": "b", "Docs/rules/logo.png": "\x89\x00", "Docs/[id].md": "id",
		"svc/docs/rules/c.md": "c", "svc/go.rules": "go", "web/js.rules": "js", "linked": "-> Docs/rules",
	})
	l.write(files{"Docs/rules/new.md": "new"})
	base := l.take(Target{}).Base
	for name, want := range map[string][]string{
		"docs/rules/*.md":      {"Docs/rules/a.md in .", "svc/docs/rules/c.md in svc"},
		"/docs/**/{a,b}.md":    {"Docs/rules/a.md in .", "Docs/rules/deep/b.MD in ."},
		"./docs/rules/":        {"Docs/rules/a.md in .", "Docs/rules/deep/b.MD in ."},
		"*.rules":              {"svc/go.rules in svc"},
		"**/*.rules":           {"svc/go.rules in .", "web/js.rules in ."},
		"linked/?.md":          {"linked/a.md in ."},
		"docs/[id].md":         {"Docs/[id].md in ."},
		"docs/rules/[broken.*": nil,
	} {
		var got []string
		for _, g := range must(base.Guidelines([]string{name}, []string{"svc/x"})) {
			got = append(got, g.Path+" in "+g.Dir)
		}
		l.equal(got, want)
	}
	missing := []string{"docs/rules/new.md", "docs/rules", "*.txt", "/rules/*.md"}
	present := []string{"JS.rules", "j*.rules", "rules/c.*", "linked/a.md", "docs/"}
	l.equal(must(base.MissingGuidelines(append(present, missing...))), missing)
}
