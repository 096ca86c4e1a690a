package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "extends: quick\nthinking: off\nreviewers:\n  sql:\n    count: 2\n    prompt: |\n      é\n      b\n" +
		"stages: [{kind: review, reviewers: [sql]}]\n"
	want := load(t, repo(t, files{".empanel.yaml": clean}))
	for name, text := range (files{
		".empanel.yml": "---\n" + clean + "exclude:\nbudget:\n---\n",
		".empanel.YAML": "Extends: QUICK\nTHINKING: Off\nReviewers: {SQL: {<<: {Count: 2.0}, Prompt: \"é\\nb\\n\"}}\n" +
			"Stages: [{Kind: Review, Reviewers: [Sql]}]\n",
		".empanel.json": "{\"extends\": \"quick\", \"thinking\": \"off\",\n" +
			"\"reviewers\": {\"sql\": {\"count\": 2, \"prompt\": \"é\\nb\\n\"}}, " +
			"\"stages\": [{\"kind\": \"review\", \"reviewers\": [\"sql\"]}]}",
		".empanel.toml": "extends = 'quick'\nthinking = 'off'\n[reviewers.sql]\ncount = 2\nprompt = '''\né\nb\n'''\n" +
			"[[stages]]\nkind = 'review'\nreviewers = ['sql']\n",
	}) {
		for variant, saved := range (files{
			"plain": text, "BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16LE": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
			"UTF-16BE": must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)),
		}) {
			if diff := cmp.Diff(want, load(t, repo(t, files{name: saved})), stored); diff != "" {
				t.Errorf("%s, %s: %s", name, variant, diff)
			}
		}
	}
	for _, ext := range extensions {
		if got := outline(load(t, repo(t, files{".empanel" + ext: "\n"}))); got != panel(fourReviewers) {
			t.Errorf("empty %s: %s", ext, got)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, test := range [][3]string{
		{"yaml", "model: a\nmodel: b", `line 2: mapping key "model" already defined`},
		{"json", `{"loop": {"pipeline": "a", "pipeline": "b"}}`, "loop.pipeline: is set twice"},
		{"toml", "model = 'a'\nmodel = 'b'", "already"},
		{"yaml", "model: a\nModel: b", "model: is set twice"},
		{"yaml", "reviewers: {SQL: {prompt: a}, Sql: {prompt: b}}", "reviewers.sql: is set twice"},
		{"yaml", "model: a\n---\nmodel: b", "line 2: a second YAML document"},
		{"json", "{}\n{}", "line 2: invalid character"},
		{"json", "{\n\"model\": \"a\",\n}", "line 3"},
		{"toml", "\nmodel = a", "line 2"},
		{"yaml", "- a", "must hold keys"},
		{"yaml", "exclude:\n- !vendor", "is a YAML tag"},
		{"yaml", "model: caf\xe9", "save it as UTF-8"},
		{"yaml", "budget: {max_usd: .inf}", "not finite"},
		{"yaml", "#" + strings.Repeat("x", maxFile), "larger than 1 MiB"},
		{"yaml", bomb, "alias"},
		{"yaml", "a: &a " + strings.Repeat("x", 1<<19) + "\nb: [" + strings.Repeat("*a,", 20) + "]", "too large"},
		{"json", `{"a":` + strings.Repeat("[", 50) + strings.Repeat("]", 50) + "}", "nested"},
		{"toml", "a = " + strings.Repeat("[", 50) + strings.Repeat("]", 50), "nested"},
	} {
		refused(t, repo(t, files{".empanel." + test[0]: test[1]}), ".empanel."+test[0]+": ", test[2])
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("extends: none\nreviewers: {a: {prompt: x}}\n" +
		"stages: [{kind: summary}, {kind: review, reviewers: [a]}, {kind: validate}]")
	f.Add("stages: [1, null, {kind: [], reviewers: [1, {}]}]\nreviewers: {a: 1, b: [], checks: {plugin: 2}}\n" +
		"loop: {recipes: {a: }}\nplugins: {a: }")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Load(t.Context(), Options{Loop: len(text)%2 == 0, Base: &tree{files: files{".empanel.yaml": text}}})
		if err == nil && (len(c.Reviewers) == 0 || c.Stages[len(c.Stages)-1].Kind != Aggregate) {
			t.Errorf("not resolved: %+v", c)
		}
	})
}
