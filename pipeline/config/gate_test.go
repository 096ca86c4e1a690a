package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// gateOn commits base, then the change on a branch, and later on main. An empty text removes its file.
func gateOn(t *testing.T, base, change, later files) Options {
	t.Helper()
	o := repo(t, nil)
	commit := func(content files) {
		write(t, o.Root, content)
		for name, text := range content {
			if text == "" {
				must(0, os.Remove(filepath.Join(o.Root, name)))
			}
		}
		runGit(t, o.Root, "add", "-A")
		runGit(t, o.Root, "commit", "--allow-empty", "-m", "Work")
	}
	publish(t, o.Root, base)
	if later != nil {
		commit(later)
	}
	runGit(t, o.Root, "checkout", "-b", "change", "v1")
	commit(change)
	target := snapshot.Target{Dir: o.Root, StateDir: o.StateDir, Base: "main", Head: "change"}
	snap := must(snapshot.Take(t.Context(), target))
	t.Cleanup(func() { _ = snap.Close() })
	return o.ForGate(snap)
}

func TestAGateChecksTheChangesConfigAndLetsARepairThrough(t *testing.T) {
	const name, right, typo = ".empanel.yaml", "model: tip/m\n", "moddel: tip/m\n"
	const named, repairs = right + "reviewers: {sql: {prompt_file: sql.md}}\n", "this change repairs it"
	const program = "model: head/m\nplugins: {x: {command: [./x]}}\n"
	for title, c := range map[string]struct {
		base, change, later files
		err                 error
		model, says         string
	}{
		"a typo":            {change: files{name: typo}, err: ErrChangeConfig, says: `(did you mean "model"?)`},
		"an untrusted edit": {base: files{name: right}, change: files{name: program}, model: "tip/m"},
		"a lost prompt that the target has since named": {
			base: files{"sql.md": "SQL"}, change: files{"sql.md": ""}, later: files{name: named},
			err: ErrChangeConfig, says: "sql.md: there is no such file",
		},
		"a typo that the target has since mended": {
			base: files{name: typo, "sql.md": "SQL"}, change: files{"sql.md": "More"}, later: files{name: named},
			model: "tip/m",
		},
		"a branch from before the typo": {
			base: files{name: right}, change: files{"a": "1"}, later: files{name: typo},
			err: ErrTargetConfig, says: ".empanel.yaml: moddel:",
		},
		"a repair":         {base: files{name: typo}, change: files{name: program}, model: "user/m", says: repairs},
		"a removal":        {base: files{name: typo}, change: files{name: ""}, model: "user/m", says: repairs},
		"a missing prompt": {base: files{name: named}, change: files{"sql.md": "SQL"}, model: "user/m", says: repairs},
		"half a repair": {
			base: files{name: typo}, change: files{name: "modell: a/b"}, err: ErrTargetConfig, says: "modell",
		},
	} {
		t.Run(title, func(t *testing.T) {
			o := gateOn(t, c.base, c.change, c.later)
			write(t, o.UserDir, files{"config.yaml": "model: user/m"})
			got, err := Load(t.Context(), o)
			if !errors.Is(err, c.err) {
				t.Fatalf("got the error %v, want %v", err, c.err)
			} else if err != nil {
				wantError(t, err, c.says)
				return
			}
			notes := strings.Join(got.Notes, "\n")
			if got.Model != c.model || !strings.Contains(notes, c.says) || c.says == "" && notes != "" {
				t.Errorf("got the model %q and the notes %q", got.Model, notes)
			}
			if exists(filepath.Join(o.StateDir, "bases")) {
				t.Error("the change's programs were copied")
			}
		})
	}
}

func TestAGateRefusesAPluginThatTheChangeNamesAndNobodyHas(t *testing.T) {
	bin := t.TempDir()
	must(0, os.WriteFile(filepath.Join(bin, "empanel-plugin-installed"), nil, 0o755))
	t.Setenv("PATH", bin+string(filepath.ListSeparator)+os.Getenv("PATH"))
	const base = "executor: gone\nreviewers: {own: {plugin: own}}\nplugins: {own: {command: [./own]}}"
	// The pipelines share one snapshot, which is the slow part.
	cases := [][2]string{
		{"executor: pii", `executor: there is no plugin "pii" (did you mean "pi"?)`},
		{"executors: {local: {plugin: apo}}", `executors.local: there is no plugin "apo"`},
		{"reviewers: {bug-review: {executor: x}}", `reviewers.bug-review.executor: there is no plugin "x"`},
		{"stages: [{kind: review}, {kind: validate, executor: x}]", `stages[1].executor: there is no plugin "x"`},
		{"stages: [{kind: review}, {kind: filter, plugin: x}]", `stages[1].plugin: there is no plugin "x"`},
		{"reviewers: {own: {plugin: own}}", `reviewers.own.plugin: there is no plugin "own"`},
		{"executor: local\nexecutors: {local: {plugin: pi}}\nreviewers: {a: {plugin: installed}}"},
		{"reviewers: {a: {plugin: x, enabled: false}}"},
		{"extends: checks\nexecutor: unused"},
		{base + "\nmodel: a/b"},
	}
	before, after := files{}, files{}
	for i, c := range cases {
		name := fmt.Sprintf(".empanel/p%d.yaml", i)
		before[name], after[name] = base, c[0]
	}
	o := gateOn(t, before, after, nil)
	o.TrustRepo, o.Builtins = true, map[string][]string{"pi": nil, "prompt": nil, "checks": nil}
	for i, c := range cases {
		o.Pipeline = fmt.Sprint("p", i)
		if _, err := Load(t.Context(), o); c[1] != "" {
			wantError(t, err, ErrChangeConfig.Error(), c[1])
		} else if err != nil {
			t.Errorf("%s: %v", c[0], err)
		}
	}
}

func TestARepairOfANamedPipelineRunsTheDefault(t *testing.T) {
	o := gateOn(t, files{".empanel/ci.yaml": "moddel: a/b"}, files{".empanel/ci.yaml": "model: a/b"}, nil)
	o.Pipeline = "ci"
	if c := load(t, o); c.Pipeline != "default" || c.Model != "" {
		t.Errorf("got the pipeline %q and the model %q", c.Pipeline, c.Model)
	}
}

func TestAServerBlamesTheRightConfigAndNamesNoFolder(t *testing.T) {
	o := gateOn(t, nil, files{".empanel.yaml": "extends: rules.yaml", "rules.yaml": "exclude: 3"}, nil)
	operator := filepath.Join(t.TempDir(), "our server")
	o.Root, o.UserDir, o.Tune, o.File = "", "", true, filepath.Join(operator, "config.yaml")
	write(t, operator, files{"config.yaml": "model: a/b"})
	if _, err := Load(t.Context(), o); !errors.Is(err, ErrChangeConfig) {
		t.Errorf("a wrong file that the change extends gave %v", err)
	}
	write(t, operator, files{"config.yaml": "moddel: a/b"})
	_, err := Load(t.Context(), o)
	if err == nil || errors.Is(err, ErrChangeConfig) || errors.Is(err, ErrTargetConfig) {
		t.Errorf("the operator's typo gave %v", err)
	}

	l := newLoader(t.Context(), o)
	l.problems.add(o.File, "open %q: see https://example.com/a/b", filepath.Join(o.StateDir, "packs", "go.yaml"))
	if got := l.publicProblems(); got != `…/config.yaml: open "…/go.yaml": see https://example.com/a/b` {
		t.Errorf("got %q", got)
	}
}

func TestTheCheckFetchesOnlyTheTargetsAddresses(t *testing.T) {
	known, other := t.TempDir(), t.TempDir()
	publish(t, known, files{"a.yaml": "model: a/b", "typo.yaml": "moddel: a/b"})
	publish(t, other, files{"typo.yaml": "moddel: a/b"})
	from := func(base, change string) (*Config, error) {
		o := gateOn(t, files{".empanel.yaml": "extends: " + base}, files{".empanel.yaml": "extends: " + change}, nil)
		o.TrustRepo = true
		return Load(t.Context(), o)
	}
	_, err := from(packEntry(known, "a.yaml"), packEntry(known, "typo.yaml"))
	if !errors.Is(err, ErrChangeConfig) || strings.Contains(err.Error(), known) {
		t.Errorf("a wrong file of the target's pack gave %v", err)
	}
	c, err := from(packEntry(known, "a.yaml"), packEntry(other, "typo.yaml"))
	if err != nil || !strings.Contains(strings.Join(c.Notes, ""), "checked only in part") {
		t.Errorf("a new address gave %v", err)
	}
	gone := packEntry(filepath.Join(other, "gone"), "a.yaml")
	if _, err = from(gone, gone+"\nmodel: a/b"); err == nil || errors.Is(err, ErrChangeConfig) {
		t.Errorf("a pack that cannot be reached gave %v", err)
	}
	if _, err = from(gone, packEntry(known, "a.yaml")); err != nil {
		t.Errorf("the repair of an address gave %v", err)
	}
}
