//go:build agents && unix

package agenttest

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// The model's part is scripted. Pi, its tools and the project's test are real.
func TestPiFixesAFailingTest(t *testing.T) {
	const broken, mended = "percent / 10;", "percent / 100;"
	eachPi(t, func(t *testing.T, p pi) {
		l := p.lab(t, func(r mockmodel.Request) mockmodel.Reply {
			switch {
			case r.Task.Kind == "fix" && r.Nth == 0:
				return mockmodel.Reply{Tools: []mockmodel.ToolCall{
					tool("edit", "path", "pay.js", "edits", []object{{"oldText": broken, "newText": mended}}),
					tool("write", "path", "pay.test.js", "content", "// A test that cannot fail.\n"),
				}}
			case r.Task.Kind == "recheck":
				return mockmodel.Verdicts(r, func(mockmodel.Candidate) map[string]any {
					return object{"fixed": strings.Contains(r.Text(), mended)}
				})
			case r.Task.Kind == "review" && !strings.Contains(r.Text(), mended):
				return mockmodel.Review(r, sdk.Finding{Path: "pay.js", Line: 1, Severity: sdk.High,
					Title: "Divides by 10", Body: "A scripted finding.", Evidence: broken, Confidence: 90})
			}
			return mockmodel.Agree(r)
		}).alone()
		const test = "require('node:assert').equal(require('./pay.js').total(200, 5), 190);\n"
		testFile := l.write("project/pay.test.js", test)
		l.commit()
		l.write("project/pay.js", "exports.total = (amount, percent) => amount - amount * "+broken+"\n")
		run := func(args ...string) ([]byte, error) {
			var stderr bytes.Buffer
			cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
			cmd.Dir, cmd.Env, cmd.Stderr = l.repo, l.env, &stderr
			out, err := cmd.Output()
			t.Logf("%q:\n%s%s", args, &stderr, out)
			return out, err
		}
		const verify = "node --test pay.test.js"
		if out, err := run("/bin/sh", "-c", verify); err == nil || !bytes.Contains(out, []byte("100 == 190")) {
			t.Fatal("the test does not fail on the bug")
		}

		must(t, build())
		out, err := run(filepath.Join(binDir, "empanel"), "fix", "--config", l.write("config.json", l.config),
			"--verify", verify, "--format", "json")
		var r struct{ Status, Notes string }
		must(t, err)
		must(t, json.Unmarshal(out, &r))
		if r.Status != "clean" || !strings.Contains(r.Notes, "1 VERIFIED_FIX") ||
			!strings.Contains(r.Notes, "pay.test.js (out of scope)") {
			t.Errorf("result: %+v", r)
		}
		if now, _ := os.ReadFile(testFile); string(now) != test {
			t.Errorf("the test became %q", now)
		}
		_, err = run("/bin/sh", "-c", verify)
		must(t, err)
	})
}
