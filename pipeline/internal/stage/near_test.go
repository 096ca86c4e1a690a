package stage

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

func oneFile(diff string) *change.Change {
	files := []snapshot.File{{File: sdk.File{Path: "a.js", Diff: diff}}}
	return &change.Change{Files: files, Rules: make([][]prompt.Block, 1)}
}

func addedLines(n int) string {
	var diff strings.Builder
	fmt.Fprintf(&diff, "@@ -0,0 +1,%d @@\n", n)
	for i := range n {
		fmt.Fprintf(&diff, "+value_%d = compute() + offset\n", i+1)
	}
	return diff.String()
}

func TestNearShowsTheQuoteUnderItsOwnNumber(t *testing.T) {
	const quote = "total = price * quantity_of_the_item / 0"
	pad := strings.Repeat("é=f();", 3000)
	long := func(was, now string) string {
		return "@@ -6,2 +8,2 @@\n same\n-" + pad + was + pad + "\n+" + pad + now + pad + "\n"
	}
	edited := strings.Replace(quote, "/ 0", "/ n", 1)
	for name, c := range map[string]struct {
		diff, side, quote, shown string
		line                     int
		anchored                 bool
		want                     sdk.Line
	}{
		"a short line":        {addedLines(5000), "", "value_4321 =", "value_4321 =", 4321, true, sdk.Line{New: 4321}},
		"past the end":        {addedLines(5000), "", "value_1234 =", "value_1234 =", 9999, false, sdk.Line{New: 1234}},
		"a long added line":   {long(quote, quote), "", quote, quote, 9, true, sdk.Line{New: 9}},
		"a long removed line": {long(quote, quote), "old", quote, quote, 7, true, sdk.Line{Old: 7}},
		"an edited long line": {long("", edited), "", quote, edited, 9, false, sdk.Line{New: 9}},
	} {
		f := finding.Finding{Anchored: c.anchored}
		f.Path, f.Line, f.Side, f.Evidence = "a.js", c.line, c.side, c.quote
		change := oneFile(c.diff)
		var got sdk.Line
		for _, piece := range NewNear(change, 2000).Pieces(f) {
			for line := range change.Slice(piece).Lines() {
				if strings.Contains(line.Text, c.shown) {
					got = sdk.Line{Old: line.Old, New: line.New}
				}
			}
		}
		if got != c.want {
			t.Errorf("%s: the quote is shown at %+v, want %+v", name, got, c.want)
		}
	}
}

func BenchmarkBatchesInOneFile(b *testing.B) {
	for _, lines := range []int{40000, 400000} {
		c := oneFile(addedLines(lines))
		var candidates []finding.Finding
		for n := 1000; n <= lines; n += 1000 {
			f := sdk.Finding{Path: "a.js", Line: n, Evidence: fmt.Sprintf("value_%d =", n)}
			candidates = append(candidates, finding.Finding{Finding: f, Anchored: true})
		}
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			for b.Loop() {
				Batches(c, candidates, 200000)
			}
		})
	}
}
