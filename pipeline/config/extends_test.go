package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestExtendsList(t *testing.T) {
	const own = ".empanel.yaml"
	quick, oneStage := panel("quick-review"), "stages: [{kind: review}]"
	// want holds the model, the excludes and the outline.
	for name, test := range map[string]struct {
		files                    files
		pipeline, want, wantNote string
	}{
		"later beats earlier, and lists add up": {
			files: files{
				own: "Extends: [QUICK, a.json, b.toml]", "a.json": `{"model": "a", "exclude": ["a", "both"]}`,
				"b.toml": "model = 'b'\nexclude = ['both', 'b']",
			},
			want: "b [a both b] " + quick,
		},
		"the file's own list replaces the sum": {
			files: files{own: "extends: [quick, a.yaml, b.yaml]\nexclude: [own]", "a.yaml": "exclude: [a]",
				"b.yaml": "exclude: [b]"},
			want: " [own] " + quick,
		},
		"within an entry lists replace": {
			files: files{own: "extends: [quick, a.yaml, b.yaml]", "a.yaml": "extends: c.yaml\nexclude: [a]",
				"b.yaml": "extends: [d.yaml, e.yaml]", "c.yaml": "exclude: [c]", "d.yaml": "exclude: [d]",
				"e.yaml": "exclude: [e]"},
			want: " [a d e] " + quick,
		},
		"a diamond's base comes once": {
			files: files{own: "extends: [a.yaml, b.yaml]", "a.yaml": "extends: c.yaml\nmodel: a",
				"b.yaml": "extends: c.yaml", "c.yaml": "extends: quick\nmodel: c\nexclude: [c]"},
			want: "a [c] " + quick,
		},
		"a file listed twice": {
			files: files{own: "extends: [quick, a.yaml, b.yaml, a.yaml]", "a.yaml": "model: a", "b.yaml": "model: b"},
			want:  "b [] " + quick, wantNote: "extends[3]: a.yaml keeps its earlier place",
		},
		"an entry's implicit default wipes nothing": {
			files: files{own: "extends: [a.yaml, b.yaml]", "a.yaml": "extends: quick\n" + oneStage, "b.yaml": ""},
			want:  " [] review[quick-review]; aggregate",
		},
		"the list's preset beats an entry's": {
			files: files{own: "extends: [quick, a.yaml]", "a.yaml": "extends: team"}, want: " [] " + quick,
		},
		"a later entry's preset beats an earlier one's": {
			files: files{own: "extends: [a.yaml, b.yaml]", "a.yaml": "extends: team", "b.yaml": "extends: quick"},
			want:  " [] " + quick,
		},
		"a preset beats the entries before it": {
			files: files{own: "extends: [a.yaml, quick]", "a.yaml": "model: a\n" + oneStage}, want: "a [] " + quick,
		},
		"two presets": {
			files: files{own: "extends: [team, quick]"}, want: " [] " + quick,
			wantNote: "extends[1]: replaces the preset team",
		},
		"--pipeline replaces the preset and named pipelines": {
			files: files{own: "extends: [team, a.yaml, .empanel/n.yaml, b.yaml]", "a.yaml": "exclude: [a]",
				"b.yaml": "exclude: [b]", ".empanel/n.yaml": "model: n\nexclude: [n]"},
			pipeline: "quick", want: " [a b] " + quick,
		},
		"nothing listed": {files: files{own: "extends: []"}, want: " [] " + panel(fourReviewers)},
		"nothing at all": {files: files{own: "extends:"}, want: " [] " + panel(fourReviewers)},
	} {
		t.Run(name, func(t *testing.T) {
			options := repo(t, test.files)
			options.Pipeline = test.pipeline
			c := load(t, options)
			if got := fmt.Sprintf("%s %v %s", c.Model, c.Exclude, outline(c)); got != test.want {
				t.Errorf("got %s", got)
			}
			notes := strings.Join(c.Notes, "\n")
			if !strings.Contains(notes, test.wantNote) || (notes == "") != (test.wantNote == "") {
				t.Errorf("notes: %s", notes)
			}
		})
	}
}

func TestWhatAddsUp(t *testing.T) {
	entry := func(n string) string {
		return strings.ReplaceAll("{instructions: [{text: N}], guidelines: [N], include: [N], detect: [N]}", "N", n)
	}
	options := repo(t, files{".empanel.yaml": "extends: [a.yaml, b.yaml]", "a.yaml": entry("a"), "b.yaml": entry("b")})
	c := load(t, options)
	got := []any{
		c.Instructions, c.Guidelines, c.Include, c.Detect, c.Source("include"), c.Source("instructions", "0", "text"),
		c.Where("instructions", "1", "text"),
	}
	want := []any{
		[]Instruction{{Text: "a"}, {Text: "b"}}, []string{"a", "b"}, []string{"a", "b"}, []string{"b"},
		"a.yaml, b.yaml", "a.yaml", "b.yaml: instructions[0].text",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	write(t, options.Root, files{".empanel.yaml": "extends: [default, a.yaml]"})
	c = load(t, options)
	if !slices.Equal(c.Guidelines, sub(defaultGuidelines(), "a")) || fmt.Sprint(c.ExpectedGuidelines()) != "[a]" {
		t.Errorf("guidelines %v, of which %v are expected", c.Guidelines, c.ExpectedGuidelines())
	}
}

func TestBadEntries(t *testing.T) {
	for entry, want := range (files{
		"[quick, 5]":                           "extends[1]: must be text or a map, not a number",
		"[[quick]]":                            "extends[0]: must be text or a map, not a list",
		"[quick, quik]":                        `extends[1]: "quik" is neither`,
		"[quick, .empanel.yaml]":               "extends[1]: .empanel.yaml leads back",
		"{git: /a, path: a.yaml}":              "extends.ref: is missing",
		"[{git: /a, ref: 1.10, path: a.yaml}]": "extends[0].ref: must be text",
		"{git: /a, ref: -v, path: a.yaml}":     "extends.ref: write a tag",
		"{git: /a, ref: v, path: ../a.yaml}":   "stays inside it",
		"{git: /a, ref: v, path: a, tag: v}":   "extends.tag: unknown key",
		"{git: 'ext::a b', ref: v, path: a}":   "extends.git: an address such as ext::",
		"{git: ./rules, ref: v, path: a}":      "is inside this repository",
		"https://me:sesame@host/a.yaml":        "this is an address: write {git:",

		"{'https://me:sesame@host/a': , git: /a, ref: v, path: a}": "unknown key",
	}) {
		options := repo(t, files{".empanel.yaml": "extends: " + entry})
		_, err := Load(t.Context(), options)
		if wantError(t, err, want); strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func TestExtendsLimits(t *testing.T) {
	deep, wide := files{".empanel.yaml": "extends: [0.yaml, 0.yaml]"}, files{}
	for i := range maxChain {
		deep[fmt.Sprint(i, ".yaml")] = fmt.Sprintf("extends: [%d.yaml, %[1]d.yaml]", i+1)
	}
	refused(t, repo(t, deep), "more than 16 files extend one another")
	for i := range 400 {
		wide[fmt.Sprint(i, ".yaml")] = fmt.Sprintf("extends: [%d.yaml, %d.yaml]", 2*i+1, 2*i+2)
	}
	for i := range 401 {
		wide[fmt.Sprint(400+i, ".yaml")] = ""
	}
	wide[".empanel.yaml"] = "extends: 0.yaml"
	refused(t, repo(t, wide), "more than 256 files")
}
