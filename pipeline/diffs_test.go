package pipeline_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
)

func TestDiffsAreSavedMaskedLineForLine(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	body := strings.Repeat("MIIE", 16) + "\n"
	l.write(map[string]string{
		"whole.py": "token = ghp_" + strings.Repeat("a", 36) + "\n-----BEGIN " + "PRIVATE KEY-----\n" + body +
			"c2hvcnQ=\n-----END PRIVATE KEY-----\nend\n",
		"part.py": body,
	})
	result := l.complete()
	diffs := pipeline.LoadDiffs(l.state, result)
	l.equal(diffs["whole.py"], "@@ -0,0 +1,6 @@\n+token = [redacted]\n+[redacted]\n+[redacted]\n+[redacted]\n"+
		"+-----END PRIVATE KEY-----\n+end\n")
	l.equal(diffs["part.py"], "@@ -0,0 +1 @@\n+[redacted]\n")

	must(0, os.Remove(filepath.Join(l.state, "texts", result.Change.DiffID)))
	l.equal(pipeline.LoadDiffs(l.state, result) == nil, true)
}

func TestDiffsOfVersion1AreRead(t *testing.T) {
	diffs := pipeline.LoadDiffs("testdata/state", &pipeline.Result{Change: pipeline.Change{DiffID: "diffs-v1"}})
	if diffs["a.py"] != "@@ -0,0 +1 @@\n+a = 1\n" {
		t.Errorf("got %q", diffs)
	}
}
