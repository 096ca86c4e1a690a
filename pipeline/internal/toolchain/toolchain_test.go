package toolchain

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func tree(t *testing.T, text string, names ...string) string {
	t.Helper()
	dir := Real(t.TempDir())
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPythonPath(t *testing.T) {
	for _, c := range []struct{ files, path, want string }{
		{"pay.py", "pay.py", "R"},
		{"src/shop/__init__.py", "README.md", "R/src:R"},
		{"src/__init__.py src/types.py", "src/types.py", "R"},
		{"lib/shop/__init__.py lib/shop/a/__init__.py", "lib/shop/a/b.py", "R:R/lib"},
		{"libs/a/pyproject.toml libs/a/src/ns/b.py", "libs/a/src/ns/b.py", "R:R/libs/a/src:R/libs/a"},
		{"__init__.py", "../x.py", "R"},
	} {
		got := strings.ReplaceAll(pythonPath(tree(t, "", strings.Fields(c.files)...), []string{c.path}), Repo, "R")
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.files, got, c.want)
		}
	}
}

func TestGoBuildQuotesThePackagesThatTheTreeHas(t *testing.T) {
	dir := tree(t, "", "go.mod", "it's/a.go", "sub/go.mod", "sub/b.go")
	got := (&Set{golang: true}).GoBuild(dir, []string{"it's/a.go", "it's/b.go", "sub/b.go", "new/c.go", "x.md"}, false)
	if !strings.Contains(got, `errors './it'\''s'`+"\ncd '/proof/repo/sub' &&") || strings.Contains(got, "new") {
		t.Error(got)
	}
}

func TestNewerGo(t *testing.T) {
	for text, want := range map[string]string{
		"go 1.22\n": "", "go 1.27\r\n": "go1.27.0", "go 1.27.1\ntoolchain go1.28.2\n": "go1.28.2",
		"toolchain go1.30.0-/../..\n": "",
	} {
		if got := (&Set{worktree: tree(t, text, "go.mod")}).newerGo("go1.26.3"); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestCargoSourcesKeepNoLogin(t *testing.T) {
	got := cargoSources(`
source.crates-io.replace-with = "mirror"
source.mirror.registry = "sparse+https://mirror.example/"
registries.a = {index = "https://a.example/", token = "SECRET"}
registries.b.index = "sparse+https://me:SECRET@b.example/"
env.KEY = "SECRET"`)
	if strings.Contains(got, "SECRET") || strings.Count(got, ".example") != 2 ||
		!strings.Contains(got, "replace-with") {
		t.Error(got)
	}
}
