//go:build cifiles

// Package ci tests the action, the hooks and the examples beside it with real tools.
package ci

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type vars = map[string]string

var source = must(filepath.Abs("../.."))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tool(set, name string) string {
	return filepath.Join(os.Getenv("EMPANEL_TOOLS"), set, "bin", name)
}

func read(path ...string) string { return string(must(os.ReadFile(filepath.Join(path...)))) }

func write(name, text string) {
	must(0, os.MkdirAll(filepath.Dir(name), 0o755))
	must(0, os.WriteFile(name, []byte(text), 0o755))
}

// runner is a machine with no agent, key or token, and a repository whose last commit breaks a JSON file.
type runner struct {
	*testing.T
	dir string
	env vars
}

func newRunner(t *testing.T) *runner {
	bin := t.TempDir()
	r := &runner{t, t.TempDir(), vars{"PATH": bin, "HOME": t.TempDir(), "TMPDIR": t.TempDir(),
		"GIT_CONFIG_NOSYSTEM": "1", "GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"}}
	for _, name := range strings.Fields(
		"bash sh git curl tar gzip sha256sum mkdir mktemp cp cat tr od dirname basename sed uname") {
		must(0, os.Symlink(must(exec.LookPath(name)), filepath.Join(bin, name)))
	}
	goEnv := strings.Split(string(must(exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE").Output())), "\n")
	must(0, os.Symlink(filepath.Join(goEnv[0], "bin", "go"), filepath.Join(bin, "go")))
	r.env["GOCACHE"], r.env["GOMODCACHE"] = goEnv[1], goEnv[2]
	write(filepath.Join(r.env["HOME"], ".gitconfig"), "[user]\nname = Test\nemail = test@example.invalid\n")
	r.sh(0, `git init -qb main; echo 'extends: checks' >.empanel.yaml; git add .; git commit -qm First
		git checkout -qb work; echo { >broken.json; git add .; git commit -qm Second`)
	return r
}

func (r *runner) run(code int, args ...string) string {
	r.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = r.dir
	for name, value := range r.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		r.Fatalf("%.200q: %v, want exit code %d\n%s", args, err, code, out)
	}
	return string(out)
}

// sh runs a script as both services do.
func (r *runner) sh(code int, script string, args ...string) string {
	r.Helper()
	return r.run(code,
		append([]string{"bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script, "bash"}, args...)...)
}

func (r *runner) has(text string, wanted ...string) {
	r.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			r.Errorf("no %q in:\n%s", want, text)
		}
	}
}

// release packs a program as a release archive.
func (r *runner) release(program string) (path, sum string) {
	path = filepath.Join(r.TempDir(), "empanel_0.0.0_linux_amd64.tar.gz")
	r.sh(0, `tar -c -C "$1" empanel | gzip -1 >"$2"`, filepath.Dir(program), path)
	return path, fmt.Sprintf("%x", sha256.Sum256([]byte(read(path))))
}

// standIn is a scripted empanel that prints its arguments.
func (r *runner) standIn() string {
	name := filepath.Join(r.TempDir(), "empanel")
	write(name, "#!/bin/sh\nprintf '<%s>' \"$@\" \"$GITHUB_TOKEN\"\n")
	return name
}

// checkout commits a copy of the source as it is now.
func (r *runner) checkout() string {
	dir := r.TempDir()
	r.sh(0,
		`tar -c -C "$1" go.mod go.sum .pre-commit-hooks.yaml cmd configs pipeline plugins sdk | tar -x -C "$2"
		cd "$2"; git init -qb main; git add .; git commit -qm Source`, source, dir)
	return dir
}

var action = func() (a struct {
	Inputs map[string]struct{ Default string }
	Runs   struct {
		Steps []struct {
			ID, Run string
			Env     vars
		}
	}
}) {
	return must(a, yaml.Unmarshal([]byte(read(source, "action.yml")), &a))
}

// step runs one of the action's scripts. An input whose default is an expression starts empty.
func (r *runner) step(code int, id string, inputs vars) string {
	r.Helper()
	if r.env["RUNNER_TEMP"] == "" {
		maps.Copy(r.env, vars{"RUNNER_TEMP": r.TempDir(), "GITHUB_WORKSPACE": r.dir, "GITHUB_ACTION_PATH": source})
	}
	for _, name := range []string{"GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"} {
		r.env[name] = filepath.Join(r.TempDir(), name)
		write(r.env[name], "")
	}
	a := action()
	for _, step := range a.Runs.Steps {
		if step.ID != id {
			continue
		}
		for name, expression := range step.Env {
			input := regexp.MustCompile(`^\$\{\{ inputs\.(\S+) }}$`).FindStringSubmatch(expression)[1]
			value, given := inputs[input]
			if !given && !strings.HasPrefix(a.Inputs[input].Default, "${{") {
				value = a.Inputs[input].Default
			}
			r.env[name] = value
		}
		return r.sh(code, step.Run)
	}
	panic("no step " + id)
}

func TestLint(t *testing.T) {
	r := newRunner(t)
	schemas := tool("hooks", "check-jsonschema")
	r.run(0, schemas, "--builtin-schema", "vendor.github-actions", filepath.Join(source, "action.yml"))
	r.run(0, schemas, "--builtin-schema", "vendor.gitlab-ci", must(filepath.Abs("gitlab-ci.yml")))
	r.run(0, tool("hooks", "pre-commit"), "validate-config", must(filepath.Abs("pre-commit-config.yaml")))

	// As a local action, its inputs and outputs are checked against the workflows' use of them.
	write(filepath.Join(r.dir, "action.yml"), read(source, "action.yml"))
	for _, name := range must(filepath.Glob("git[eh]*.yml")) {
		var workflow struct {
			On map[string]struct{ Types []string }
		}
		err := yaml.Unmarshal([]byte(read(name)), &workflow)
		if err != nil || !slices.Contains(workflow.On["pull_request"].Types, "edited") {
			t.Errorf("%s does not run again for a new base branch: %v", name, err)
		}
		write(filepath.Join(r.dir, ".github/workflows", name),
			regexp.MustCompile(`\S*empanel-dev/empanel@main`).ReplaceAllString(read(name), "./"))
	}
	r.run(0, tool("actionlint", "actionlint"), "-shellcheck", tool("lint", "shellcheck"))

	scripts := []string{gitlabInstall() + "\n" + strings.Join(gitlabJob().Script, "\n")}
	for _, step := range action().Runs.Steps {
		scripts = append(scripts, step.Run)
	}
	for _, script := range slices.DeleteFunc(scripts, func(s string) bool { return s == "" }) {
		if strings.Contains(script, "${{") {
			t.Errorf("an expression is in a script:\n%s", script)
		}
		write(filepath.Join(r.dir, "step"), "set -e\n"+script)
		r.run(0, tool("lint", "shellcheck"), "--shell=bash", "step")
	}
}

func TestActionBuildsAndReviews(t *testing.T) {
	r := newRunner(t)
	r.step(0, "build", nil)
	inputs := vars{"publish": "false", "fail-on": "high", "args": "--base=main\r\n\r\n"}
	r.has(r.step(1, "review", inputs), "::stop-commands::", "Review complete: 1 finding")
	r.has(read(r.env["GITHUB_OUTPUT"]), "exit-code=1\n", "json=", "sarif=")
	r.has(read(r.env["GITHUB_STEP_SUMMARY"]), "broken.json")
	if len(must(os.ReadDir(filepath.Join(r.env["RUNNER_TEMP"], "empanel/state/runs")))) != 1 {
		t.Error("the run is not in the folder that is cached")
	}

	config := filepath.Join(t.TempDir(), "failing.yaml")
	write(config, "extends: checks\nreviewers:\n"+
		"  lint: {plugin: command, validate: false, options: {command: [sh, -c, 'exit 9'], format: sarif}}\n")
	inputs["args"] += "--config=" + config
	r.step(3, "review", inputs)
	r.has(read(r.env["GITHUB_STEP_SUMMARY"]), "INCOMPLETE")
	if strings.Contains(read(r.env["GITHUB_OUTPUT"]), "sarif=") {
		t.Error("an incomplete review is offered for upload")
	}
	r.has(r.step(2, "review", nil), "no pull request")
	r.has(r.step(2, "review", vars{"pr": "7", "publish": "yes"}), "true or false")
	r.has(r.step(2, "review", vars{"pr": "7", "status": "yes"}), "status must be true or false")
	r.has(r.step(2, "review", vars{"pr": "7", "cache": "off"}), "cache must be true or false")
	r.has(r.step(2, "review", vars{"command": "fix"}), "review or respond")
	r.has(r.step(2, "review", vars{"command": "respond"}), "needs the input fail-on")
	r.has(r.step(2, "review", vars{"command": "respond", "publish": "false"}), "Leave out the input publish")

	for _, inside := range []string{r.dir, filepath.Join(r.dir, "tools")} {
		must(0, os.MkdirAll(inside, 0o755))
		r.env["GITHUB_ACTION_PATH"] = inside
		r.has(r.step(2, "build", nil), "code under review")
	}
}

func TestActionInstallsAnArchiveAndQuotesInputs(t *testing.T) {
	r := newRunner(t)
	path, sum := r.release(r.standIn())
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(path))))
	defer server.Close()
	r.has(r.step(2, "unpack", vars{"archive": path}), "64 hex digits")
	r.has(r.step(2, "unpack", vars{"archive": path, "sha256": strings.Repeat("0", 64)}), "SHA-256 is "+sum)
	r.sh(1, `test -e "$RUNNER_TEMP/empanel/bin/empanel"`)
	r.step(0, "unpack", vars{"archive": path, "sha256": strings.ToUpper(sum)})
	r.step(0, "unpack", vars{"archive": server.URL + "/" + filepath.Base(path), "sha256": sum})
	r.has(r.step(0, "review", vars{"pr": "7", "token": "dummy", "args": "a b/$(echo x)*"}),
		"<review>", "<--trust-base>", "<--incremental><--publish><--pr=7><a b/$(echo x)*><dummy>")
	r.has(r.step(0, "review", vars{"command": "respond", "fail-on": "high", "override-by": "a, b"}),
		"<respond>", "<--override-by=a,b><--fail-on=high>")
}

type job struct {
	Before []string `yaml:"before_script"`
	Script []string
}

func gitlabJob() job {
	var jobs map[string]job
	must(0, yaml.Unmarshal([]byte(read("gitlab-ci.yml")), &jobs))
	return jobs["empanel-review"]
}

func gitlabInstall() string { return strings.Join(gitlabJob().Before, "\n") }

// The job's script needs a forge, so it is run by the tests of cmd/empanel.
func TestGitLabJobInstalls(t *testing.T) {
	r := newRunner(t)
	maps.Copy(r.env, vars{"EMPANEL_SOURCE": r.checkout(), "EMPANEL_COMMIT": "main"})
	script := gitlabInstall() + `"$tools/empanel" review --help`
	r.has(r.sh(0, script), "empanel review [PATH...]")

	r.env["EMPANEL_ARCHIVE"], r.env["EMPANEL_SHA256"] = r.release(r.standIn())
	r.has(r.sh(0, script), "<review>")
	r.env["EMPANEL_SHA256"] = strings.Repeat("0", 64)
	r.has(r.sh(1, script), "FAILED")
	r.sh(0, "mkdir .empanel-state; echo {} >.empanel-state/x; git add .")
	r.has(r.sh(2, script), "would pass for saved reviews")
}

func TestHooks(t *testing.T) {
	r := newRunner(t)
	hooks := r.checkout()
	rev := strings.TrimSpace(r.run(0, "git", "-C", hooks, "rev-parse", "HEAD"))
	r.run(0, tool("hooks", "pre-commit"), "install")
	for _, id := range []string{"empanel", "empanel-installed"} {
		write(filepath.Join(r.dir, ".pre-commit-config.yaml"),
			fmt.Sprintf("repos: [{repo: %q, rev: %q, hooks: [{id: %s, args: [--pipeline=checks, --fail-on=high]}]}]\n",
				hooks, rev, id))
		r.has(r.sh(1, `echo { >"$1.json"; git add .; git commit -m Broken`, id), "Review complete: 1 finding")
		r.has(r.sh(0, `echo {} >"$1.json"; git commit -am Mended`, id), "no findings")
		built := must(filepath.Glob(filepath.Join(r.env["HOME"], ".cache/pre-commit/*/golangenv-*/bin")))
		r.env["PATH"] += ":" + built[0]
	}
}
