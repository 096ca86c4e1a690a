// Package codex is the executor that runs the Codex CLI on the user's own login.
//
// Codex starts in the parent of the snapshot, so it finds none of the repository's config or
// skills. It reads through a shell in its own sandbox, which stops writes and the network but
// lets it read any file that the user can.
package codex

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

const (
	title   = "Codex"
	install = "npm install --global @openai/codex"
	login   = "run `codex login`, or set CODEX_API_KEY"
)

// settings go after the user's own, and so win.
var settings = []string{
	`approval_policy="never"`, `web_search="disabled"`,
	`project_root_markers=[]`, `project_doc_max_bytes=0`, `skills.include_instructions=false`,
	// Without these the shell sees the provider's key, and what the user's profile exports.
	`shell_environment_policy.inherit="core"`, `allow_login_shell=false`, `features.shell_snapshot=false`,
	`sandbox_workspace_write.exclude_slash_tmp=true`, `sandbox_workspace_write.exclude_tmpdir_env_var=true`,
	`features.hooks=false`, `features.plugins=false`, `features.remote_plugin=false`, `features.apps=false`,
	`features.multi_agent=false`, `features.daemon_auto_start=false`, `features.daemon_updates=false`,
	`features.unbounded_connection_retries=false`,
}

// New returns the executor. Codex does not say which model answered.
func New() *sdk.Executor {
	return &sdk.Executor{
		Name: "codex", Title: title, Doc: "Runs the Codex CLI with your own login.",
		Options: agent.Schema[options](descriptions, nil), Tools: true, Writes: true,
		Check: check, Open: open,
	}
}

type options struct {
	Command []string `json:"command,omitempty"`
	Config  []string `json:"config,omitempty"`
}

var descriptions = map[string]string{
	"command": "The program, and arguments that go before empanel's. The default is [codex].",
	"config":  "Settings as key=value, as for codex -c, such as a model_provider. Your config.toml is not read.",
}

func readOptions(raw sdk.Options) (o options, err error) {
	o.Command = []string{"codex"}
	if err := raw.Decode(&o); err != nil {
		return o, err
	}
	for i, setting := range o.Config {
		if !strings.Contains(setting, "=") {
			return o, fmt.Errorf("entry %d of options.config has no value; write it as key=value", i+1)
		}
	}
	o.Command, err = agent.Command(o.Command, raw.Dir)
	return o, err
}

// provider returns the user's own model_provider, or "".
func (o options) provider() string {
	for _, setting := range slices.Backward(o.Config) {
		if key, value, _ := strings.Cut(setting, "="); strings.TrimSpace(key) == "model_provider" {
			return strings.ToLower(strings.Trim(value, `"' `))
		}
	}
	return ""
}

func (o options) serves(model string) error {
	if named, _ := sdk.SplitModel(model); named == "" && o.provider() != "" {
		return nil // The user's own provider may serve any family.
	}
	return agent.Serves(title, model, cmp.Or(o.provider(), "openai"))
}

func check(ctx context.Context, setup sdk.Setup) (sdk.Ready, error) {
	o, err := readOptions(setup.Options)
	if err != nil {
		return sdk.Ready{}, err
	}
	path, err := agent.Find(o.Command[0], "codex", install)
	var uses, warning string
	if err = errors.Join(err, o.serves(setup.Model)); err == nil {
		uses, warning, err = o.askLogin(ctx)
	}
	digest := sha256.Sum256(fmt.Append(nil, settings, agent.Whereabouts))
	found := agent.Found(title, path, uses)
	return sdk.Ready{Found: found, Warning: warning, Fingerprint: fmt.Sprintf("%x", digest)}, err
}

var version = regexp.MustCompile(`codex-cli \S+`)

// open starts Codex, which then waits for the end of its input.
func open(ctx context.Context, setup sdk.Setup) (sdk.Session, error) {
	o, err := readOptions(setup.Options)
	if err = errors.Join(err, o.serves(setup.Model)); err != nil {
		return sdk.Session{}, agent.Permanent(err.Error())
	}
	r := &run{Transcript: agent.Transcript{MayCompact: setup.Write}}
	command := proc.Command{Args: o.args(setup), Dir: filepath.Dir(setup.Root),
		Env: []string{logFilter, "NO_COLOR=1"}, Stderr: &r.log}
	if r.Process, err = agent.Start(ctx, title, setup, command); err != nil {
		return sdk.Session{}, err
	}
	r.Stderr = r.log.String
	named := version.FindString(agent.Ask(ctx, o.Command, "--version"))
	return sdk.Session{AgentVersion: strings.TrimPrefix(named, "codex-cli "), Prompt: r.prompt, Close: r.Close}, nil
}

func (o options) args(setup sdk.Setup) []string {
	sandbox := "read-only"
	if setup.Write {
		sandbox = "workspace-write"
	}
	args := slices.Concat(o.Command, []string{"exec", "--json", "--ephemeral", "--skip-git-repo-check",
		"--ignore-user-config", "--ignore-rules", "--sandbox", sandbox})
	if _, id := sdk.SplitModel(setup.Model); id != "" {
		args = append(args, "--model="+id)
	}
	all := slices.Concat(o.Config, settings, []string{
		"developer_instructions=" + quote(setup.System+agent.Whereabouts),
		"shell_environment_policy.set.RIPGREP_CONFIG_PATH=" + quote(agent.RipgrepConfig(setup)),
	})
	if setup.Thinking != "" {
		// Codex sends the level as it is, so a model that lacks it fails the call.
		all = append(all, fmt.Sprintf("model_reasoning_effort=%q", strings.Replace(setup.Thinking, "off", "none", 1)))
	}
	return slices.Concat(args, flagged(all), []string{"-"})
}

func flagged(settings []string) (args []string) {
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	return args
}

// quote writes a JSON string, which is also one in TOML.
func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}
