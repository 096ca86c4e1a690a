//go:build agents && unix

package agenttest

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// readsTheBase has the change edit lib/rates.py and delete agents' rule files. The script's first calls, as many as
// old, must reach the old file. The others, up to all, search from the root and must find the new one alone.
func (l *lab) readsTheBase(old, all int) {
	t := l.t
	t.Helper()
	rules := []string{"CLAUDE.md", "AGENTS.md", "GEMINI.md", ".pi/SYSTEM.md", ".claude/rules/a.md", "lib/CLAUDE.md"}
	for _, name := range rules {
		l.write("project/"+name, "LOADED_MARK\n")
	}
	l.commit()
	for _, name := range rules {
		must(t, os.Remove(filepath.Join(l.repo, name)))
	}
	l.write("project/lib/rates.py", "RATE_NEW = 2\n")
	l.config["exclude"] = []string{"*.md"}
	l.alone().review(0)
	last := l.lastRequest()
	if bytes.Contains(last.Body, []byte("LOADED_MARK")) {
		t.Error("a rule file of the base was loaded")
	}
	for i := range all {
		got := last.ToolResults()[i]
		found := strings.Contains(got, "rates.py") || strings.Contains(got, "RATE_MARK")
		if !found || i < old && strings.Contains(got, "RATE_NEW") ||
			i >= old && strings.Contains(got, ".empanel-base") {
			t.Errorf("call %d gave %q", i+1, got)
		}
	}
}

func TestTheBaseIsReadOnlyWhenAskedFor(t *testing.T) {
	const base, file = ".empanel-base", ".empanel-base/lib/rates.py"
	eachPi(t, func(t *testing.T, p pi) {
		p.lab(t, oneByOne(tool("read", "path", file), tool("grep", "pattern", "RATE_", "path", base),
			tool("find", "pattern", "*.py", "path", base), tool("grep", "pattern", "RATE_"),
			tool("grep", "pattern", "RATE_", "glob", "*"), tool("find", "pattern", "*.py"))).readsTheBase(3, 6)
	})
	eachCLI(t, func(t *testing.T, c cli) {
		calls := map[string][]mockmodel.ToolCall{
			"claude": {c.read(file), tool("Grep", "pattern", "RATE_", "path", base), tool("Grep", "pattern", "RATE_"),
				tool("Glob", "pattern", "**/*.py")},
			"codex": {c.read(file), shell("cd repo && rg RATE_ " + base), shell("cd repo && rg --hidden RATE_ .")},
			// Its search from the root shows the old files too, as the docs say.
			"gemini": {c.read(file), tool("grep_search", "pattern", "RATE_", "dir_path", "repo/"+base)},
		}[c.name]
		c.lab(t, oneByOne(calls...)).readsTheBase(2, len(calls))
	})
	t.Run("api", func(t *testing.T) {
		l := newLab(t, oneByOne(tool("read", "path", file), tool("search", "pattern", "RATE_", "path", base),
			tool("list", "path", base+"/lib"), tool("search", "pattern", "RATE_")))
		l.env = append(l.env, "OPENAI_API_KEY=dummy")
		l.config["executor"], l.config["model"] = "api", "openai/rev-pro"
		l.config["executors"] = object{"api": object{"options": object{"base_url": l.model.URL + "/v1"}}}
		l.readsTheBase(3, 4)
	})
}
