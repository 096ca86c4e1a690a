package change

import (
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func TestCommitMessagesTakeAFifthOfASmallShard(t *testing.T) {
	long := slices.Repeat([]string{"Older\n\n" + strings.Repeat("Why. ", 800)}, 49)
	c := &Change{Snapshot: &snapshot.Snapshot{Messages: append(long, "Newest\n\n"+strings.Repeat("Why. ", 800))}}
	const capacity = 6000
	got := c.Material(nil, Margin(capacity)).Messages
	if len(got) > capacity/5+len("…") || !strings.Contains(got, "Newest") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
