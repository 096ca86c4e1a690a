package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	g := git.Isolated(dir).WithConfig("user.name=T", "user.email=t@example.invalid", "protocol.file.allow=always")
	out, err := g.Run(t.Context(), args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// publish commits the files to the repository in dir, moves its tag v1 there, and returns the commit.
func publish(t *testing.T, dir string, content files) string {
	t.Helper()
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	write(t, dir, content)
	runGit(t, dir, "init", "--initial-branch=main")
	runGit(t, dir, "add", "-A")
	runGit(t, dir, "commit", "--allow-empty", "-m", "Rules")
	runGit(t, dir, "tag", "-f", "v1")
	return runGit(t, dir, "rev-parse", "HEAD")
}

func packEntry(dir, path string) string {
	return fmt.Sprintf("{git: %q, ref: v1, path: %s}", dir, path)
}

// extending makes a repository that extends a file of the pack in dir.
func extending(t *testing.T, dir, path string) Options {
	return repo(t, files{".empanel.yaml": "extends: " + packEntry(dir, path)})
}

// trust agrees to what waits, and returns it.
func trust(t *testing.T, options Options) string {
	t.Helper()
	e := untrusted(t, options)
	if err := e.Trust(t.Context()); err != nil {
		t.Fatal(err)
	}
	return strings.Join(e.Settings, "\n")
}

func TestAPacksFilesAreRelativeToItself(t *testing.T) {
	dir := t.TempDir()
	commit := publish(t, dir, files{
		"go/go.yaml": "extends: ../common.toml\nreviewers: {go: {prompt_file: go.md}}\n" +
			"guidelines: [style.md, ../rules/*, AGENTS.md, docs/*.md]\nplugins: {lint: {command: [../bin/lint]}}",
		"common.toml": "extends = 'quick'\n[loop.recipes]\ngo = 'go/go.md'", "sql.json": `{"exclude": ["db/**"]}`,
		"go/go.md": "Check Go.", "go/style.md": "Style.", "go/AGENTS.md": "For the pack.", "bin/lint": "linter",
		"rules/a.md": "A.", "rules/logo.png": "\x89\x00",
	})
	options := repo(t, files{".empanel.yaml": "instructions: [{text: Own.}]\n" +
		fmt.Sprintf("extends: [%s, %s]", packEntry(dir, "go/go.yaml"), packEntry(dir, "sql.json"))})
	options.TrustRepo = true
	load(t, options)
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	c := load(t, options)
	got := []any{
		outline(c), c.Reviewers["go"].Prompt, c.Exclude, c.Guidelines, c.Instructions, c.Packs, c.Files[0],
		string(must(os.ReadFile(c.Plugins["lint"].Command[0]))), string(must(os.ReadFile(c.Loop.Recipes["go"]))),
		filepath.Base(c.Plugins["lint"].Dir), c.Source("instructions", "1", "text"),
	}
	want := []any{
		panel("go quick-review"), "Check Go.", []string{"db/**"}, []string{"AGENTS.md", "docs/*.md"},
		[]Instruction{{Text: "Own."}, {Text: "go/style.md:\n\nStyle."}, {Text: "rules/a.md:\n\nA."}},
		[]Pack{{dir, "v1", commit}}, "common.toml (in " + dir + " at v1)", "linter", "Check Go.", "go",
		"go/go.yaml (in " + dir + " at v1)",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	var again Config
	if err := json.Unmarshal(must(json.Marshal(c)), &again); err != nil || !cmp.Equal(c, &again, stored) {
		t.Errorf("after a trip through JSON: %v, %s", err, cmp.Diff(c, &again, stored))
	}
	write(t, options.Root, files{".empanel.yaml": "guidelines: [A.md]\nextends: " + packEntry(dir, "go/go.yaml")})
	if c := load(t, options); c.Instructions != nil {
		t.Errorf("the pack's guidelines were not replaced: %v", c.Instructions)
	}
	if text := must(json.Marshal(load(t, Options{}))); strings.Contains(string(text), "packs") {
		t.Errorf("a config with no pack has a new digest: %s", text)
	}
	refused(t, repo(t, files{".empanel.yaml": "packs: []"}), "packs: unknown key")
}

func TestWhatAPackCannotDo(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	write(t, outside, files{"a.yaml": "model: a/b"})
	for name, target := range (files{"out": outside, "fine.yaml": "rules.yaml"}) {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Skip(err)
		}
	}
	const leaves = "outside the pack"
	cases := [][2]string{
		{"extends: ../../pins.json", leaves},
		{"extends: out/a.yaml", leaves},
		{fmt.Sprintf("extends: %q", filepath.Join(outside, "a.yaml")), leaves},
		{"reviewers: {a: {prompt_file: ../files.json}}", leaves},
		{"loop: {recipes: {a: out/a.yaml}}", leaves},
		{"plugins: {a: {command: [../run]}}", leaves},
		{"plugins: {a: {command: [out/a.yaml]}}", leaves},
		{"reviewers: {a: {plugin: command, options: {command: [sh, ../run]}}}", leaves},
		{"guidelines: [./out]", leaves},
		{"guidelines: [../files.json]", "matches no file of the pack"},
		{"guidelines: [./*.txt]", "matches no file of the pack"},
		{"extends: {git: ../other, ref: v1, path: a.yaml}", "write a URL"},
		{"extends: rule.yaml", `(did you mean "rules.yaml"?)`},
		{"extends: " + packEntry(dir, "13.yaml"), "remove the cycle"},
		{"mdoel: a", "14.yaml (in " + dir + " at v1): mdoel: unknown key"},
	}
	content := files{"rules.yaml": "model: a/b"}
	for i, c := range cases {
		content[fmt.Sprint(i, ".yaml")] = c[0]
	}
	publish(t, dir, content)
	options := extending(t, dir, "fine.yaml")
	options.TrustRepo = true
	if c := load(t, options); c.Model != "a/b" {
		t.Errorf("a link within the pack was not followed: %+v", c)
	}
	for i, c := range cases {
		write(t, options.Root, files{".empanel.yaml": "extends: " + packEntry(dir, fmt.Sprint(i, ".yaml"))})
		refused(t, options, c[1])
	}
}

func TestAnAddressNeedsTrustBeforeItIsFetched(t *testing.T) {
	inner, outer := t.TempDir(), t.TempDir()
	publish(t, inner, files{"b.yaml": "loop: {verify: [make test]}"})
	publish(t, outer, files{"a.yaml": "extends: " + packEntry(inner, "b.yaml")})
	options := extending(t, outer, "a.yaml")
	inspect := options
	inspect.Inspect = true
	for i, address := range []string{outer, inner} {
		e := untrusted(t, inspect)
		fetched, _ := filepath.Glob(filepath.Join(options.StateDir, "packs", "*", "pins.json"))
		if !slices.Equal(e.Addresses, []string{address}) || len(fetched) != i {
			t.Fatalf("%v, with %v fetched", e, fetched)
		}
		trust(t, options)
	}
	load(t, inspect)
	if got, want := trust(t, options), "b.yaml (in "+inner+` at v1): loop.verify = ["make test"]`; got != want {
		t.Errorf("got %s", got)
	}
	load(t, options)

	other := extending(t, outer, "a.yaml")
	other.StateDir = options.StateDir
	wantError(t, untrusted(t, other), "can fetch shared config with your git login, and is not")
	other.File = ".empanel.yaml"
	load(t, other)
	load(t, repo(t, files{"../user/config.yaml": "extends: " + packEntry(outer, "a.yaml")}))
}

func TestRefresh(t *testing.T) {
	const settings = "plugins: {a: {command: [sh, run.txt]}}\n"
	dir := t.TempDir()
	commit := publish(t, dir, files{"a.yaml": settings, "run.txt": "1", "lib.sh": "1"})
	options := extending(t, dir, "a.yaml")
	write(t, options.Root, files{".empanel/broken.yaml": "mdoel: a"})
	if packs, err := Refresh(t.Context(), options); len(packs) > 0 || !errors.As(err, new(*UntrustedError)) {
		t.Fatalf("an address that is not trusted was refreshed: %v, %v", packs, err)
	}
	trust(t, options)
	trust(t, options)
	for _, step := range []struct {
		change     files
		needsTrust bool
	}{
		{files{"a.yaml": settings + "model: a/b", "README.md": "Rules."}, false},
		{files{"run.txt": "2"}, true},
		{files{"lib.sh": "2"}, true},
		{files{"a.yaml": settings + "executors: {pi: {env: [A=b]}}"}, true},
	} {
		next := publish(t, dir, step.change)
		if got := load(t, options).Packs[0].Commit; got != commit {
			t.Fatalf("the tag moved by itself to %s", got)
		}
		packs, err := Refresh(t.Context(), options)
		if !slices.Equal(packs, []Refreshed{{Pack{dir, "v1", next}, commit}}) || (err != nil) != step.needsTrust {
			t.Fatalf("%v: %v, %v", step.change, packs, err)
		}
		if commit = next; step.needsTrust {
			trust(t, options)
		}
	}
	publish(t, dir, files{"a.yaml": "mdoel: a"})
	_, err := Refresh(t.Context(), options)
	wantError(t, err, "no ref was moved", "mdoel")
	if got := load(t, options).Packs[0].Commit; got != commit {
		t.Errorf("the tag moved to the broken %s", got)
	}
}

func TestAServerFetchesOnlyItsOperatorsAddresses(t *testing.T) {
	ours, theirs := t.TempDir(), t.TempDir()
	publish(t, theirs, files{"a.yaml": "exclude: [theirs]"})
	publish(t, ours, files{
		"all.yaml": "exclude: [all]", "go.yaml": "{exclude: [go], model: a/b, guidelines: [go.md]}", "go.md": "Go.",
	})
	options := repo(t, files{"../operator.yaml": "extends: [quick, " + packEntry(ours, "all.yaml") + "]"})
	options.File, options.Tune = "../operator.yaml", true
	options.Base = &tree{files: files{
		".empanel.yaml": fmt.Sprintf("extends: [%s, %s]", packEntry(theirs, "a.yaml"), packEntry(ours, "go.yaml")),
	}}
	c := load(t, options)
	if !slices.Equal(c.Exclude, []string{"all", "go"}) || c.Model != "" || len(c.Packs) != 1 ||
		len(c.Instructions) != 1 {
		t.Errorf("%+v", c)
	}
	wantError(t, errors.New(strings.Join(c.Notes, "\n")), "extends[0].git: ignored", "model: ignored")
}

// gate returns the options for a review of the worktree that takes its config from HEAD.
func gate(t *testing.T, options Options) Options {
	snap := must(snapshot.Take(t.Context(), snapshot.Target{Dir: options.Root, StateDir: t.TempDir(), Base: "HEAD"}))
	t.Cleanup(func() { _ = snap.Close() })
	options.Base = snap.Base
	return options
}

func TestAPackInASubmodule(t *testing.T) {
	options := repo(t, files{".empanel.yaml": "extends: ./rules/go.yaml"})
	top := filepath.Dir(options.Root)
	rules, checkout := filepath.Join(top, "rules"), filepath.Join(options.Root, "rules")
	first := publish(t, rules, files{
		"go.yaml": "{model: a/first, guidelines: [go.md], plugins: {a: {command: [./run]}}}", "go.md": "Go.",
		"run": "first",
	})
	publish(t, options.Root, nil)
	runGit(t, options.Root, "submodule", "add", "../rules", "rules")
	publish(t, options.Root, nil)
	trust(t, options)
	if c := load(t, options); c.Packs != nil || len(c.Instructions) != 1 {
		t.Errorf("outside a gate: %+v", c)
	}
	isFirst := func(options Options) {
		t.Helper()
		c := load(t, options)
		program := string(must(os.ReadFile(c.Plugins["a"].Command[0])))
		if c.Model != "a/first" || program != "first" || len(c.Instructions) != 1 || c.Packs[0].Commit != first ||
			!slices.Contains(c.RepoFiles, "rules") {
			t.Errorf("program %q, %+v", program, c)
		}
	}
	publish(t, checkout, files{"go.yaml": "model: a/second", "run": "second"})
	isFirst(gate(t, options))

	clone := Options{Root: filepath.Join(top, "clone"), StateDir: t.TempDir()}
	runGit(t, top, "clone", options.Root, clone.Root)
	refused(t, clone, "run `git submodule update --init rules`")
	clone = gate(t, clone)
	refused(t, clone, "submodule rules at commit "+first[:12], "--trust-base fetches it from "+rules)

	server := Options{Dir: top, File: "operator.yaml", Tune: true, Base: clone.Base, StateDir: t.TempDir()}
	write(t, top, files{"operator.yaml": "extends: quick"})
	wantError(t, errors.New(strings.Join(load(t, server).Notes, "\n")), "ignored, as it is in a submodule")

	clone.TrustRepo = true
	isFirst(clone)
	left := must(os.ReadDir(filepath.Join(clone.Root, "rules")))
	if len(left) > 0 || exists(clone.Root+"/.git/modules") {
		t.Errorf("the repository was written to: %v", left)
	}
}
