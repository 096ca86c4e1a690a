package config

import (
	"encoding/json"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/empanel-dev/empanel/configs"
)

const fourReviewers = "bug-review guideline-review regression-review security-review"

func panel(reviewers string) string {
	return "summary; independent review[" + reviewers + "]; validation; aggregation"
}

func TestPresets(t *testing.T) {
	for name, want := range map[string]string{
		"":       panel(fourReviewers),
		"quick":  panel("quick-review"),
		"TEAM":   panel("bug-review guideline-review security-review"),
		"checks": "independent review[checks]; aggregation",
		"deep":   strings.Replace(panel(fourReviewers), "; aggregation", "; proof; aggregation", 1),
	} {
		c := load(t, Options{Pipeline: name})
		if got := outline(c); got != want {
			t.Errorf("%q: %s", name, got)
		}
		if c.Timeout != Duration(30*time.Minute) || c.Model+c.Thinking+c.Executor != "" || c.Files != nil ||
			c.Notes != nil {
			t.Errorf("%q: %+v", name, c)
		}
		for label, r := range c.Reviewers {
			if (r.Plugin == "prompt") != (r.Prompt != "") || len(r.Prompt) > 2500 || !filepath.IsAbs(r.Dir) {
				t.Errorf("%s: %+v", label, r)
			}
			if (r.Count == 2) != ((name == "" || name == "deep") && label == "bug-review") {
				t.Errorf("%q: %s has count %d", name, label, r.Count)
			}
		}
	}
}

func TestEmbeddedFilesMeetTheSchema(t *testing.T) {
	names := must(fs.Glob(configs.FS, "*.yaml"))
	if len(names) != len(presets)+1 {
		t.Errorf("files %v, presets %v", names, presets)
	}
	for _, name := range names {
		if faults := check(compiled(), must(parse(name, string(must(configs.FS.ReadFile(name)))))); faults != nil {
			t.Errorf("%s: %v", name, faults)
		}
	}
}

func TestLaterBeatsEarlier(t *testing.T) {
	options := repo(t, files{
		"../user/config.toml": "executor = 'api'\nthinking = 'low'\nmax_concurrent = 2\n" +
			"exclude = ['a', 'b']\n[reviewers.bug-review]\ncount = 3\n",
		"ci/org.json": `{"$schema": "schema.json", "max_concurrent": 3, "model": "a/org", "timeout": "1m"}`,
		".empanel.yaml": "extends: ci/org.json\nmodel: a/repo\nexclude: [c]\nguidelines: []\n" +
			"reviewers: {bug-review: {model: a/gpt-5.1}}\n",
	})
	options.Env = []string{
		"EMPANEL_THINKING=High", "EMPANEL_TIMEOUT=2m", "EMPANEL_BUDGET_MAX_TOKENS=500",
		"EMPANEL_REQUIRE_VERIFIED_MODEL=TRUE",
		"EMPANEL_MODEL=", "EMPANEL_VERSION=0.3", "EMPANEL_STATE_DIR=x", "EMPANEL_OTHER=1",
	}
	options.Flags = Agent{Timeout: Duration(3 * time.Minute)}
	c := load(t, options)
	bug := c.Reviewers["bug-review"]
	got := []any{
		c.Agent, c.MaxConcurrent, c.Exclude, len(c.Guidelines), c.Budget.MaxTokens, c.RequireVerifiedModel, bug.Count,
		bug.Model,
	}
	want := []any{
		Agent{Executor: "api", Model: "a/repo", Thinking: "high", Timeout: Duration(3 * time.Minute)}, 3, []string{"c"},
		0, 500, true, 3, "a/gpt-5.1",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	user := filepath.Join(options.UserDir, "config.toml")
	if !slices.Equal(c.Files, []string{user, "ci/org.json", ".empanel.yaml"}) {
		t.Errorf("Files = %v", c.Files)
	}
	for key, source := range map[string]string{
		"reviewers.bug-review.count": user, "reviewers.bug-review.options": ".empanel.yaml",
		"max_concurrent": "ci/org.json",
		"thinking":       "EMPANEL_THINKING", "timeout": "--timeout", "retry": "preset base", "plugins.x": "config",
	} {
		got := c.Where(strings.Split(key, ".")...)
		if got != source+": "+key && (got != source || !strings.HasSuffix(strings.ToLower(source), key)) {
			t.Errorf("Where(%s) = %s", key, got)
		}
	}
}

func TestModelFactsStayWithTheirModel(t *testing.T) {
	outer := Agent{
		Executor: "pi", Model: "a/b", Thinking: "max", ModelAliases: []string{"c"}, ContextWindow: 8000,
		Price: Price{Input: 1}, Timeout: 5,
	}
	for _, same := range []Agent{{}, {Model: "a/b"}} {
		if got := same.Over(outer); !reflect.DeepEqual(got, outer) {
			t.Errorf("%+v", got)
		}
	}
	got := Agent{Model: "a/c", Thinking: "low"}.Over(outer)
	if !reflect.DeepEqual(got, Agent{Executor: "pi", Model: "a/c", Thinking: "low", Timeout: 5}) {
		t.Errorf("%+v", got)
	}
	options := repo(t,
		files{".empanel.yaml": "{model: a/b, model_aliases: [c], context_window: 8000, price: {input: 1}}"})
	for model, kept := range map[string]bool{"a/b": true, "a/c": false} {
		options.Flags.Model = model
		if c := load(t, options); (c.ModelAliases != nil) != kept || (c.ContextWindow > 0) != kept ||
			(c.Price.Input > 0) != kept {
			t.Errorf("%s: %+v", model, c.Agent)
		}
	}
}

func TestWhoRuns(t *testing.T) {
	const own, user = ".empanel.yaml", "../user/config.yaml"
	for name, test := range map[string]struct {
		files          files
		pipeline       string
		loop           bool
		want, wantNote string
	}{
		"override ignored": {
			files: files{own: "reviewers: {bug-review: {count: 3}, sql: {prompt: x}}"}, pipeline: "quick",
			want: panel("quick-review sql"), wantNote: ".empanel.yaml: reviewers.bug-review: ignored",
		},
		"user's ignored": {
			files: files{user: "reviewers: {bug-review: {count: 3}}", own: "extends: quick"},
			want:  panel("quick-review"), wantNote: "config.yaml: reviewers.bug-review: ignored",
		},
		"user's preset": {files: files{user: "extends: quick", own: "model: a/b"}, want: panel("quick-review")},
		"built-in added": {
			files: files{own: "extends: Quick\nreviewers:\n  bug-review:\n  checks:\n"},
			want:  panel("bug-review checks quick-review"),
		},
		"built-in by plugin": {
			files: files{own: "reviewers: {checks: {plugin: checks}}"}, pipeline: "quick",
			want: panel("checks quick-review"),
		},
		"built-in in stage": {
			files: files{own: "extends: none\nstages: [{kind: review, reviewers: [bug-review]}]"},
			want:  "review[bug-review]; aggregate",
		},
		"loop's default": {
			files: files{own: "extends: quick"}, loop: true, want: panel("bug-review guideline-review security-review"),
		},
		"loop's own": {files: files{own: "loop: {pipeline: quick}"}, loop: true, want: panel("quick-review")},
		"flag beats loop": {
			files: files{own: "loop: {pipeline: quick}"}, loop: true, pipeline: "default", want: panel(fourReviewers),
		},
		"named": {
			files: files{".empanel/db.yml": "extends: quick\nreviewers: {security-review: {}}",
				own: "extends: team"},
			pipeline: "db", want: panel("quick-review security-review"),
		},
		"named replaced": {
			files:    files{".empanel/db.yaml": "reviewers: {db: {prompt: x}}", own: "extends: .empanel/db.yaml"},
			pipeline: "quick", want: panel("quick-review"),
		},
		"shared file kept": {
			files:    files{"org.yaml": "extends: team\nreviewers: {org: {prompt: x}}", own: "extends: org.yaml"},
			pipeline: "quick", want: panel("org quick-review"),
		},
		"the rest": {
			files: files{own: "stages: [{kind: review, reviewers: [checks]}, {kind: review, see_findings: true}]"},
			want:  "review[checks]; review 2[" + fourReviewers + "]; aggregate",
		},
		"in no stage": {
			files: files{own: "stages: [{kind: review, reviewers: [bug-review]}]"},
			want:  "review[bug-review]; aggregate", wantNote: "reviewers.security-review: does not run",
		},
		"other's stages": {
			files: files{own: "stages: [{kind: review, reviewers: [bug-review]}, {kind: review}]"}, pipeline: "quick",
			want: "review 2[quick-review]; aggregate", wantNote: "bug-review is ignored",
		},
		"disabled": {
			files: files{own: "extends: quick\nreviewers: {x: {prompt: x, enabled: false}}\n" +
				"stages: [{kind: review, reviewers: [x, quick-review]}, {kind: validate, reviewers: [x]}]"},
			want: "review[quick-review]; aggregate", wantNote: `"validate" is left out`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			options := repo(t, test.files)
			options.Pipeline, options.Loop = test.pipeline, test.loop
			c := load(t, options)
			if got := outline(c); got != test.want {
				t.Errorf("got %s", got)
			}
			if notes := strings.Join(c.Notes, "\n"); !strings.Contains(notes, test.wantNote) ||
				(notes == "") != (test.wantNote == "") {
				t.Errorf("notes: %s", notes)
			}
			for name, r := range c.Reviewers {
				if !strings.Contains(test.want, name) || (r.Prompt == "") != (r.Plugin == "checks") {
					t.Errorf("%s: %+v", name, r)
				}
			}
		})
	}
}

func TestPipelineFromTheEnvironment(t *testing.T) {
	options := Options{Env: []string{"EMPANEL_PIPELINE=quick"}}
	if c := load(t, options); c.Pipeline != "quick" {
		t.Error(c.Pipeline)
	}
	if options.Pipeline = "team"; load(t, options).Pipeline != "team" {
		t.Error("the variable beat the flag")
	}
}

func TestResolved(t *testing.T) {
	options := repo(t, files{
		".empanel.yaml": "this file is not read",
		"ci/sql.md":     "\ufeffCheck\r\nSQL.\r\n", "ci/go.md": "Go.",
		"ci/first.yaml": "reviewers: {sql: {prompt: old}, web: {prompt_file: sql.md}}\n" +
			"plugins: {lic: {command: [./bin/lic, a/b]}, py: {command: [python3]}}",
		"ci/sub/main.yaml": `
extends: ../first.yaml
exclude: []
executors: {api: {options: {gpt-5.1: 2020-01-02, 7: null}}}
plugins: {lic: {env: [HOME]}}
reviewers: {sql: {prompt_file: ../sql.md}, web: {prompt: new},
  bug-review: {prompt: mine}, off: {prompt: x, enabled: false}}
stages:
  - {kind: review, reviewers: [off]}
  - {kind: review, prompt_file: ../go.md}
  - {kind: validate}
  - {kind: validate, threshold: 0}
  - {kind: aggregate, threshold: 70}
loop: {recipes: {go: ../go.md}}`,
	})
	options.File = "ci/sub/main.yaml"
	c, ci := load(t, options), filepath.Join(options.Root, "ci")
	got := []any{
		c.Reviewers["sql"].Prompt, c.Reviewers["web"].Prompt, c.Reviewers["bug-review"].Prompt, c.Stages[0].Prompt,
		c.Executors["api"],
		c.Plugins["lic"], c.Plugins["py"].Command, c.Loop.Recipes["go"], *c.Stages[1].Threshold, *c.Stages[2].Threshold,
		c.Where("stages", "0", "model"), c.Where("stages", "validate 2"),
	}
	main := filepath.Join(ci, "sub", "main.yaml")
	want := []any{
		"Check\nSQL.", "new", "mine", "Go.", Executor{Plugin: "api",
			Options: map[string]any{"gpt-5.1": "2020-01-02", "7": nil}, Dir: filepath.Dir(main)},
		Plugin{Command: []string{filepath.Join(ci, "bin", "lic"), "a/b"}, Env: []string{"HOME"}, Dir: ci},
		[]string{"python3"}, filepath.Join(ci, "go.md"), 70, 0,
		main + ": stages[1].model", main + ": stages[3]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	var again Config
	if err := json.Unmarshal(must(json.Marshal(c)), &again); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(c, &again, stored); diff != "" {
		t.Errorf("after a trip through JSON: %s", diff)
	}
}

// stored compares only what has a JSON form.
var stored = cmp.Options{
	cmpopts.IgnoreUnexported(Config{}), cmpopts.IgnoreFields(Config{}, "Pipeline", "Files", "RepoFiles", "Notes"),
	cmpopts.IgnoreFields(Executor{}, "Dir"), cmpopts.IgnoreFields(Plugin{}, "Dir"),
	cmpopts.IgnoreFields(Reviewer{}, "Dir"),
}
