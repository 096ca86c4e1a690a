// Package claude is the executor that runs Claude Code on the user's own login.
//
// Claude Code starts in the snapshot. Its restricted mode confines the file tools to that folder
// and loads no settings file, neither the repository's nor the user's.
package claude

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

const (
	title       = "Claude Code"
	install     = "npm install --global @anthropic-ai/claude-code"
	login       = "run `claude auth login`, or set ANTHROPIC_API_KEY"
	whereabouts = "\n\nThe working directory is the repository's root. " +
		"Give tools paths relative to it, as the diff shows them.\n"
)

var (
	flags = []string{"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
		"--include-partial-messages", "--no-session-persistence", "--safe-mode", "--restricted",
		"--strict-mcp-config", "--disable-slash-commands"}
	// These stop a silent change of model, an @path in a diff from being inlined, and a retry that no
	// event tells of. The last prefers the user's ripgrep, which can be told to ignore no file.
	switches = []string{"CLAUDE_CODE_NO_MODEL_FALLBACK=1", "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP=1",
		"CLAUDE_CODE_DISABLE_ATTACHMENTS=1", "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK=1", "USE_BUILTIN_RIPGREP=0"}
)

// New returns the executor.
func New() *sdk.Executor {
	// A cloud provider's ids have a prefix, as in us.anthropic.claude-sonnet-5-6.
	aliases := map[string]string{"default": "*claude-*"}
	for _, family := range []string{"haiku", "sonnet", "opus", "fable"} {
		aliases[family], aliases[family+"[1m]"] = "*claude-"+family+"-*", "*claude-"+family+"-*"
	}
	return &sdk.Executor{
		Name: "claude", Title: title, Doc: "Runs Claude Code with your own login.", Aliases: aliases,
		Options: agent.Schema[options](descriptions, nil), Tools: true, Writes: true, ReportsModel: true,
		Check: check, Open: open,
	}
}

type options struct {
	Command []string `json:"command,omitempty"`
}

var descriptions = map[string]string{
	"command": "The program, and arguments that go before empanel's. The default is [claude].",
}

func program(raw sdk.Options) ([]string, error) {
	o := options{Command: []string{"claude"}}
	if err := raw.Decode(&o); err != nil {
		return nil, err
	}
	return agent.Command(o.Command, raw.Dir)
}

func check(ctx context.Context, setup sdk.Setup) (sdk.Ready, error) {
	command, err := program(setup.Options)
	if err != nil {
		return sdk.Ready{}, err
	}
	path, err := agent.Find(command[0], "claude", install)
	var uses, warning string
	if err = errors.Join(err, agent.Serves(title, setup.Model, "anthropic")); err == nil {
		uses, warning, err = askLogin(ctx, command)
	}
	digest := sha256.Sum256(fmt.Append(nil, flags, switches, whereabouts, os.Getenv("ANTHROPIC_BASE_URL")))
	found := agent.Found(title, path, uses)
	return sdk.Ready{Found: found, Warning: warning, Fingerprint: fmt.Sprintf("%x", digest)}, err
}

// prepare writes the system prompt, and returns the command that starts Claude Code.
func prepare(setup sdk.Setup) (proc.Command, error) {
	args, err := program(setup.Options)
	if err = errors.Join(err, agent.Serves(title, setup.Model, "anthropic")); err != nil {
		return proc.Command{}, agent.Permanent(err.Error())
	}
	if name := hiding(setup.Root); name != "" {
		return proc.Command{}, agent.Permanentf("%s could hide files from %s's own search; "+
			"install the package ripgrep, which it then uses", name, title)
	}
	system := filepath.Join(setup.Scratch, "system.md")
	if err := os.WriteFile(system, []byte(setup.System+whereabouts), 0o600); err != nil {
		return proc.Command{}, fmt.Errorf("write the system prompt: %w", err)
	}
	tools, mode := "Read,Grep,Glob", "dontAsk"
	if setup.Write {
		tools, mode = tools+",Edit,Write", "acceptEdits"
	}
	args = slices.Concat(args, flags,
		[]string{"--tools", tools, "--permission-mode", mode, "--system-prompt-file", system})
	if _, id := sdk.SplitModel(setup.Model); id != "" {
		args = append(args, "--model="+id)
	}
	env := slices.Clone(switches)
	switch setup.Thinking {
	case "":
	case "off":
		env = append(env, "MAX_THINKING_TOKENS=0")
		fallthrough
	case "minimal": // Its lowest effort is low.
		args = append(args, "--effort=low")
	default:
		args = append(args, "--effort="+setup.Thinking)
	}
	return proc.Command{Args: args, Dir: setup.Root, Env: env}, nil
}

// hiding returns an ignore file that Claude Code would obey, since it has only its own ripgrep. That
// one reads no settings. It passes over .gitignore, because the snapshot is no git repository.
func hiding(root string) (found string) {
	if _, err := exec.LookPath("rg"); err == nil {
		return ""
	}
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, _ error) error {
		if name == ".empanel-base" { // An ignore file among the old files hides nothing of the head.
			return fs.SkipDir
		}
		if base := strings.ToLower(filepath.Base(name)); base == ".ignore" || base == ".rgignore" {
			found = name
			return fs.SkipAll
		}
		return nil
	})
	return found
}
