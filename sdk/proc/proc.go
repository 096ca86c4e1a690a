// Package proc runs a program that must not outlive its caller.
//
// The program and its children form one group. The group is killed when the context ends, when
// the program exits, and when the calling process dies, even of SIGKILL. On Unix a descendant that
// starts a group or session of its own escapes this.
package proc

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// Command says what to run.
type Command struct {
	// Args holds the program and its arguments. A bare name is looked up on PATH.
	Args []string
	Dir  string
	// Env is the whole environment. Nil means the caller's.
	Env []string
	// Stderr, if set, gets a copy of standard error.
	Stderr io.Writer
}

// Process is a running program, with pipes of its own.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.Reader

	cmd    *exec.Cmd
	stdout *os.File
	tail   tail
	kill   func()
	done   chan struct{}
	err    error
}

// grace bounds the wait for a pipe that an escaped descendant holds open.
const grace = 2 * time.Second

// Start starts the command. The caller must call Close.
func Start(ctx context.Context, command Command) (*Process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(command.Args) == 0 {
		return nil, errors.New("the command names no program")
	}
	p := &Process{cmd: exec.Command(command.Args[0], command.Args[1:]...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = command.Dir, command.Env

	// Plain pipes, because Cmd.Wait would close its own while output is still unread.
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	defer stderrEnd.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.stdout, p.Stdout = stdoutEnd, stderrEnd, stdout, &output{stdout, p.done}

	var kill func()
	if p.Stdin, err = p.cmd.StdinPipe(); err == nil {
		kill, err = startGroup(p.cmd)
	}
	if err != nil {
		_, _ = stdout.Close(), stderr.Close()
		return nil, err
	}
	p.kill = sync.OnceFunc(kill)

	var sink io.Writer = &p.tail
	if command.Stderr != nil {
		sink = io.MultiWriter(sink, command.Stderr)
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer stderr.Close()
		_, _ = io.Copy(sink, stderr)
	}()
	release := context.AfterFunc(ctx, p.kill)
	go func() {
		p.err = p.cmd.Wait()
		release()
		p.kill()
		_ = stderr.SetReadDeadline(time.Now().Add(grace))
		<-copied
		_ = stdout.SetReadDeadline(time.Now().Add(grace))
		close(p.done)
	}()
	return p, nil
}

// output gives each read after the program's exit its own grace, so that a slow reader loses nothing.
type output struct {
	pipe *os.File
	done <-chan struct{}
}

func (o *output) Read(b []byte) (int, error) {
	select {
	case <-o.done:
		_ = o.pipe.SetReadDeadline(time.Now().Add(grace))
	default:
	}
	n, err := o.pipe.Read(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

// Send writes text to standard input and closes it. It does not block, so the caller can go on to
// read the output. A program that stops reading shows that in its output or its exit.
func (p *Process) Send(text string) {
	go func() {
		_, _ = io.WriteString(p.Stdin, text)
		_ = p.Stdin.Close()
	}()
}

// Pid returns the program's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Wait waits for the program to exit. The error is nil or an [*exec.ExitError].
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Close kills the group, waits for the program and releases the pipes.
func (p *Process) Close() {
	p.kill()
	<-p.done
	_ = p.stdout.Close()
}

// Stderr returns the last 8 KiB of standard error.
func (p *Process) Stderr() string { return p.tail.String() }

// Killed reports whether an error from [Process.Wait] tells of death by a signal. That includes
// the exit codes above 128 with which shells and Node pass a signal on.
func Killed(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && (exit.ExitCode() < 0 || exit.ExitCode() > 128 && exit.ExitCode() < 160)
}

const tailSize = 8 << 10

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.text), ""))
}
