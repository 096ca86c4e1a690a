package snapshot

import (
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

// git runs git commands in one repository, with one environment.
type git struct {
	dir   string
	flags []string
	env   []string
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

// userGit obeys the user's config, which decides what is ignored and how files are cleaned, except
// where that would run a hook or write to the repository.
func userGit(dir string) git {
	g := git{dir: dir, env: environment("GIT_CONFIG_", "GIT_CEILING_", "GIT_DISCOVERY_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS=")}
	for _, setting := range []string{
		"core.hooksPath=" + os.DevNull, "core.fsmonitor=", "core.splitIndex=false", "core.safecrlf=false",
		"gc.auto=0", "maintenance.auto=false",
	} {
		g.flags = append(g.flags, "-c", setting)
	}
	return g
}

// storeGit obeys no config but the store's, so that a diff is the same for every user.
func storeGit(dir string) git {
	return git{
		dir:   dir,
		flags: []string{"--git-dir=" + dir, "-c", "core.attributesFile=" + os.DevNull},
		env:   append(environment(), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ATTR_NOSYSTEM=1"),
	}
}

func (g git) with(env ...string) git {
	g.env = slices.Concat(g.env, env)
	return g
}

func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.flags, args)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = g.dir, g.env, time.Second
	return cmd
}

// stream hands the command's output to read as it comes, and stops the command if read fails.
func (g git) stream(ctx context.Context, input []byte, read func(*reader) error, args ...string) error {
	cmd := g.command(ctx, args...)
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
	readErr := read(newReader(stdout))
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
		return fmt.Errorf("git %s: %s (%w)", args[0], text(bytes.TrimSpace(stderr.Bytes())), errors.Join(readErr, err))
	}
	return readErr
}

// pipe feeds input to a command and returns its output without the last newline.
func (g git) pipe(ctx context.Context, input []byte, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, input, func(r *reader) error {
		_, err := r.WriteTo(&out)
		return err
	}, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (g git) run(ctx context.Context, args ...string) (string, error) {
	return g.pipe(ctx, nil, args...)
}

// answeredNo tells a query with no answer, for which git exits 1, from git failing.
func answeredNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

func text(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") }
