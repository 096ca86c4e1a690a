//go:build agents && unix

package agenttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestTheDocsLineAddsTheMCPServer(t *testing.T) {
	page, err := os.ReadFile("../../docs/mcp.md")
	must(t, err)
	must(t, build())
	eachCLI(t, func(t *testing.T, c cli) {
		l := c.lab(t, mockmodel.Agree)
		must(t, os.Symlink(filepath.Join(binDir, "empanel"), filepath.Join(l.dir, "bin", "empanel")))
		l.write("home/.codex/config.toml", "check_for_update_on_startup = false\n[analytics]\nenabled = false\n")
		line := regexp.MustCompile("`(" + c.name + " mcp add .*)`").FindSubmatch(page)
		if line == nil {
			t.Fatal("the page has no line for it")
		}
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", string(line[1])+" && "+c.name+" mcp list")
		cmd.Dir, cmd.Env = l.repo, l.env
		// Codex lists a server without starting it.
		want := regexp.MustCompile(`empanel mcp.*\bConnected|empanel +empanel +mcp .*enabled`)
		if out, err := cmd.CombinedOutput(); err != nil || !want.Match(out) {
			t.Errorf("%v\n%s", err, out)
		} else {
			t.Logf("%s", out)
		}
	})
}
