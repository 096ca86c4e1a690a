// Package pi is the executor that runs the Pi coding agent, with the user's own login and models.
//
// Pi starts in the parent of the snapshot, so it finds none of the repository's config, and an
// extension confines its tools to the snapshot.
package pi

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

//go:embed guard.js
var guard string

const (
	install = "npm install --global @earendil-works/pi-coding-agent"
	// Pi names its working directory to the model, and that is one level above the files.
	whereabouts = "\n\nGive tools paths relative to the repository's root, as the diff shows them. " +
		"That root is the folder `repo` in the working directory. Nothing outside it can be reached.\n"
)

// New returns the executor.
func New() *sdk.Executor {
	return &sdk.Executor{
		Name: "pi", Title: "Pi", Doc: "Runs the Pi coding agent with your own login and models.",
		Options: agent.Schema[options](descriptions, map[string][]any{"mode": {"rpc", "json"}}),
		Tools:   true, Writes: true, ReportsModel: true,
		Check: check, Open: open,
	}
}

type options struct {
	Mode       string   `json:"mode,omitempty"`
	Command    []string `json:"command,omitempty"`
	Extensions []string `json:"extensions,omitempty"`
}

var descriptions = map[string]string{
	"mode":       "rpc, the default, names the model before any token is spent. json also works with Pi 0.73.",
	"command":    "The program, and arguments that go before empanel's. The default is [pi].",
	"extensions": "Pi extension files to load, such as one that adds a provider. No others are loaded.",
}

func readOptions(raw sdk.Options) (options, error) {
	o := options{Mode: "rpc", Command: []string{"pi"}}
	if err := raw.Decode(&o); err != nil {
		return o, err
	}
	if o.Mode != "rpc" && o.Mode != "json" {
		return o, fmt.Errorf("options.mode is %q; use rpc or json", o.Mode)
	}
	for i, path := range o.Extensions {
		if !filepath.IsAbs(path) {
			o.Extensions[i] = filepath.Join(raw.Dir, path)
		}
	}
	var err error
	o.Command, err = agent.Command(o.Command, raw.Dir)
	return o, err
}

func check(ctx context.Context, setup sdk.Setup) (sdk.Ready, error) {
	o, err := readOptions(setup.Options)
	if err != nil {
		return sdk.Ready{}, err
	}
	program, err := agent.Find(o.Command[0], "pi", install)
	if err == nil && o.loggedOut(ctx) {
		err = errors.New("not logged in; " + login)
	}
	problems := []error{err}
	// Without these Pi's searches fail, and it answers all the same.
	bin := filepath.Join(agentDir(), "bin")
	if !found("rg", filepath.Join(bin, "rg")) {
		problems = append(problems,
			errors.New("rg was not found, and Pi's grep tool needs it; install the package ripgrep"))
	}
	if !found("fd", "fdfind", filepath.Join(bin, "fd")) {
		problems = append(problems,
			errors.New("fd was not found, and Pi's find tool needs it; install the package fd or fd-find"))
	}
	digest := sha256.New() // The other extensions change nothing that the model reads.
	digest.Write([]byte(guard + whereabouts))
	for _, path := range o.Extensions {
		text, err := os.ReadFile(path)
		if err != nil {
			problems = append(problems, fmt.Errorf("options.extensions must name files: %w", err))
		}
		digest.Write(text)
	}
	uses, warning := readConfig().logins(setup.Model)
	where := agent.Found(strings.TrimSpace("Pi "+version(program)), program, uses)
	ready := sdk.Ready{Found: where, Warning: warning, Fingerprint: fmt.Sprintf("%x", digest.Sum(nil))}
	return ready, errors.Join(problems...)
}

// loggedOut asks Pi only if nothing could give it a model but a key in the environment, since it
// takes a second to start.
func (o options) loggedOut(ctx context.Context) bool {
	var logins map[string]any
	agent.ReadJSON(filepath.Join(agentDir(), "auth.json"), &logins)
	_, err := os.Stat(filepath.Join(agentDir(), "models.json"))
	if err == nil || len(logins)+len(o.Extensions) > 0 || !slices.Equal(o.Command, []string{"pi"}) {
		return false
	}
	return noLogin.MatchString(agent.Ask(ctx, o.Command, "--offline", "--no-extensions", "--list-models"))
}

// version reads the npm package that the program belongs to, since `pi --version` takes a second.
// It is empty for any other kind of install.
func version(program string) string {
	dir, _ := filepath.EvalSymlinks(program)
	for range 3 {
		dir = filepath.Dir(dir)
		var manifest struct{ Name, Version string }
		if agent.ReadJSON(filepath.Join(dir, "package.json"), &manifest) &&
			strings.HasSuffix(manifest.Name, "/pi-coding-agent") {
			return manifest.Version
		}
	}
	return ""
}

func found(names ...string) bool {
	for _, name := range names {
		if _, err := exec.LookPath(name); err == nil {
			return true
		}
	}
	return false
}

// agentDir is Pi's config folder.
func agentDir() string {
	dir := cmp.Or(os.Getenv("PI_CODING_AGENT_DIR"), "~/.pi/agent")
	if rest, ok := strings.CutPrefix(dir, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	return dir
}

func open(ctx context.Context, setup sdk.Setup) (sdk.Session, error) {
	o, err := readOptions(setup.Options)
	if err != nil {
		return sdk.Session{}, agent.Permanent(err.Error())
	}
	command, err := prepare(o, setup)
	if err != nil {
		return sdk.Session{}, err
	}
	if o.Mode == "rpc" {
		return openRPC(ctx, command, setup)
	}
	marks := readConfig().choose(setup.Model).cachesByMarks()
	return sdk.Session{MarksCache: marks, Prompt: func(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
		return promptJSON(ctx, command, setup, prompt)
	}}, nil
}

// prepare writes the files that Pi will read, and returns the command that starts it.
func prepare(o options, setup sdk.Setup) (proc.Command, error) {
	var err error
	write := func(name, text string) string {
		path := filepath.Join(setup.Scratch, name)
		err = errors.Join(err, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	system, extensions := write("system.md", setup.System+whereabouts), o.Extensions
	if o.Mode == "rpc" { // It asks through a dialog, and json mode has none.
		extensions = append(extensions, write("resume.js", resumeExtension))
	}
	// The guard comes last, so that no other extension can change a path after it was checked.
	extensions = append(extensions, write("cache.js", cacheExtension), write("guard.js", guard))
	if err != nil {
		return proc.Command{}, fmt.Errorf("write Pi's files: %w", err)
	}
	tools := "read,grep,find,ls"
	if setup.Write {
		tools += ",edit,write"
	}
	args := append(o.Command, "--mode", o.Mode, "--no-session", "--offline", "--no-extensions", "--no-skills",
		"--no-prompt-templates", "--no-themes", "--no-context-files", "--tools", tools,
		"--system-prompt", system, "--append-system-prompt", "")
	if o.Mode == "rpc" {
		// Pi 0.73 refuses these, which is how it is told apart: its rpc never says that a run is over.
		args = append(args, "--no-approve", "--no-mcp")
	}
	provider, id := sdk.SplitModel(setup.Model)
	for _, flag := range [][]string{{"--provider", provider}, {"--model", id}, {"--thinking", setup.Thinking}} {
		if flag[1] != "" {
			args = append(args, flag...)
		}
	}
	for _, path := range extensions {
		args = append(args, "-e", path)
	}
	if o.Mode == "json" {
		args = append(args, "-p")
	}
	env := []string{"EMPANEL_PI_ROOT=" + filepath.Clean(setup.Root), "EMPANEL_PI_STATE=" + statePath(setup),
		"EMPANEL_PI_SHARED=" + sharedPath(setup), "EMPANEL_PI_BREAKPOINTS=" + breakpointModels}
	return proc.Command{Args: args, Dir: filepath.Dir(setup.Root), Env: append(env, "NO_COLOR=1")}, nil
}
