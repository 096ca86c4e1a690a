package stage

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/shard"
)

func TestReviewersLearnOnlyThePurposeOfTheirOwnFiles(t *testing.T) {
	for _, c := range []struct{ brief, written, want string }{
		{"", "Adds v1.2 discounts. Line 3 is wrong.", "Adds v1.2 discounts."},
		{"", "# Summary\n\nAdds discounts\n- Line 3 is wrong.", "Adds discounts"},
		{"", "Adds discounts; line 3 is wrong", "Adds discounts;"},
		{"", strings.Repeat("é", 400), strings.Repeat("é", 301)},
		{"List the tables.", "Orders. Carts.", "Orders. Carts."},
	} {
		state := State{Capacity: 1 << 20}
		units := []Unit{{Pieces: []shard.Piece{{File: 0}}}, {Pieces: []shard.Piece{{File: 1}}}}
		outputs := []Output{{Summary: c.written}, {Summary: "Other. Files."}}
		if err := summary.Merge(&Stage{Prompt: c.brief}, &state, units, outputs); err != nil {
			t.Fatal(err)
		}
		for independent, own := range map[bool]string{true: c.want, false: c.written} {
			if got := state.summarised(units, independent)[0].Summary; got != own+"\n\nOther. Files." {
				t.Errorf("%q, independent %t: got %q", c.written, independent, got)
			}
		}
	}
}
