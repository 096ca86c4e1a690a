package change

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

func TestASubmodulesUpdateGetsTheCommandThatReviewsIt(t *testing.T) {
	from, to := strings.Repeat("a", 40), strings.Repeat("b", 40)
	diff := "@@ -1 +1 @@\n-Subproject commit " + from + "\n+Subproject commit " + to + "\n"
	c := &Change{Files: []snapshot.File{
		{File: sdk.File{Path: "my lib", Type: "submodule", Diff: diff}},
		{File: sdk.File{Path: "text", Type: "file", Diff: diff}},
	}}
	c.noteSubmodules()
	want := "empanel -C 'my lib' review --base " + from[:12] + " --head " + to[:12]
	if len(c.Notes) != 1 || !strings.HasSuffix(c.Notes[0], want) {
		t.Error(c.Notes)
	}
}
