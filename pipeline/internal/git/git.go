// Package git runs git, out of reach of the variables that a calling hook set for its own repository.
package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Runner runs git commands in one folder, with one environment. User and Isolated make one.
type Runner struct {
	Dir   string
	Env   []string
	flags []string
}

// environment is ours without the GIT_ variables, which hooks and aliases set for their own
// repository. Those that start with one of keep stay.
func environment(keep ...string) []string {
	keep = append(keep, "GIT_EXEC_PATH=")
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") &&
			!slices.ContainsFunc(keep, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
	return append(env, "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0",
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1")
}

// User obeys the user's config, which has their logins and decides what is ignored and how files are
// cleaned, except where that would run a hook or write to the repository.
func User(dir string) Runner {
	env := environment("GIT_CONFIG_", "GIT_CEILING_", "GIT_DISCOVERY_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS=")
	return Runner{Dir: dir, Env: env}.WithConfig("core.hooksPath="+os.DevNull, "core.fsmonitor=",
		"core.splitIndex=false", "core.safecrlf=false", "gc.auto=0", "maintenance.auto=false")
}

// Isolated obeys no config but the repository's own, so that it gives the same for every user.
func Isolated(dir string) Runner {
	env := append(environment(), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ATTR_NOSYSTEM=1")
	return Runner{Dir: dir, Env: env}.WithConfig("core.attributesFile=" + os.DevNull)
}

// WithEnv returns a copy that also sets these variables.
func (g Runner) WithEnv(env ...string) Runner {
	g.Env = slices.Concat(g.Env, env)
	return g
}

// WithFlags returns a copy that also puts these flags before each command.
func (g Runner) WithFlags(flags ...string) Runner {
	g.flags = slices.Concat(g.flags, flags)
	return g
}

// WithConfig returns a copy that overrides these settings, each given as key=value.
func (g Runner) WithConfig(settings ...string) Runner {
	for _, setting := range settings {
		g = g.WithFlags("-c", setting)
	}
	return g
}

// Command is for a caller that keeps git running and talks to it.
func (g Runner) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.flags, args)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = g.Dir, g.Env, time.Second
	return cmd
}

// Stream hands the command's output to read as it comes, and stops the command if read fails.
func (g Runner) Stream(ctx context.Context, input []byte, read func(*bufio.Reader) error, args ...string) error {
	cmd := g.Command(ctx, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if len(input) > 0 {
		cmd.Stdin = bytes.NewReader(input)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot run git: %w; check that git is installed and on PATH", err)
	}
	// A filter that git started may hold the pipe open after git is killed.
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	readErr := read(bufio.NewReaderSize(stdout, 64<<10))
	if readErr != nil {
		_ = cmd.Process.Kill()
	}
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case readErr != nil && stderr.Len() == 0:
		return readErr
	case err != nil:
		// The command's name may follow settings and flags.
		name := slices.IndexFunc(args, func(arg string) bool { return arg != "-c" && !strings.Contains(arg, "=") })
		said := strings.ToValidUTF8(strings.TrimSpace(stderr.String()), "\uFFFD")
		return fmt.Errorf("git %s: %s (%w)", args[max(name, 0)], said, errors.Join(readErr, err))
	}
	return readErr
}

// Pipe feeds input to a command and returns its output without the last newline.
func (g Runner) Pipe(ctx context.Context, input []byte, args ...string) (string, error) {
	var out strings.Builder
	err := g.Stream(ctx, input, func(r *bufio.Reader) error {
		_, err := r.WriteTo(&out)
		return err
	}, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Run is Pipe with no input.
func (g Runner) Run(ctx context.Context, args ...string) (string, error) {
	return g.Pipe(ctx, nil, args...)
}

// AnsweredNo tells a query with no answer, for which git exits 1, from git failing.
func AnsweredNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}
