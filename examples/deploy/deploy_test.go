//go:build cifiles

// Package deploy checks the files beside it with real tools, none of which needs a container engine.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tool(set, name string) string {
	return filepath.Join(os.Getenv("EMPANEL_TOOLS"), set, "bin", name)
}

func read(name string) string { return string(must(os.ReadFile(name))) }

func write(dir, name, text string) {
	must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

// quiet fails on any output too, as these tools only warn of a key that they do not know.
func quiet(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%q: %v\n%s", args, err, out)
	}
}

func TestCompose(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	for _, name := range []string{"serve.env", "worker.env"} {
		write(dir, name, read(name+".example"))
	}
	plain := read("compose.yaml")
	withApp := regexp.MustCompile(`# (.*app-key)`).ReplaceAllString(plain, "$1")
	for _, text := range []string{plain, withApp} {
		write(dir, "compose.yaml", text)
		quiet(t, dir, tool("compose", "docker-compose"), "--file=compose.yaml", "config", "--quiet")
	}
}

func TestUnits(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"empanel-serve.service", "empanel-worker.service"} {
		// The program must exist, and is not run.
		write(dir, name, strings.ReplaceAll(read(name), "/usr/local/bin/empanel-server", must(os.Executable())))
		quiet(t, dir, "systemd-analyze", "verify", "--recursive-errors=no", "./"+name)
	}
}

// The first stage runs here with this machine's Go, on nothing but what it copies. The second is only linted.
func TestContainerfile(t *testing.T) {
	dir, stage := t.TempDir(), 0
	for line := range strings.Lines(strings.ReplaceAll(read("Containerfile"), "\\\n", " ")) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		words := strings.Fields(rest)
		switch {
		case instruction == "FROM":
			stage++
		case instruction == "COPY" && stage == 1:
			words[len(words)-1] = filepath.Join(dir, words[len(words)-1])
			quiet(t, "../..", append([]string{"cp", "-R"}, words...)...)
		case instruction == "RUN":
			write(dir, "step", rest)
			quiet(t, dir, tool("lint", "shellcheck"), "--shell=sh", "step")
			if stage == 1 {
				quiet(t, dir, "sh", "step")
			}
		}
	}
	built := regexp.MustCompile(`COPY --from=build /src/(\S+)`).FindStringSubmatch(read("Containerfile"))[1]
	quiet(t, dir, "sh", "-c", `"./$0" worker --help | grep -q -e --grace`, built)

	version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read("../../go.mod"))[1]
	if !strings.Contains(read("Containerfile"), "golang:"+version+"-") {
		t.Errorf("the image does not build with go.mod's Go, %s", version)
	}
}
