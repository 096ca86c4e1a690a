package forge

import (
	"cmp"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// anchor is a place in the forge's diff.
type anchor struct {
	path, oldPath string
	// first and last lie in one hunk. Only a removed line has no New.
	first, last sdk.Line
	// whole says that these are all of the finding's lines, so that its suggestion replaces just them.
	whole bool
}

// anchorOf returns false if the forge would refuse a comment on the finding's line.
func anchorOf(f pipeline.Finding, diff map[string]sdk.File) (anchor, bool) {
	file := diff[f.Path]
	a := anchor{path: f.Path, oldPath: cmp.Or(file.OldPath, f.Path)}
	if !f.Anchored || f.Line < 1 || !strings.HasPrefix(file.Diff, "@@") {
		return a, false
	}
	found, end := false, max(f.Line, f.EndLine)
	for hunk := range strings.SplitSeq(file.Diff[2:], "\n@@") {
		for line := range (sdk.File{Diff: "@@" + hunk}).Lines() {
			if f.Side == "old" && line.Old == f.Line {
				a.first, a.last = line, line
				return a, true
			}
			if f.Side != "old" && line.New == f.Line {
				a.first, a.last, found = line, line, true
			}
			if found && line.New == end {
				a.last, a.whole = line, true
				return a, true
			}
		}
		if found {
			break
		}
	}
	return a, found
}
