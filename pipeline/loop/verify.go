package loop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// verify comes before every further review. A caller's word does not spare the configured commands.
func (t *turn) verify(ctx context.Context) error {
	if t.in.verified {
		return nil
	}
	if err := runCommands(ctx, t.in.ExecutionRoot, t.config.Loop.Verify, time.Duration(t.config.Timeout)); err != nil {
		return unverified(err)
	}
	return nil
}

func unverified(cause error) error {
	return fmt.Errorf("verification failed, so no review ran and no attempt was used; "+
		"mend this and enter again.\n%w", cause)
}

// runCommands stops at the first that fails. The error holds the end of its output.
func runCommands(ctx context.Context, dir string, commands []string, limit time.Duration) error {
	for _, command := range commands {
		if output, err := runCommand(ctx, dir, command, limit); err != nil {
			return fmt.Errorf("`%s`: %w\n%s", command, err, pipeline.Mask(output))
		}
	}
	return nil
}

func runCommand(ctx context.Context, dir, command string, limit time.Duration) (output string, err error) {
	tooLong := fmt.Errorf("it did not end within %s; raise `timeout` if it needs longer", limit)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, tooLong)
	defer cancel()
	// Both streams go to stderr, whose end proc keeps.
	args := []string{"/bin/sh", "-c", "exec >&2\n" + command}
	if runtime.GOOS == "windows" {
		args = []string{"cmd", "/C", "(" + command + ") 1>&2"}
	}
	process, err := proc.Start(ctx, proc.Command{Args: args, Dir: dir})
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
