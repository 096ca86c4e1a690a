package pipeline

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
	r := &Review{store: store.Store(b.TempDir())}
	if err := r.store.Create(); err != nil {
		b.Fatal(err)
	}
	diff := "@@ -0,0 +1,100 @@\n" + strings.Repeat("+\ttotal = total + price(item) * quantity(item)\n", 100)
	for i := range 2000 {
		r.files = append(r.files, snapshot.File{File: sdk.File{Path: fmt.Sprint(i), Diff: diff}})
	}
	for b.Loop() {
		if _, err := r.saveDiffs(); err != nil {
			b.Fatal(err)
		}
	}
}
