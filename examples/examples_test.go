// Package examples tests the examples as their READMEs use them. The embedding one is the host.
package examples

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func run(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, out)
	}
}

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// build returns the folder of the programs, in which review also puts the config.
func build(t *testing.T, packages ...string) string {
	bin := t.TempDir()
	run(t, ".", append([]string{"go", "build", "-buildvcs=false", "-ldflags=-w", "-o", bin, "./embed"}, packages...)...)
	return bin
}

// review runs the config on a change. Its calls get the script executor's answers.
func review(t *testing.T, bin, settings string,
	before, after map[string]string) (result pipeline.Result, places []string) {
	t.Helper()
	repo, home := t.TempDir(), t.TempDir()
	write(t, bin, map[string]string{"config.yaml": "executor: script\n" + settings})
	write(t, repo, before)
	run(t, repo, "git", "init", "-qb", "main")
	run(t, repo, "git", "add", ".")
	run(t, repo, "git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit",
		"--allow-empty", "-qm", "Start")
	write(t, repo, after)
	cmd := exec.Command(filepath.Join(bin, "embed"), "-config", filepath.Join(bin, "config.yaml"), "-format", "json")
	cmd.Dir, cmd.Stderr, cmd.Env = repo, t.Output(), []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.Output()
	if json.Unmarshal(out, &result) != nil || (err == nil) != (result.Status == pipeline.Complete) {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, f := range result.Findings {
		places = append(places, fmt.Sprintf("%s:%d %v", f.Path, f.Line, f.Reviewers))
	}
	slices.Sort(places)
	return result, places
}

func TestGoReviewer(t *testing.T) {
	result, places := review(t, build(t, "./go-reviewer"),
		"plugins: {skips: {command: [./go-reviewer]}}\nreviewers: {skips: {plugin: skips, validate: false}}\n",
		map[string]string{"a_test.go": "t.Skip(1)\n"}, map[string]string{"a_test.go": "t.Skip(1)\nt.Skip(2)\n"})
	if !slices.Equal(places, []string{"a_test.go:2 [skips]"}) {
		t.Errorf("got %q, %+v", places, result.Failures)
	}
}

func TestConfigsLoad(t *testing.T) {
	files := must(filepath.Glob("configs/*.yaml"))
	if len(files) == 0 {
		t.Fatal("no configs")
	}
	for _, file := range files {
		cfg, err := config.Load(t.Context(), config.Options{Dir: must(os.Getwd()), File: file})
		if err != nil {
			t.Error(err)
		} else if len(cfg.Notes) > 0 {
			t.Errorf("%s: %q", file, cfg.Notes)
		}
	}
}
