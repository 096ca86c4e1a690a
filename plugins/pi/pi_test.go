package pi

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/sdk"
)

func TestOpenNamesTheModel(t *testing.T) {
	for name, test := range map[string]struct {
		state string
		want  sdk.Model
	}{
		"listed": {proState, sdk.Model{Provider: "mock", ID: "rev-pro", ContextWindow: 1000000, MaxTokens: 64000,
			Thinking: "high", Price: sdk.Price{Input: 1, Output: 2, CacheRead: 0.1}}},
		"unlisted": {strings.Replace(proState, "rev-pro", "nope", 1),
			sdk.Model{Provider: "mock", ID: "nope", Thinking: "high", Unlisted: true}},
	} {
		t.Run(name, func(t *testing.T) {
			session, err := dial(t).Open(t.Context(), fake{State: test.state, Models: revPro}.setup(t, "rpc"))
			must(t, err)
			defer session.Close()
			if diff := cmp.Diff(&test.want, session.Model); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOpenFailures(t *testing.T) {
	for name, test := range map[string]struct {
		fake      fake
		message   string
		permanent bool
	}{
		"old Pi": {fake{Stderr: "Error: Unknown options: --no-approve, --no-mcp", Exit: 1},
			"options.mode: json", true},
		"no default model": {fake{State: `{"model":{"provider":"unknown","id":"unknown"}}`}, "/login", true},
		"no models":        {fake{Stderr: "No models available. Use /login", Exit: 1}, "/login", true},
		"not logged in": {fake{State: strings.Replace(proState, "mock", "deepseek", 1), Models: revPro},
			"not logged in to deepseek", true},
		"unknown provider": {fake{Stderr: `Error: Unknown provider "x".`, Exit: 1}, "Unknown provider", true},
		"broken extension": {fake{Stderr: `Error: Failed to load extension "x"`, Exit: 1}, "extension", true},
		"crash":            {fake{Stderr: "out of memory", Exit: 1}, "out of memory", false},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := dial(t).Open(t.Context(), test.fake.setup(t, "rpc"))
			got, _ := errors.AsType[sdk.Failure](err)
			if !strings.Contains(got.Message, test.message) || got.Permanent != test.permanent {
				t.Errorf("got %#v", err)
			}
		})
	}
}

func TestHowPiIsStarted(t *testing.T) {
	inBothModes(t, "start", func(t *testing.T, mode string) {
		setup := sdk.Setup{System: "Review."}
		seen := fake{State: proState, Models: revPro, Stream: says("a", "stop") + settle}.install(t, mode, &setup)
		setup.Model = "router/vendor/id"
		prompt := strings.Repeat("@x \"y\"\n", 200_000) + "Go."
		as[sdk.Success](t, call(t, setup, sdk.Prompt{Text: prompt}))

		got := seen()
		quoted, _ := json.Marshal(prompt)
		if got.Dir != filepath.Dir(setup.Root) || got.Input != prompt && !strings.Contains(got.Input, string(quoted)) {
			t.Errorf("started in %s, with an input of %d bytes", got.Dir, len(got.Input))
		}
		args := strings.Join(got.Args, " ")
		for _, want := range []string{"--no-extensions", "--no-context-files", "--tools read,grep,find,ls --",
			"--provider router --model vendor/id --thinking high", "-e " + filepath.Join(setup.Scratch, "guard.js")} {
			if !strings.Contains(args, want) {
				t.Errorf("no %q in %s", want, args)
			}
		}
		system, err := os.ReadFile(filepath.Join(setup.Scratch, "system.md"))
		if must(t, err); !strings.HasPrefix(string(system), setup.System) || strings.Contains(string(system), got.Dir) {
			t.Errorf("system prompt: %s", system)
		}
	})
}

func TestCheck(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", filepath.Join(dir, "path"))
	t.Setenv("PI_CODING_AGENT_DIR", dir)
	write := func(name, text string) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	client := dial(t)
	check := func(options string, problems ...string) sdk.Ready {
		t.Helper()
		ready, err := client.Check(t.Context(), sdk.Setup{Options: sdk.Options{JSON: []byte(options), Dir: dir}})
		if len(problems) == 0 {
			must(t, err)
		}
		for _, want := range problems {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("options %s: got %v, want %q", options, err, want)
			}
		}
		return ready
	}
	check("", "npm install", "ripgrep", "fd-find")
	write("path/pi", "")
	write("path/fdfind", "")
	write("bin/rg", "")
	check("")
	if runtime.GOOS != "windows" {
		write("path/pi", "#!/bin/sh\necho No models available.\n")
		check("", "not logged in")
		write("auth.json", `{"mock":{}}`)
		check("")
	}
	check(`{"mode":"text"}`, "rpc or json")
	check(`{"command":[]}`, "options.command")
	check(`{"command":["./wrap"]}`, "was not found")
	check(`{"extensions":["x.ts"]}`, "x.ts")

	const both = `{"command":["./wrap"],"extensions":["x.ts"]}`
	write("wrap", "")
	write("x.ts", "one")
	before := check(both)
	write("x.ts", "two")
	if check(both).Fingerprint == before.Fingerprint {
		t.Error("an edited extension kept the fingerprint")
	}
}

func TestSchemaListsTheModes(t *testing.T) {
	description, err := dial(t).Describe(t.Context())
	must(t, err)
	var schema struct {
		Properties map[string]struct{ Enum []string }
	}
	must(t, json.Unmarshal([]byte(description.Options), &schema))
	if diff := cmp.Diff([]string{"rpc", "json"}, schema.Properties["mode"].Enum); diff != "" {
		t.Error(diff)
	}
}

func TestVersionComesFromThePackage(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "dist", "cli.js")
	must(t, os.Mkdir(filepath.Dir(program), 0o700))
	must(t, os.WriteFile(program, nil, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "package.json"),
		[]byte(`{"name":"@earendil-works/pi-coding-agent","version":"1.10.0"}`), 0o600))
	if got := version(program); got != "1.10.0" {
		t.Errorf("got %q", got)
	}
}
