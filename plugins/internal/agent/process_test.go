//go:build unix

package agent

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

func sh(t *testing.T, script string) *Process {
	t.Helper()
	p, err := Start(t.Context(), "sh", sdk.Setup{Scratch: t.TempDir()},
		proc.Command{Args: []string{"sh", "-c", script}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func TestFinish(t *testing.T) {
	if err := sh(t, "cat").Finish(time.Minute); err != nil {
		t.Error(err)
	}
	if err := sh(t, "sleep 60").Finish(time.Millisecond); !errors.Is(err, ErrLingered) {
		t.Errorf("got %v", err)
	}
}

func TestTheChangeCannotSupplyProgramsOrHideFiles(t *testing.T) {
	t.Setenv("PATH", "node_modules/.bin:/usr/bin::.:/bin")
	out, _ := io.ReadAll(sh(t, `echo "$PATH"; cat "$RIPGREP_CONFIG_PATH"`).Stdout)
	if string(out) != "/usr/bin:/bin\n--no-ignore\n" {
		t.Errorf("got %q", out)
	}
}

func TestAskLeavesNoFolder(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	said := Ask(t.Context(), []string{"sh", "-c"}, "ls -A; echo >left; echo out; echo err >&2; exit 1")
	if left, _ := os.ReadDir(os.TempDir()); said != "out\n\nerr" || len(left) > 0 {
		t.Errorf("it said %q, and left %v", said, left)
	}
}

func TestLongestLine(t *testing.T) {
	longest := "{}" + strings.Repeat(" ", MaxLine-2)
	p := &Process{Stdout: io.MultiReader(strings.NewReader(longest), strings.NewReader("\n"),
		strings.NewReader(longest), strings.NewReader(" \n"))}
	if ok, err := p.Next(&struct{}{}); !ok {
		t.Errorf("got %v", err)
	}
	if ok, err := p.Next(&struct{}{}); ok || err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
}
