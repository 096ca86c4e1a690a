package checks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

// Made-up credentials, put together here so that no scanner finds one in this file.
var (
	githubToken = "ghp_" + strings.Repeat("k9Qz", 9)
	keyStart    = "-----BEGIN RSA " + "PRIVATE KEY-----"
	keyRow      = strings.Repeat("MIIk9Qz+", 8)
)

func run(t *testing.T, file sdk.File, text string) []sdk.Finding {
	t.Helper()
	root := t.TempDir()
	name := filepath.Join(root, file.Path)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	findings, err := New().Review(t.Context(), sdk.Input{Root: root, Files: []sdk.File{file}})
	if err != nil {
		t.Fatal(err)
	}
	return findings
}

func added(name, text string) sdk.File {
	diff := "@@ -0,0 +1 @@\n"
	for row := range strings.Lines(text) {
		diff += "+" + row
	}
	return sdk.File{Path: name, Change: "added", Type: "file", Diff: diff}
}

func brief(findings []sdk.Finding) string {
	var rows []string
	for _, f := range findings {
		rows = append(rows, fmt.Sprint(f.Category, ":", f.Line))
	}
	return strings.Join(rows, " ")
}

func TestNewFiles(t *testing.T) {
	const conflict = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"
	for _, test := range [][3]string{
		{"a.go", "package a\n" + conflict + conflict, "conflict:2 conflict:7"},
		{"a.txt", "a\n>>>>>>> topic\n", "conflict:2"},
		{"a.md", conflict, "conflict:1"},
		{"a.md", "Heading\n=======\n>>>>>>>\n```\n" + conflict + "```\n", ""},
		{"testdata/a.txt", conflict, ""},

		{"a.py", "a\nkey = '" + githubToken + "'\n", "security:2"},
		{"testdata/a.py", githubToken, "security:1"},
		{"a.py", "AKIAIOSFODNN7EXAMPLE ghp_" + strings.Repeat("x", 36), ""},
		{"a.py", "AKIAIOSFODNN7EXAMPLE " + githubToken, "security:1"},
		{"a.pem", keyStart + "\n" + keyRow + "\n", "security:1"},
		{"a.pem", keyStart + "\nProc-Type: 4,ENCRYPTED\nDEK-Info: A,B\n\n" + keyRow + "\n", "security:1"},
		{"a.json", `{"k": "` + keyStart + `\n` + keyRow + `"}`, "security:1"},
		{"a.py", "k = '" + keyStart + "' + '" + keyRow + "'", "security:1"},
		{"a.py", "if text.startswith('" + keyStart + "'):\n    pass\n", ""},
		{"fixtures/a.pem", keyStart + "\n" + keyRow + "\n", ""},

		{"a.py", "a\n# \u202e b\n", "security:2"},
		{"locales/a.py", "# \u2067 b\n", "security:1"},
		{"a.py", "a = '\u202bשלום\u202c'\nb = '\u2068%s\u2069'\n", ""},
		{"ar.po", "msgstr \"\u202b%s\u202c\"\n", ""},
		{"web/locales/he.yml", "a: \"\u202e%s\"\n", ""},

		{"a.json", "{\n\"a\": 1\n\"b\": \"http://c\"\n}\n", "syntax:3"},
		{"a.JSON", "{\n\"a\": \"{{b}}\",\n", "syntax:2"},
		{"a.json", "{\"a\": \"" + githubToken + "\" x}", "security:1 syntax:1"},
		{"package.json", "{\n// a\n}\n", "syntax:2"},
		{"a.json", "{\"a\": 1}\n", ""},
		{"a.json", "{}\n{}\n", ""},
		{"a.json", "{\n// a\n}\n", ""},
		{"a.json", "{\"a\": {{ b }}}\n", ""},
		{"web/tsconfig.app.json", "{\"a\": 1,}\n", ""},
		{"testdata/a.json", "{\n", ""},

		{"a.yaml", "a:\n  b: 1\n  c: 2\n d: 3\ne: 4\n", "syntax:4"},
		{"a.yml", "a: 1\n---\nb:\n  - c\n  - d\n  e: 1\nf: 1\n", "syntax:6"},
		{"a.yaml", "a: ${{ b }}\nc: d: e\n", "syntax:2"},
		{"a.yaml", "a: 1\nb: \"c\nd: 2\n", "syntax:2"},
		{"a.yaml", "a: !Ref b\n---\nc: 1\n", ""},
		{"templates/a.yaml", "{{- if .Values.a }}\na: 1\n{{- end }}\n", ""},

		{"a.go", "package a\n\n//line b.y:90\nfunc a() {\n\tb := := 1\n}\n", "syntax:5"},
		{"a.go", "package a\n\nvar t = `{{.A}}`\nvar b = [][]int{{1}\n", "syntax:4"},
		{"a.go", "package a\n", ""},
		{"a.go", "package {{.Name}}\n", ""},
	} {
		name, clean, want := test[0], test[1], test[2]
		for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")} {
			findings := run(t, added(name, text), text)
			if got := brief(findings); got != want {
				t.Errorf("%s %q: got %q, want %q", name, text, got, want)
			}
			if all := fmt.Sprint(findings); strings.Contains(all, "k9Qz") {
				t.Errorf("a credential is shown: %s", all)
			}
		}
	}
}

func TestEditedFiles(t *testing.T) {
	for name, test := range map[string]struct{ path, text, diff, want string }{
		"old faults": {"a.json", "<<<<<<< a\n" + githubToken + "\nb\n",
			"@@ -2,1 +2,2 @@\n " + githubToken + "\n+b\n", ""},
		"CRLF script":   {"a", "#!/bin/sh\r\n", "@@ -1 +1 @@\n-#!/bin/sh\n+#!/bin/sh\r\n", "syntax:1"},
		"LF script":     {"a", "#!/bin/sh\na\r\n", "@@ -0,0 +1,2 @@\n+#!/bin/sh\n+a\r\n", ""},
		"old script":    {"a", "#!/x \u202e\r\na\r\n", "@@ -1 +1,2 @@\n #!/x \u202e\r\n+a\r\n", ""},
		"attribute":     {"a.rs", "#![no_std]\r\n", "@@ -0,0 +1 @@\n+#![no_std]\r\n", ""},
		"removed token": {"a.txt", "a\n", "@@ -1,2 +1 @@\n-" + githubToken + "\n a\n", ""},
		"lost comma":    {"a.json", "[\n1,\n2\n3,\n4\n]\n", "@@ -3,2 +3,2 @@\n-2,\n+2\n 3,\n", "syntax:4"},
		"lost bracket":  {"a.json", "[\n[\n1\n,2\n,3\n]\n", "@@ -3,3 +3,2 @@\n 1\n-]\n ,2\n", "syntax:4"},
		"two hunks": {"a.json", "[\n0,\n1,\n2,\n3,\n4,\n]\n",
			"@@ -1,1 +1,2 @@\n [\n+0,\n@@ -5,2 +6,2 @@\n-4\n+4,\n ]\n", "syntax:7"},
	} {
		got := brief(run(t, sdk.File{Path: test.path, Change: "modified", Type: "file", Diff: test.diff}, test.text))
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestOnlyRealFilesAreRead(t *testing.T) {
	in := sdk.Input{Root: t.TempDir(),
		Files: []sdk.File{added("a.json", "../b.json"), added("b.json", "{"), added("c.json", "{")}}
	in.Files[0].Type, in.Files[1].Type, in.Files[2].Change = "symlink", "submodule", "deleted"
	if findings, err := New().Review(t.Context(), in); findings != nil || err != nil {
		t.Errorf("%v, %v", findings, err)
	}
	in.Files = []sdk.File{added("missing.json", "{")}
	if _, err := New().Review(t.Context(), in); err == nil {
		t.Error("a file that could not be read passed")
	}
}
