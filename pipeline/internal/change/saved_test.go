package change

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/store"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// BenchmarkSaveDiffs saves 2,000 files and 9 MB.
func BenchmarkSaveDiffs(b *testing.B) {
	c, folder := &Change{}, store.Store(b.TempDir())
	if err := folder.Create(); err != nil {
		b.Fatal(err)
	}
	diff := "@@ -0,0 +1,100 @@\n" + strings.Repeat("+\ttotal = total + price(item) * quantity(item)\n", 100)
	for i := range 2000 {
		c.Files = append(c.Files, snapshot.File{File: sdk.File{Path: fmt.Sprint(i), Diff: diff}})
	}
	for b.Loop() {
		if _, err := c.SaveDiffs(folder); err != nil {
			b.Fatal(err)
		}
	}
}
