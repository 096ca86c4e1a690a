package progress

import (
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
)

func TestARecoveryAndAFailureAreOneLineEach(t *testing.T) {
	var out strings.Builder
	show := Plain(&out)
	show(pipeline.Event{Event: "reviewer-recovery-retry", Label: "bug-review #2", Attempt: 2, Error: "terminated"})
	show(pipeline.Event{Event: "call-progress", Label: "bug-review #2", Action: "read pay.py"})
	show(pipeline.Event{Event: "reviewer-failed", Label: "bug-review #2", StopReason: "error", Error: "two\nlines\x1b[2J"})
	want := "  bug-review #2: terminated; recovering with the same call (attempt 2)\n  bug-review #2: FAILED (error): two lines\\x1b[2J\n"
	if out.String() != want {
		t.Errorf("got %q", out.String())
	}
}
