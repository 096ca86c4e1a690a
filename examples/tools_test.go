//go:build examples

package examples

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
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

func TestTeamStages(t *testing.T) {
	asked := make(chan string, 9)
	jira := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, token, _ := r.BasicAuth(); user != "me" || token != "mock-token-1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		asked <- r.URL.Path
		fmt.Fprint(w, `{"fields": {"summary": "Café prices", "description": null}}`)
	}))
	defer jira.Close()
	ticket := func(branch, token string) string {
		cmd := exec.Command(tool(t, "py/bin/python"), "team-stages/ticket.py")
		cmd.Env = []string{"JIRA_URL=" + jira.URL, "JIRA_USER=me", "JIRA_TOKEN=" + token}
		cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"branch": %q}`, branch))
		out, err := cmd.CombinedOutput()
		return fmt.Sprint(strings.TrimSpace(string(out)), " ", err)
	}
	for _, c := range [][3]string{
		{"fix-2-bugs", "mock-token-1", " <nil>"},
		{"feature/PAY-7-discounts", "mock-token-1", "The change is meant to resolve PAY-7: Café prices <nil>"},
		{"PAY-7", "wrong", "Jira answered 401 for PAY-7; check JIRA_USER and JIRA_TOKEN. exit status 1"},
	} {
		if got := ticket(c[0], c[1]); got != c[2] {
			t.Errorf("on the branch %s: %s", c[0], got)
		}
	}
	if path := <-asked; path != "/rest/api/2/issue/PAY-7" {
		t.Errorf("it asked for %s", path)
	}

	bin := build(t, "./team-stages/empanel-plugin-owners")
	t.Setenv("PATH", strings.Join([]string{bin, tool(t, "py/bin"), os.Getenv("PATH")}, string(os.PathListSeparator)))
	write(t, bin, map[string]string{"ticket.py": string(must(os.ReadFile("team-stages/ticket.py")))})
	result, places := review(t, bin, "extends: checks\n"+string(must(os.ReadFile("team-stages/empanel.yaml"))),
		map[string]string{"CODEOWNERS": "theirs.json @acme/upstream-sync\n"},
		map[string]string{"ours.json": "{\n", "theirs.json": "{\n"})
	if len(places) != 1 || len(result.Dropped) != 1 || result.Dropped[0].Path != "theirs.json" {
		t.Errorf("got %q, %+v, %+v", places, result.Dropped, result.Failures)
	}
}
