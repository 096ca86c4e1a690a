//go:build linux && mutants

package soak

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Each mutant breaks one promise on purpose, through a build overlay. The campaign must notice.
func TestTheCampaignCanFail(t *testing.T) {
	for _, m := range []struct{ name, file, old, replacement, caught string }{
		{"a failed unit is ignored", "pipeline/internal/engine/merge.go",
			"len(state.Result.Failures) > 0", "false", "promise 1"},
		{"a cut answer is used", "pipeline/internal/caller/attempt.go", "\t\tc.fail(&e, o)\n",
			"\t\tif c.fail(&e, o); o.PartialText != \"\" {\ne.OK, text = true, o.PartialText\n}\n", "promise 1"},
		{"a cut prompt is believed", "pipeline/internal/caller/cut.go",
			"if c.off {", "if true {", "promise 1: partial text"},
		{"reasoning is taken for the answer", "pipeline/internal/answer/reasoning.go",
			"TrimSpace(text[start:])", "TrimSpace(text[start*0:])", "promise 1: partial text"},
		{"a skipped file reads as reviewed", "pipeline/internal/engine/merge.go",
			"file.State == record.Pending", "file.State != record.Reused", "promise 2"},
		{"any model will do", "pipeline/internal/model/model.go", "func same(a, b string) bool {",
			"func same(a, b string) bool {\nb = strings.TrimSuffix(b, \"-mini\")", "promise 3"},
		{"saved calls are not read", "pipeline/internal/caller/call.go", "!host.Fresh &&", "false &&", "promise 4"},
		{"a gate reads the change's config", "cmd/empanel/internal/cli/review.go",
			"options = options.ForGate(snap)", "", "promise 5"},
		{"a stage's program may fail", "plugins/command/stage.go", "out.code != 0", "false", "promise 1"},
		{"a proof need not pass on the base", "pipeline/internal/proof/try.go",
			"base.Exit != 0 && strings.Contains(base.Output, p.Expect)", "false", "a proof was misjudged"},
		{"a finding that is not raised again is closed", "pipeline/internal/stage/aggregate.go",
			"dropped < 0 && p.RaisedByProgram(earlier)", "dropped < 0", "an open finding was lost"},
		{"the guard does not kill", "sdk/proc/group_unix.go", "; kill -s KILL 0", "", "a process was left"},
		{"a fixer edits the user's own files", "pipeline/fixer.go", "c.Agent.Root = fix.Root",
			"c.Agent.Root = os.Getenv(\"HOME\") + \"/repo\"", "spoilt a user's file"},
	} {
		t.Run(m.name, func(t *testing.T) {
			original := must(filepath.Abs("../../../" + m.file))
			source := string(must(os.ReadFile(original)))
			if !strings.Contains(source, m.old) {
				t.Fatalf("%s no longer holds %q; update this mutant", m.file, m.old)
			}
			if strings.Contains(m.replacement, "os.") {
				source = strings.Replace(source, "import (", "import (\n\"os\"", 1)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			must(0, os.WriteFile(mutant, []byte(strings.Replace(source, m.old, m.replacement, 1)), 0o600))
			must(0, os.WriteFile(overlay, must(json.Marshal(object{"Replace": object{original: mutant}})), 0o600))
			test := exec.Command("go", "test", "-overlay", overlay, "-failfast", "-parallel", "4", ".", "-seeds", "24")
			out, err := test.CombinedOutput()
			if err == nil || !strings.Contains(string(out), m.caught) {
				t.Errorf("it was not caught as %q:\n%s", m.caught, out)
			}
		})
	}
}
