//go:build agents && unix

package agenttest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"

	executor "github.com/empanel-dev/empanel/plugins/pi"
)

// call goes straight to the executor, for what no review asks of it.
func (p pi) call(l *lab, write bool, options string) sdk.Outcome {
	// The executor passes on its own environment, so that is replaced whole.
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		l.t.Setenv(name, "")
		must(l.t, os.Unsetenv(name))
	}
	for _, entry := range l.env {
		name, value, _ := strings.Cut(entry, "=")
		l.t.Setenv(name, value)
	}
	session, err := executor.New().Open(l.t.Context(), sdk.Setup{
		Model: "mock/rev-pro", Write: write, Root: filepath.Join(l.dir, "work", "repo"),
		Scratch: filepath.Dir(l.write("scratch/keep", "")),
		Options: sdk.Options{Dir: l.dir, JSON: []byte(`{"mode":"` + p.mode + `"` + options + `}`)},
	})
	if err != nil {
		return sdk.Failure{Message: err.Error()}
	}
	if session.Close != nil {
		defer session.Close()
	}
	return session.Prompt(l.t.Context(), sdk.Prompt{Text: "Go.", Report: func(sdk.Progress) {}})
}

// A fixer works in a checkout, which unlike a snapshot has real links.
func TestPiFixerStaysInItsRoot(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		writes := func(path string) mockmodel.ToolCall { return tool("write", "path", path, "content", "WRITTEN") }
		l := p.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			if r.Nth > 0 {
				return mockmodel.Agree(r)
			}
			return mockmodel.Reply{Tools: []mockmodel.ToolCall{
				writes("new/a.txt"), writes("repo/b.txt"), writes("../c.txt"), writes("out/d.txt"), writes("dangling"),
				writes(".git/f.txt"), writes("~/g.txt"),
				tool("read", "path", "out/private.txt"), tool("grep", "pattern", "PRIVATE"),
			}}
		})
		l.write("home/private.txt", "PRIVATE_MARK")
		root := filepath.Dir(l.write("work/repo/pay.py", pay))
		must(t, os.Symlink(l.home, filepath.Join(root, "out")))
		must(t, os.Symlink(filepath.Join(l.home, "e.txt"), filepath.Join(root, "dangling")))

		if got, ok := p.call(l, true, "").(sdk.Failure); ok {
			t.Fatalf("got %#v", got)
		}
		for name, want := range map[string]bool{
			"work/repo/new/a.txt": true, "work/repo/b.txt": true,
			"work/c.txt": false, "home/d.txt": false, "home/e.txt": false, "work/repo/.git/f.txt": false,
			"home/g.txt": false,
		} {
			if _, err := os.Stat(filepath.Join(l.dir, name)); (err == nil) != want {
				t.Errorf("%s: written is %v, want %v", name, err == nil, want)
			}
		}
		if strings.Contains(l.model.Requests("", "")[1].Text(), "PRIVATE_MARK") {
			t.Error("a link was followed out of the root")
		}
	})
}

// The guard relies on this to fail closed.
func TestPiStopsWhenAnExtensionDoesNotLoad(t *testing.T) {
	eachPi(t, func(t *testing.T, p pi) {
		l := p.lab(t, nil)
		l.write("work/repo/pay.py", pay)
		l.write("broken.js", `export default () => { throw new Error("broken"); };`)
		got, _ := p.call(l, false, `,"extensions":["broken.js"]`).(sdk.Failure)
		if !strings.Contains(got.Message, "Failed to load extension") || len(l.model.Requests("", "")) > 0 {
			t.Errorf("got %#v", got)
		}
	})
}
