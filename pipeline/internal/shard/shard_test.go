package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/empanel-dev/empanel/sdk"
)

func randomFile(random *rand.Rand, name string) sdk.File {
	var diff strings.Builder
	for hunk := range random.IntN(4) {
		fmt.Fprintf(&diff, "@@ -%d,9 +%d,9 @@ func\n", 1000*hunk+1, 1000*hunk+5)
		for range 1 + random.IntN(40) {
			length := random.IntN([]int{20, 20, 20, 2000}[random.IntN(4)])
			diff.WriteString(string("+- "[random.IntN(3)]) +
				strings.Repeat([]string{"é", "@@ ", "x"}[random.IntN(3)], length) + "\n")
		}
		diff.WriteString([]string{"", "\\ No newline at end of file\n"}[random.IntN(2)])
	}
	return sdk.File{Path: name, Diff: diff.String()}
}

func TestEveryLineIsInAShardThatFits(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		capacity := 800 + random.IntN(9000)
		var items []Item
		for i := range 1 + random.IntN(6) {
			items = append(items, Item{i, randomFile(random, fmt.Sprint("f", i)), map[string]int{"rules": 100}})
		}
		shards, err := Split(items, capacity)
		if err != nil {
			t.Fatal(err)
		}
		got := map[int][]sdk.Line{}
		for _, pieces := range shards {
			size := 100
			for _, piece := range pieces {
				part := Slice(items[piece.File].File, piece)
				size += Size(part)
				lines := append([]sdk.Line{}, got[piece.File]...)
				for line := range part.Lines() {
					if last := len(lines) - 1; last >= 0 && lines[last].Old == line.Old && lines[last].New == line.New {
						lines[last].Text += line.Text // a long line that was cut
					} else {
						lines = append(lines, line)
					}
				}
				if got[piece.File] = lines; !utf8.ValidString(part.Diff) {
					t.Fatalf("seed %d: a character was cut", seed)
				}
			}
			if size > capacity {
				t.Fatalf("seed %d: a shard of %d bytes is over %d", seed, size, capacity)
			}
		}
		for _, item := range items {
			if lines, ok := got[item.Index]; !ok || !slices.Equal(lines, slices.Collect(item.File.Lines())) {
				t.Fatalf("seed %d: the pieces of %s do not add up", seed, item.File.Path)
			}
		}
	}
}

func TestRelatedFilesShareAShard(t *testing.T) {
	var items []Item
	for i, name := range []string{"a.c", "src/pay.py", "src/tax.py", "tests/test_pay.py", "tests/test_tax.py"} {
		diff := "@@ -0,0 +1 @@\n+" + strings.Repeat("x", 1000) + "\n"
		items = append(items, Item{Index: i, File: sdk.File{Path: name, Diff: diff}})
	}
	shards, _ := Split(items, 2500)
	var got [][]int
	for _, pieces := range shards {
		got = append(got, nil)
		for _, piece := range pieces {
			got[len(got)-1] = append(got[len(got)-1], piece.File)
		}
	}
	if fmt.Sprint(got) != "[[0] [1 3] [2 4]]" {
		t.Error(got)
	}
}

func TestALongLineIsNotCutInsideAMark(t *testing.T) {
	f := sdk.File{Diff: "@@ -0,0 +1 @@\n+" + strings.Repeat("a⟦U+202E⟧", 500) + "\n"}
	for _, piece := range Cut(0, f, 600) {
		if part := Slice(f, piece).Diff; strings.Count(part, "⟦") != strings.Count(part, "⟧") {
			t.Fatalf("a piece is %q", part)
		}
	}
}
