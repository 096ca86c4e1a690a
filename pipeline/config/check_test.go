package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	infer "github.com/google/jsonschema-go/jsonschema"
)

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"reviewers: {bug-review: {cuont: 2}}": `reviewers.bug-review.cuont: unknown key (did you mean "count"?)`,

		"retry: {zzz: 1}":                                "retry.zzz: unknown key (known: max_attempts)",
		"\"a\\e[2J\": 1":                                 `a\x1b[2J: unknown key`,
		"version: 2":                                     "version: must be 1",
		"thinking: hihg":                                 `(did you mean "high"?)`,
		"timeout: 20":                                    "timeout: must be a duration",
		"timeout: 2d":                                    `"2d" is not a duration`,
		"timeout: 0s":                                    "longer than zero",
		"exclude: a":                                     "exclude: must be a list, not text",
		"exclude: [a, '[b']":                             `exclude[1]: "[b" is not a glob`,
		"include: ['!a']":                                "cannot be negated",
		"guidelines: [../a]":                             "must be a path below",
		"model: a/":                                      "model: write PROVIDER/ID",
		"budget: {max_usd: -1}":                          "budget.max_usd: must be at least 0, not -1",
		"retry: {max_attempts: 11}":                      "must be at most 10, not 11",
		"instructions: [{paths: [a]}]":                   "instructions[0].text: is missing",
		"plugins: {a: {env: [A]}}":                       "plugins.a.command: is missing",
		"plugins: {a: {command: [a], sha256: b}}":        "64 hex digits",
		"executors: {../a: {}}":                          "a name has",
		"reviewers: {bug-review: {count: 0}}":            "must be at least 1",
		"reviewers: {bug-review: {enabled: no}}":         "must be true or false",
		"reviewers: {bug-rveiew: {enabled: false}}":      `(did you mean "bug-review"?)`,
		"reviewers: {sql: {paths: [a]}}":                 "needs a prompt",
		"reviewers: {a: {prompt_file: none.md}}":         "reviewers.a.prompt_file: none.md: there is no such file",
		"reviewers: {a: {prompt_file: README}}":          "the file is empty",
		"reviewers: {a: {prompt: x, prompt_file: a.md}}": "prompt is set too",
		"loop: {recipes: {go: none.md}}":                 "loop.recipes.go: none.md: there is no such file",
		"extends: quik":                                  `(did you mean "quick"?)`,
		"extends: a.yaml":                                "extends: a.yaml: there is no such file",
		"extends: ./.empanel.yaml":                       "remove the cycle",

		"{extends: none, stages: [{kind: review}]}":                    "no reviewer would run",
		"stages: [{kind: rveiew}]":                                     `stages[0].kind: "rveiew" is not one of`,
		"stages: [{kind: summary}]":                                    "nothing would be reviewed",
		"stages: [{kind: validate}, {kind: review}]":                   "stages[0]: validate comes before any review",
		"stages: [{kind: summary}, {kind: summary}, {kind: review}]":   "replaces this one",
		"stages: [{kind: aggregate}, {kind: review}]":                  "must come last",
		"stages: [{kind: review, see_findings: true}]":                 "no findings to see",
		"stages: [{kind: review, threshold: 5}]":                       "stages[0].threshold: has no meaning",
		"stages: [{kind: review}, {kind: aggregate, model: a}]":        "stages[1].model: has no meaning",
		"stages: [{kind: review, reviewers: []}]":                      "must list at least 1",
		"stages: [{kind: review, name: a}, {kind: validate, name: a}]": "an earlier stage is named",

		"stages: [{kind: review}, {kind: summary}]":  "stages[1]: summary comes after the last review",
		"stages: [{kind: review, reviewers: [bug]}]": `no reviewer "bug" (did you mean "bug-review"?)`,

		"stages: [{kind: review}, {kind: validate, reviewers: [checks]}, " +
			"{kind: review, reviewers: [checks]}]": "checks does not run before",
	} {
		t.Run(text, func(t *testing.T) {
			options := repo(t, files{".empanel.yaml": text})
			_, err := Load(t.Context(), options)
			wantError(t, err, want)
			if strings.Contains(err.Error(), "\n") || !strings.HasPrefix(err.Error(), ".empanel.yaml: ") &&
				!strings.Contains(text, "extends: none") {
				t.Errorf("want one problem, in the file:\n%v", err)
			}
		})
	}
}

func TestAllProblemsAtOnce(t *testing.T) {
	options := repo(t, files{"../user/config.yaml": "mdoel: a",
		".empanel.yaml": "timeout: x\nreviewers: {sql: {}}\nstages: [{kind: validate}, {kind: review}]"})
	options.Env, options.Flags = []string{"EMPANEL_MAX_CONCURRENT=many"}, Agent{Thinking: "lots"}
	refused(t, options, "6 problems", "config.yaml: mdoel", ".empanel.yaml: timeout", "reviewers.sql", "stages[0]",
		"EMPANEL_MAX_CONCURRENT: must be", `--thinking: "lots"`)
}

func TestMissingAndAmbiguousFiles(t *testing.T) {
	refused(t, repo(t, files{".empanel.yaml": "", ".empanel.toml": ""}), ".empanel.toml: .empanel.yaml is there too")
	refused(t, repo(t, files{".empanel.yaml": "extends: none"}), "stages: the pipeline has no stage")
	refused(t, repo(t, files{".empanel.yaml": "extends: a/b.yaml", "a/b.yaml": "extends: ../.empanel.yaml"}),
		"a/b.yaml: extends", "cycle")
	options := repo(t, files{".empanel/nightly.yaml": "", ".empanel/team.yaml": "", "a.ini": ""})
	for name, want := range (files{"nightyl": `(did you mean "nightly"?)`, "team": "both a preset and",
		"../a": "pass --config"}) {
		options.Pipeline = name
		refused(t, options, "--pipeline: ", want)
	}
	options.Pipeline = ""
	for name, want := range (files{"a.yaml": "no such file", "a.ini": "must end in",
		".empanel": "not a regular file"}) {
		options.File = name
		refused(t, options, name, want)
	}
}

func TestCheckOptions(t *testing.T) {
	c := load(t, Options{Dir: repo(t, files{"c.yaml": "executors: {a: {options: {b: 1}}}"}).Dir, File: "c.yaml"})
	const schema = `{"type": "object", "additionalProperties": false, "required": ["base_url"],
		"$defs": {"mode": {"enum": ["rpc", "json"]}},
		"properties": {"base_url": {"type": "string", "pattern": "^http"},
			"mode": {"$ref": "#/$defs/mode"}, "headers": {"type": "object"}}}`
	check := func(schema string, options map[string]any) error {
		return c.CheckOptions(schema, options, "executors", "a", "options")
	}
	options := map[string]any{"Base_URL": "http://A", "mode": "JSON", "headers": map[string]any{"X-A": "B"}}
	if err := check(schema, options); err != nil || options["base_url"] != "http://A" || options["mode"] != "json" ||
		at(options, "headers", "X-A") != "B" {
		t.Errorf("%v, %v", options, err)
	}
	wantError(t, check(schema, map[string]any{"baseurl": "", "mode": "jsno"}),
		`c.yaml: executors.a.options.baseurl: unknown key (did you mean "base_url"?)`, "base_url: is missing",
		`(did you mean "json"?)`)
	wantError(t, check(schema, nil), "base_url: is missing")
	if err := check(schema, map[string]any{"base_url": "hunter2"}); err == nil ||
		strings.Contains(err.Error(), "hunter2") {
		t.Errorf("want an error without the value, got %v", err)
	}
	wantError(t, check("", map[string]any{"b": 1}), "options.b: unknown key: this plugin takes no options")
	if err := check("", nil); err != nil {
		t.Error(err)
	}
	dir := t.TempDir()
	write(t, dir, files{"s.json": "{}"})
	wantError(t, check(`{"$ref": "file://`+filepath.ToSlash(dir)+`/s.json"}`, nil), "schema for its options is broken")
}

func TestSuggest(t *testing.T) {
	for word, want := range (files{"MDOEL": "model", "think": "thinking", "zebra": "", "x": "", "": ""}) {
		if got := Suggest(word, []string{"pi", "model", "thinking"}); (got == "") != (want == "") ||
			!strings.Contains(got, want) {
			t.Errorf("%q: %q", word, got)
		}
	}
}

func TestDurationText(t *testing.T) {
	for _, text := range []string{"20m", "720h", "1h30m", "10s", "1m30s", "1h0m10s", "50ms"} {
		var d Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || string(must(d.MarshalText())) != text {
			t.Errorf("%s: %s, %v", text, d, err)
		}
	}
}

func TestReference(t *testing.T) {
	doc := strings.ReplaceAll(string(must(os.ReadFile("../../docs/configuration.md"))), "\r\n", "\n")
	var schema infer.Schema
	if err := schema.UnmarshalJSON(Schema()); err != nil {
		t.Fatal(err)
	}
	var walk func(s *infer.Schema, prefix string)
	walk = func(s *infer.Schema, prefix string) {
		for name, property := range s.Properties {
			key := strings.Replace(prefix, "extends[]", "extends", 1) + name
			if property.Description == "" {
				t.Errorf("descriptions has no entry for %s", key)
			}
			// The keys that say who answers are listed once, for all their places.
			if agent := must(infer.For[Agent](nil)); s.Properties["thinking"] != nil && agent.Properties[name] != nil {
				key = name
			}
			if property.Properties == nil && !strings.Contains(doc, "| `"+key+"` |") &&
				!strings.Contains(doc, "| `"+key+".") && !strings.Contains(doc, "| `"+key+"[]") {
				t.Errorf("docs/configuration.md has no row for %s", key)
			}
			walk(property, key+".")
			if property.Items != nil {
				walk(property.Items, key+"[].")
			}
			if property.AdditionalProperties != nil {
				walk(property.AdditionalProperties, key+".NAME.")
			}
		}
	}
	walk(&schema, "")
	for _, block := range strings.Split(doc, "```yaml\n")[1:] {
		example, _, _ := strings.Cut(block, "```")
		options := repo(t, files{".empanel.yaml": example})
		options.TrustRepo = true
		load(t, options)
	}
}
