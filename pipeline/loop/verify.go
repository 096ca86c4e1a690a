package loop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// verify comes before every further review. A caller's word does not spare the configured commands.
func (t *turn) verify(ctx context.Context) error {
	if t.in.checked {
		return nil
	}
	commands := t.config.Loop.Verify
	if r := t.in.round; r != nil && r.Attempt == t.state.CurrentAttempt {
		commands = without(commands, r.Failing) // Fix does not end clean while these fail.
	}
	if err := t.shell(t.in.ExecutionRoot, t.config).run(ctx, commands...); err != nil {
		return unverified(err)
	}
	return nil
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(one string) bool { return slices.Contains(some, one) })
}

func unverified(cause error) error {
	return fmt.Errorf("verification failed, so no review ran and no attempt was used; "+
		"mend this and run the command again.\n%w", cause)
}

// shell runs verification commands.
type shell struct {
	dir   string
	env   []string
	limit time.Duration
}

func (h Host) shell(dir string, c *config.Config) shell {
	s := shell{dir: dir, limit: time.Duration(c.Timeout)}
	if h.Request.Gate { // The commands run a request's code, whose author must not get the forge's tokens.
		s.env = launch.ExecutorEnv(os.Environ(), nil)
	}
	return s
}

// run stops at the first command that fails. The error holds the end of its output.
func (s shell) run(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		if output, err := s.runOne(ctx, command); err != nil {
			return fmt.Errorf("`%s`: %w\n%s", command, err, pipeline.Mask(output))
		}
	}
	return nil
}

func (s shell) runOne(ctx context.Context, command string) (output string, err error) {
	tooLong := fmt.Errorf("it did not end within %s; raise `timeout` if it needs longer", s.limit)
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, tooLong)
	defer cancel()
	// Both streams go to stderr, whose end proc keeps.
	args := []string{"/bin/sh", "-c", "exec >&2\n" + command}
	if runtime.GOOS == "windows" {
		args = []string{"cmd", "/C", "(" + command + ") 1>&2"}
	}
	process, err := proc.Start(ctx, proc.Command{Args: args, Dir: s.dir, Env: s.env})
	if err != nil {
		return "", err
	}
	defer process.Close()
	process.Send("")
	_, _ = io.Copy(io.Discard, process.Stdout)
	if err = process.Wait(); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return strings.TrimSpace(process.Stderr()), err
}

// notFound reports whether the shell could not find a command's program.
func notFound(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 127
}
