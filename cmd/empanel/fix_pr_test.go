package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
)

func TestFixTakesACheckedOutRequestAndTheRulesOfItsBase(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	head := s.Push(map[string]string{"pay.py": payBuggy, ".empanel.yaml": "version: 1\nexclude: [pay.py]\n"})
	checkout := s.Clone(t, "--config", "remote.origin.fetch=refs/pull/*:refs/pull/*")
	p := newPublisher(t, checkout.Dir, forgetest.Token, append(actions(s), "EMPANEL_LOOP_MAX_ATTEMPTS=1")...)
	fix := func(code int, says string) {
		t.Helper()
		cmd := exec.Command(filepath.Join(p.home, "bin", "empanel"), "fix", "--pipeline", "quick", "--pr", "7")
		cmd.Dir, cmd.Env = p.dir, p.env
		out, _ := cmd.CombinedOutput()
		if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), says) {
			t.Fatalf("exit %d, want %d and %q:\n%s", got, code, says, out)
		}
	}
	fix(2, "check it out first")
	checkout.Git("checkout", "-q", head)
	fix(5, "Division by zero")
	if !strings.Contains(p.model.Requests("review", "")[0].Text(), forgetest.Description) {
		t.Error("the reviewers were not shown the description")
	}
}
