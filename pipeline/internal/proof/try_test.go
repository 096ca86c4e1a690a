package proof

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/sandbox"
)

func TestOnlyTheHeadAloneShowingItReproduces(t *testing.T) {
	shows, passes := sandbox.Run{Exit: 1, Output: "got 25"}, sandbox.Run{Output: "got 25"}
	broken, late := sandbox.Run{Exit: 2, Output: "no such name"}, sandbox.Run{Exit: 137, Stopped: "time"}
	for _, c := range []struct {
		head, base sandbox.Run
		want       string
	}{
		{shows, passes, "reproduced/passes/"},
		{shows, broken, "reproduced/cannot_run/"},
		{shows, shows, "not_reproduced/shows/the base shows it too"},
		{shows, late, "not_reproduced//on the base it reached the limit of time"},
		{passes, passes, "not_reproduced//on the head it passes"},
		{broken, passes, "not_reproduced//on the head it fails without the text"},
		{sandbox.Run{Exit: 137, Output: "got 25", Stopped: "memory"}, passes, "not_reproduced//on the head it reached"},
	} {
		p := judged(finding.Proof{State: finding.NotReproduced, Expect: "got 25"}, run{Run: c.head}, run{Run: c.base})
		got := p.State + "/" + p.Base + "/" + p.Reason
		if !strings.HasPrefix(got, c.want) || p.Output != c.head.Output {
			t.Errorf("%+v and %+v give %s, want %s", c.head, c.base, got, c.want)
		}
	}
}

func TestAProofMayOnlyAddPlainFiles(t *testing.T) {
	taken := func(name string) bool { return name == "pay.py" }
	for name, allowed := range map[string]bool{
		"tests/test_pay.py": true, ".github/x": true, "pay.py": false, "../x": false, "/x": false, ".": false,
		".git/hooks/pre-commit": false, "a/.GIT./config": false, `a\b`: false, "C:x": false, "a\nb": false,
	} {
		if err := check(finding.Proof{Files: map[string]string{name: ""}}, taken); (err == nil) != allowed {
			t.Errorf("%q: %v", name, err)
		}
	}
	many := map[string]string{}
	for n := range maxFiles + 1 {
		many[fmt.Sprint(n)] = ""
	}
	for _, p := range []finding.Proof{{Files: many}, {Command: strings.Repeat("x", maxBytes+1)}, {Command: "\x00"}} {
		if check(p, taken) == nil {
			t.Errorf("%.40v passes", p)
		}
	}
}

func TestALongOutputKeepsWhatShowsTheDefectAndItsEnd(t *testing.T) {
	filler := strings.Repeat("é\n", maxOutput)
	for _, output := range []string{"got 25" + filler, filler + "got 25" + filler, filler + "got 25"} {
		kept := excerpt(output+"END", "got 25")
		if len(kept) > maxOutput+20 || !strings.Contains(kept, "got 25") || !strings.HasSuffix(kept, "END") {
			t.Errorf("%d bytes are kept: %.50q", len(kept), kept)
		}
	}
}
