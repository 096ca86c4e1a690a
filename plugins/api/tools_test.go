package api

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func box(t *testing.T, files map[string]string) toolbox {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "repo")
	must(t, os.Mkdir(dir, 0o700))
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	for name, text := range files {
		must(t, root.MkdirAll(path.Dir(name), 0o700))
		must(t, root.WriteFile(name, []byte(text), 0o600))
	}
	return toolbox{root: root}
}

func TestReadingTools(t *testing.T) {
	tools := box(t,
		map[string]string{"a.txt": "one\r\ntwo\r\nthree", "d/b.txt": "two\n", "bin": "two\x00", ".git/config": "two\n"})
	for _, test := range [][3]string{
		{"read", `{"path":"./a.txt"}`, "1\tone\n2\ttwo\n3\tthree\n"},
		{"read", `{"path":"a.txt","offset":"2","limit":1}`, "2\ttwo\n(more from offset 3)"},
		{"read", `{"path":"bin"}`, "error: bin is binary"},
		{"read", `{"path":"d"}`, "error: d is not a file"},
		{"search", `{"pattern":"^two$"}`, "a.txt:2:two\nd/b.txt:1:two\n"},
		{"search", `{"pattern":"two","path":"d/b.txt"}`, "d/b.txt:1:two\n"},
		{"search", `{"pattern":"four"}`, "(nothing)"},
		{"list", ``, "a.txt\nbin\nd/\n"},
		{"write", `{"path":"a.txt","content":""}`, `error: there is no tool "write"`},
		{"edit", `{"path":"a.txt","old":"one","new":""}`, `error: there is no tool "edit"`},
	} {
		if _, got := tools.run(t.Context(), test[0], test[1]); got != test[2] {
			t.Errorf("%q: got %q", test, got)
		}
	}
}

func TestOutputIsCapped(t *testing.T) {
	tools := box(t, map[string]string{"many": strings.Repeat("line\n", 50000), "long": strings.Repeat("é", 100000)})
	for _, test := range [][3]string{{"read", "many", "(more from"}, {"read", "long", "(line cut)"},
		{"search", "many", "(more matches"}} {
		_, got := tools.run(t.Context(), test[0], fmt.Sprintf(`{"path":%q,"pattern":"."}`, test[1]))
		if len(got) > maxOutput+100 || !strings.Contains(got, test[2]) {
			t.Errorf("%q: got %d bytes", test, len(got))
		}
	}
}

func TestEditingTools(t *testing.T) {
	tools := box(t, map[string]string{"a": "one\r\ntwo\r\ntwo\r\n"})
	tools.write = true
	for _, test := range [][5]string{
		{"edit", `{"path":"a","old":"two","new":"2"}`, "error: old occurs 2 times", "a", "one\r\ntwo\r\ntwo\r\n"},
		{"write", `{"path":"a"}`, "error: give the content", "a", "one\r\ntwo\r\ntwo\r\n"},
		{"edit", `{"path":"a","old":"one\ntwo","new":"1\n2"}`, "done", "a", "1\r\n2\r\ntwo\r\n"},
		{"write", `{"path":"d/e/f","content":"new"}`, "done", "d/e/f", "new"},
	} {
		_, got := tools.run(t.Context(), test[0], test[1])
		if text, _ := tools.root.ReadFile(test[3]); !strings.HasPrefix(got, test[2]) || string(text) != test[4] {
			t.Errorf("%q: got %q, and the file holds %q", test, got, text)
		}
	}
}

func TestToolsStayInside(t *testing.T) {
	tools := box(t, map[string]string{".git/config": "private"})
	tools.write = true
	outside := filepath.Join(filepath.Dir(tools.root.Name()), "outside")
	must(t, os.WriteFile(outside, []byte("private"), 0o600))
	if err := tools.root.Symlink("../outside", "link"); err != nil {
		t.Skip("no symbolic links here:", err)
	}
	must(t, tools.root.Symlink(".git", "meta"))
	for _, name := range []string{"../outside", outside, "link", ".git/config", ".GIT/config",
		"x/../.git/config", "meta/config"} {
		for _, tool := range []string{"read", "search", "list", "edit", "write"} {
			_, got := tools.run(t.Context(), tool,
				fmt.Sprintf(`{"path":%q,"pattern":".","old":"private","new":"","content":""}`, name))
			if !strings.HasPrefix(got, "error:") {
				t.Errorf("%s %s gave %q", tool, name, got)
			}
		}
	}
	if _, got := tools.run(t.Context(), "search", `{"pattern":"private"}`); got != "(nothing)" {
		t.Errorf("a search found %q", got)
	}
}
