//go:build unix

package proc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	switch os.Getenv("PROC_TEST_ROLE") {
	case "caller":
		p, err := Start(context.Background(), Command{Args: os.Args[1:]})
		if err != nil {
			panic(err)
		}
		_ = p.Wait()
	case "escaper":
		child := exec.Command("sleep", "60")
		child.Stdout, child.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Setsid: true}
		if err := child.Start(); err != nil {
			panic(err)
		}
		_, _ = os.Stdout.WriteString(strconv.Itoa(child.Process.Pid))
	default:
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		m.Run()
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(ctx context.Context, t *testing.T, script string) *Process {
	t.Helper()
	p, err := Start(ctx, Command{Args: []string{"sh", "-c", script}})
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// family returns a script whose shell and child ignore polite signals and hold a named pipe open.
// Once both run, started returns a function that fails the test unless both end.
func family(t *testing.T, then string) (script string, started func() (gone func())) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(fifo, 0o600))
	return "trap '' HUP INT TERM; exec 3>'" + fifo + "'; sleep 60 & echo >&3; " + then, func() func() {
		pipe, err := os.Open(fifo)
		must(t, err)
		_, err = bufio.NewReader(pipe).ReadString('\n')
		must(t, err)
		return func() {
			defer pipe.Close()
			_ = pipe.SetReadDeadline(time.Now().Add(20 * time.Second))
			if _, err := io.ReadAll(pipe); err != nil {
				t.Errorf("a process is still running: %v", err)
			}
		}
	}
}

func TestCancelKillsChildren(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	script, started := family(t, "wait")
	p := sh(ctx, t, script)
	gone := started()
	cancel()
	gone()
	if err := p.Wait(); !Killed(err) {
		t.Errorf("got %v", err)
	}
}

func TestExitKillsChildren(t *testing.T) {
	script, started := family(t, "echo last")
	p := sh(t.Context(), t, script)
	started()()
	if out, err := io.ReadAll(p.Stdout); err != nil || string(out) != "last\n" || p.Wait() != nil {
		t.Errorf("got %q, %v, %v", out, err, p.Wait())
	}
}

func TestDeathOfTheCallerKillsChildren(t *testing.T) {
	script, started := family(t, "wait")
	caller := exec.Command(os.Args[0], "sh", "-c", script)
	caller.Env = append(os.Environ(), "PROC_TEST_ROLE=caller")
	must(t, caller.Start())
	gone := started()
	must(t, caller.Process.Kill())
	_ = caller.Wait()
	gone()
}

func TestEscapedChildCannotHoldThePipe(t *testing.T) {
	t.Parallel()
	p, err := Start(t.Context(), Command{Args: os.Args[:1], Env: append(os.Environ(), "PROC_TEST_ROLE=escaper")})
	must(t, err)
	defer p.Close()
	out, err := io.ReadAll(p.Stdout)
	must(t, err)
	pid, err := strconv.Atoi(string(out))
	must(t, err)
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Errorf("the read lasted as long as the child: %v", err)
	}
}

func TestLargeInputAndOutput(t *testing.T) {
	text := strings.Repeat("line\xff\n", 1<<18)
	p := sh(t.Context(), t, "cat")
	p.Send(text)
	if out, err := io.ReadAll(p.Stdout); err != nil || string(out) != text {
		t.Errorf("got %d bytes, %v", len(out), err)
	}
}

func TestNoProgram(t *testing.T) {
	if _, err := Start(t.Context(), Command{}); err == nil {
		t.Error("a command without arguments started")
	}
}

func TestKilled(t *testing.T) {
	for script, want := range map[string]bool{"true": false, "exit 1": false, "exit 255": false, "exit 143": true,
		"kill -s KILL $$": true} {
		if err := sh(t.Context(), t, script).Wait(); Killed(err) != want {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestStderrKeepsItsEnd(t *testing.T) {
	p := sh(t.Context(), t, "cat >&2")
	p.Send(strings.Repeat("x", 1<<20) + "the end\n")
	must(t, p.Wait())
	if got := p.Stderr(); len(got) > tailSize || !strings.HasSuffix(got, "the end") {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestStartFailures(t *testing.T) {
	_, err := Start(t.Context(), Command{Args: []string{"empanel-no-such-program"}})
	if !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx, Command{Args: []string{"true"}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
