//go:build examples

package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
)

func tool(t *testing.T, name string) string {
	program := filepath.Join(os.Getenv("EMPANEL_TOOLS"), name)
	if _, err := os.Stat(program); err != nil {
		t.Fatalf("%v; run make test-examples", err)
	}
	return program
}

func TestPythonReviewer(t *testing.T) {
	settings := fmt.Sprintf("plugins: {breakpoints: {command: [%q, %q]}}\n"+
		"reviewers: {breakpoints: {plugin: breakpoints, validate: false}}\n",
		tool(t, "py/bin/python"), must(filepath.Abs("python-reviewer/reviewer.py")))
	result, places := review(t, build(t), settings,
		map[string]string{"a.py": "breakpoint()\nx = 1\ny = 2\n"},
		map[string]string{"a.py": "breakpoint()\ny = 2\npdb.set_trace()\n"})
	if !slices.Equal(places, []string{"a.py:3 [breakpoints]"}) {
		t.Errorf("got %q, %+v", places, result.Failures)
	}
}

func TestGolangciLint(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(tool(t, "lint/bin/golangci-lint")))
	bin := build(t)
	const old = "package m\n\nfunc fail() error { return nil }\n\nfunc Old() {\n\tfail()\n}\n"
	before := map[string]string{"go.mod": "module m\n\ngo 1.24\n", "m.go": old}
	after := map[string]string{"m.go": old + "\nfunc New() {\n\tfail()\n}\n"}
	service := string(must(os.ReadFile("configs/go-service.yaml")))
	const lint = "extends: checks\n" +
		"reviewers: {lint: {plugin: command, validate: false, options: {command: [golangci-lint, run], format: %s}}}\n"
	text := fmt.Sprintf(lint, "errorformat, errorformat: [golangci-lint]")

	for _, settings := range []string{service, text} {
		result, places := review(t, bin, settings, before, after)
		if !slices.Equal(places, []string{"m.go:10 [lint]"}) {
			t.Errorf("got %q, %+v", places, result.Failures)
		}
	}
	fails := func(settings, want string) {
		t.Helper()
		result, _ := review(t, bin, settings, before, after)
		if !slices.ContainsFunc(result.Failures,
			func(e pipeline.Execution) bool { return e.Label == "lint" && strings.Contains(e.Error, want) }) {
			t.Errorf("want a failure with %q, got %+v", want, result.Failures)
		}
	}
	fails(fmt.Sprintf(lint, "sarif"), "--output.sarif.path=stdout")
	before["broken.go"] = "package m\n\nvar _ = missing\n"
	fails(service, "does not compile")
	fails(text, "does not compile")
}
