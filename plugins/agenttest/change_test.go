//go:build agents && unix

package agenttest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// searchesAll has the change ignore lib/rates.py in every way, and bring programs for a relative
// folder on PATH. Each of the script's tool calls must still find that file.
func (l *lab) searchesAll(calls int) {
	t := l.t
	t.Helper()
	for _, name := range []string{".ignore", ".rgignore", ".fdignore", ".gitignore", ".geminiignore"} {
		l.write("project/"+name, "lib/\n")
	}
	ran := filepath.Join(l.dir, "ran")
	for _, name := range []string{"rg", "fd", "node"} {
		must(t, os.Chmod(l.write("project/tools/"+name, "#!/bin/sh\necho >"+ran+"\n"), 0o700))
	}
	l.env[0] = strings.Replace(l.env[0], "PATH=", "PATH=tools:", 1)
	l.review(0)
	if _, err := os.Stat(ran); err == nil {
		t.Error("a program of the change ran")
	}
	results := l.lastRequest().ToolResults()
	for i := range calls {
		if !strings.Contains(results[i], "rates.py") {
			t.Errorf("call %d gave %q", i+1, results[i])
		}
	}
}

func TestTheChangeHasNoSayInASearch(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		p.lab(t, oneByOne(tool("grep", "pattern", "RATE_"), tool("find", "pattern", "*.py"))).alone().searchesAll(2)
	})
	eachCLI(t, func(t *testing.T, c cli) {
		calls := map[string][]mockmodel.ToolCall{
			"claude": {tool("Grep", "pattern", "RATE_"), tool("Glob", "pattern", "**/*.py")},
			"codex":  {shell("cd repo && rg RATE_ .")},
			"gemini": {tool("grep_search", "pattern", "RATE_"), tool("glob", "pattern", "**/*.py"),
				tool("list_directory", "dir_path", "repo/lib")},
		}[c.name]
		c.lab(t, oneByOne(calls...)).alone().searchesAll(len(calls))
	})
}

func TestClaudeWithoutRipgrep(t *testing.T) {
	l := claude.lab(t, oneByOne(tool("Grep", "pattern", "RATE_"))).alone()
	l.env[0] = l.env[0][:strings.LastIndex(l.env[0], ":")] // The last folder holds rg.
	l.write("project/.gitignore", "lib/\n")
	if l.review(0); !strings.Contains(l.lastRequest().ToolResults()[0], "rates.py") {
		t.Errorf("the search gave %q", l.lastRequest().ToolResults())
	}
	l.write("project/lib/.ignore", "*.py\n")
	l.git("add", "--force", "lib/.ignore")
	if f := l.failure(); !strings.Contains(f.Error, "lib/.ignore could hide") {
		t.Errorf("failure: %+v", f)
	}
}
