//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/eval"
	"github.com/empanel-dev/empanel/pipeline/config"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"empanel": func() { os.Exit(Main(builtins)) }})
}

// reader follows the docs in a small repository, with a script for a model and no agent on PATH.
type reader struct {
	t    *testing.T
	home string
}

// newHome makes a home folder whose PATH has only git, sh, empanel and these tools.
func newHome(t *testing.T, tools ...string) reader {
	t.Helper()
	r := reader{t, t.TempDir()}
	if err := os.Mkdir(filepath.Join(r.home, "bin"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, tool := range append(tools, "git", "sh", "empanel") {
		program, err := exec.LookPath(tool)
		if err == nil {
			err = os.Symlink(program, filepath.Join(r.home, "bin", tool))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func newReader(t *testing.T) reader {
	t.Helper()
	r := newHome(t)
	archive, err := txtar.ParseFile("testdata/reader.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.Files {
		r.write(file.Name, string(file.Data))
	}
	r.run("sh", "-ec", string(archive.Comment))
	return r
}

func (r reader) environment() []string {
	return []string{"HOME=" + r.home, "PATH=" + filepath.Join(r.home, "bin"),
		"GIT_CONFIG_NOSYSTEM=1", "GORACE=atexit_sleep_ms=0"}
}

func (r reader) write(name, text string) string {
	r.t.Helper()
	name = filepath.Join(r.home, name)
	_ = os.MkdirAll(filepath.Dir(name), 0o755) // The write says if this failed.
	if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
		r.t.Fatal(err)
	}
	return name
}

// run fails the test unless the program exits 0, and returns its standard output.
func (r reader) run(program string, args ...string) string {
	r.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), filepath.Join(r.home, "bin", program), args...)
	cmd.Dir, cmd.Stderr = filepath.Join(r.home, "shop"), &stderr
	cmd.Env = r.environment()
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s %q: %v\n%s%s", program, args, err, &stderr, out)
	}
	return string(out)
}

// needsMore reports whether a command needs a forge, a provider, a data set, a sandbox, the Go toolchain
// or, as the demo does, seconds of waiting. Each of those has a test of its own.
func needsMore(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		return slices.Contains([]string{"--pr", "--publish", "--clones", "plugins", "demo", "deep"}, arg)
	}) || slices.Contains(args, "--executor") && !slices.Contains(args, "script")
}

func TestTheDocsCommandsRun(t *testing.T) {
	for _, p := range pages(t) {
		all := slices.DeleteFunc(invocations(strings.Join(p.blocks("sh"), "")), needsMore)
		if len(all) == 0 || p.isGuide() || strings.HasPrefix(p.name, "examples/") || p.name == "docs/server.md" {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			r := newReader(t)
			for _, args := range all {
				if slices.Contains([]string{"dismiss", "ask", "apply"}, args[0]) && args[1][0] != '-' {
					var last struct{ Findings []struct{ ID string } }
					err := json.Unmarshal([]byte(r.run("empanel", "show", "--format", "json")), &last)
					if err != nil || len(last.Findings) == 0 {
						t.Fatalf("there is no finding to act on: %v", err)
					}
					args[1] = last.Findings[0].ID
				}
				if args[0] == "eval" && (len(args) == 1 || args[1][0] == '-') {
					args = append(args, "--case", "go-batches") // One built-in case is quick.
				}
				r.run("empanel", args...)
			}
		})
	}
}

func TestTheDocsYAMLLoads(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	for _, p := range pages(t) {
		if strings.HasPrefix(p.name, "docs/server") { // Its YAML is not a review's config.
			continue
		}
		for i, block := range p.blocks("yaml") {
			t.Run(fmt.Sprint(p.name, "/", i+1), func(t *testing.T) {
				r := reader{t, r.home}
				file := r.write("block.yaml", block)
				switch {
				case strings.Contains(block, "\nrules:"):
					script := r.write("script.yaml", "executors: {script: {options: {file: block.yaml}}}")
					r.run("empanel", "doctor", "--config", script)
				case strings.Contains(block, "\nexpected:"):
					if _, err := eval.Load([]string{r.write("cases/block.yaml", block)}, "", nil); err != nil {
						t.Error(err)
					}
				case strings.Contains(block, "plugins:"): // Their programs are not here to be asked.
					if _, err := config.Load(t.Context(), config.Options{File: file}); err != nil {
						t.Error(err)
					}
				default:
					r.run("empanel", "config", "check", "--config", file)
				}
			})
		}
	}
}
