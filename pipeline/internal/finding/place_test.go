package finding

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/change"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// placerOf returns a placer that has read the lines as a.py, and a finding anchored by each quote.
func placerOf(t testing.TB, lines []string, quotes ...string) (p *Placer, found []Finding) {
	p, read := NewPlacer(&change.Change{Snapshot: &snapshot.Snapshot{}}), newText(lines)
	p.texts.Store([2]string{"a.py", ""}, func() (*text, error) { return read, nil })
	for _, quote := range quotes {
		f := Finding{Finding: sdk.Finding{Path: "a.py", Line: 1, Evidence: quote}}
		if _, err := p.anchor(&f); err != nil || !f.Anchored {
			t.Fatalf("%q is not anchored: %v", quote, err)
		}
		found = append(found, f)
	}
	return p, found
}

func TestAFindingOnALongLineKeepsItsPartAndItsSuggestionWhenTheLineMoves(t *testing.T) {
	lines := []string{"a", strings.Repeat("é();", 9000) + "x  =\t1/0;" + strings.Repeat("g();", 9000), "b"}
	p, found := placerOf(t, lines, "x = 1/0;")
	found[0].Suggestion = "mended"
	f, moved := found[0], newText(slices.Concat([]string{"new"}, lines))
	line, _ := p.bestLine(&f, moved, 0)
	p.settle(&f, found[0], moved, line)
	if parts := f.Parts(); f.Line != 3 || f.Suggestion == "" || len(parts) != 1 || f.QuoteIn(parts[0].Text) == nil {
		t.Errorf("got %+v", f)
	}
}

// largeFile has a quote for every thousandth line.
func largeFile(size int) (lines, quotes []string) {
	for n := range size {
		if lines = append(lines, fmt.Sprintf("value_%d = compute() + offset", n)); n%2 == 0 {
			lines[n] = "}"
		} else if n%1000 == 999 {
			quotes = append(quotes, lines[n])
		}
	}
	return lines, quotes
}

func BenchmarkAnchorInOneFile(b *testing.B) {
	lines, quotes := largeFile(40000)
	for b.Loop() {
		placerOf(b, lines, quotes...)
	}
}

func BenchmarkFollowEditedLinesInOneFile(b *testing.B) {
	lines, quotes := largeFile(40000)
	p, found := placerOf(b, lines, quotes...)
	for _, f := range found {
		lines[f.Line-1] = "edited"
	}
	edited := newText(lines)
	for b.Loop() {
		p := p.For(nil)
		for _, f := range found {
			p.bestLine(&f, edited, 0)
		}
	}
}
