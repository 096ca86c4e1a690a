package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// tryWrap checks that the wrapper runs a command at the root of the copy, and passes its exit code on.
func (s *Sandbox) tryWrap(ctx context.Context) error {
	scratch, err := newScratch("")
	if err != nil {
		return err
	}
	defer scratch.remove()
	if err := addFiles(scratch.dir, scratch.dir, map[string]string{"tree/empanel-probe": ""}); err != nil {
		return err
	}
	j := job{command: "test -f empanel-probe && exit 7", limits: s.limits}
	j.layers, j.limits.time = []layer{{from: scratch.dir + "/tree", keep: true}}, 5*time.Minute // It may pull an image.
	run, err := s.runWrapped(ctx, j)
	if err == nil && run.Exit != 7 {
		err = fmt.Errorf("%s must run the command that is added to its arguments in the folder {dir}, and exit with "+
			"that command's code, but a trial gave exit code %d; "+
			"for a container, add -v {dir}:/repo -w /repo", s, run.Exit)
	}
	return err
}

func (s *Sandbox) runWrapped(parent context.Context, j job) (Run, error) {
	tree := j.layers[0]
	dir := tree.from
	if !tree.keep {
		dir = tree.added + "-copy"
		defer removeAll(dir)
		if err := errors.Join(copyTree(tree.from, dir), copyTree(tree.added, dir)); err != nil {
			return Run{}, fmt.Errorf("copy the tree for a proof: %w", err)
		}
	}
	var args []string
	for _, word := range s.options.Wrap {
		args = append(args, strings.ReplaceAll(word, "{dir}", dir))
	}
	// A relative name would be taken from the copy, where the change chooses what it is.
	program, err := exec.LookPath(args[0])
	if err != nil || !filepath.IsAbs(program) {
		return Run{}, fmt.Errorf("the sandbox's wrapper %q was not found; put it on PATH or give its absolute path",
			args[0])
	}
	// The marks tell the command's exit from the wrapper's own, before the command and during it.
	mark := rand.Text()
	script := fmt.Sprintf("echo %s; sh -c %s 2>&1 </dev/null; code=$?; echo %[1]s; exit $code", mark,
		toolchain.Quote(j.command))
	args = slices.Concat([]string{program}, args[1:], []string{"sh", "-c", script})
	p, err := proc.Start(context.WithoutCancel(parent), proc.Command{Args: args, Dir: dir, Env: wrapperEnv()})
	if err != nil {
		return Run{}, fmt.Errorf("start %s: %w", s, err)
	}
	defer p.Close()
	p.Send("")

	timed, cancel := context.WithTimeoutCause(parent, j.limits.time, stop("time"))
	defer cancel()
	ctx, end := context.WithCancelCause(timed)
	defer end(nil)
	out := &output{limit: j.limits.output, full: func() { end(stop("output")) }}
	done := make(chan error, 1)
	go func() {
		_, _ = io.Copy(out, p.Stdout)
		done <- p.Wait()
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		// A container outlives a client that is killed, so ask first.
		if client, err := os.FindProcess(p.Pid()); err == nil {
			_ = client.Signal(syscall.SIGTERM)
		}
		select {
		case <-done:
		case <-time.After(3 * time.Second):
			p.Close()
			<-done
		}
	}

	text := strings.NewReplacer(mark+"\r\n", mark+"\n", dir, toolchain.Repo).Replace(out.String())
	_, text, started := strings.Cut(text, mark+"\n")
	text, _, ended := strings.Cut(text, mark+"\n")
	limit, stopped := errors.AsType[stop](context.Cause(ctx))
	exit, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case parent.Err() != nil:
		return Run{}, parent.Err()
	case started && stopped:
		return Run{Exit: -1, Output: text, Stopped: string(limit)}, nil
	case !ended:
		return Run{}, fmt.Errorf("%s did not run the command to its end; check that it works with `sh -c true` after "+
			"its last word: %w: %s", s, cmp.Or(err, context.Cause(ctx), errors.New("exit status 0")),
			strings.TrimSpace(p.Stderr()))
	case failed:
		return Run{Exit: exit.ExitCode(), Output: text}, nil
	}
	return Run{Output: text}, nil
}

// wrapperEnv is what a container's client needs of the user's environment.
func wrapperEnv() []string {
	env := []string{}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(pair), "=")
		if slices.Contains([]string{
			"PATH", "HOME", "USER", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
			"DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH",
			"DOCKER_TLS_VERIFY", "CONTAINER_HOST", "CONTAINER_CONNECTION",
			"SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PATHEXT", "TEMP",
		}, name) {
			env = append(env, pair)
		}
	}
	return env
}
