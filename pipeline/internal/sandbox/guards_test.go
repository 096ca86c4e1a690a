//go:build sandbox && linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
)

type files = map[string]string

func find(t *testing.T, options Options) *Sandbox {
	t.Helper()
	s, err := Find(t.Context(), options)
	must(t, err)
	return s
}

func prepare(t *testing.T, s *Sandbox, p Project, content files) *Tree {
	t.Helper()
	tree, err := s.Prepare(t.Context(), p, func(dir string) error { write(t, dir, content); return nil })
	must(t, err)
	t.Cleanup(tree.Close)
	return tree
}

// says checks all that a command prints.
func says(t *testing.T, tree *Tree, added files, command, want string) {
	t.Helper()
	run, err := tree.Run(t.Context(), added, command, time.Minute)
	if err != nil || run.Stopped != "" || strings.TrimSpace(run.Output) != want {
		t.Errorf("%s\ngot %+v, %v\nwant %q", command, run, err, want)
	}
}

// bothWays runs a test with overlays, and with the copies that an older bubblewrap needs.
func bothWays(t *testing.T, test func(t *testing.T, overlay bool)) {
	t.Run("overlay", func(t *testing.T) { test(t, true) })
	t.Run("copy", func(t *testing.T) { test(t, false) })
}

// bare gives a test a home of its own and no toolchains, and returns the test binary's path.
func bare(t *testing.T) string {
	t.Helper()
	program := toolchain.LookPath("bwrap", "")
	if program == "" {
		t.Fatal("bwrap is not on PATH; run make test-sandbox")
	}
	t.Setenv("PATH", write(t, t.TempDir(), files{"bwrap": "-> " + program}))
	t.Setenv("HOME", t.TempDir())
	self, err := os.Executable()
	must(t, err)
	return self
}

// running counts the processes whose command line holds the mark.
func running(mark string) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), mark) {
			n++
		}
	}
	return n
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never so: %s", what)
		}
	}
}

func TestGuardsOfTheHost(t *testing.T) {
	self := bare(t)
	shared, elsewhere := t.TempDir(), write(t, t.TempDir(), files{"note": "SECRET"})
	write(t, shared, files{
		"data": "shown", "state/key": "SECRET", "home/note": "SECRET", "checkout/untracked": "SECRET",
		"lib/.npmrc": "SECRET", "lib/.netrc": "SECRET", "pip.conf": "SECRET", "cargo/credentials.toml": "SECRET",
		"dep/.git/config": "SECRET", "dep/.git/HEAD": "", "dep/.git/objects/x": "", "dep/.git/logs/HEAD": "SECRET",
	})
	t.Setenv("HOME", shared+"/home")
	t.Setenv("SOME_TOKEN", "SECRET")
	inherited, err := unix.Open(elsewhere+"/note", unix.O_RDONLY, 0)
	must(t, err)
	defer unix.Close(inherited)
	high, err := unix.FcntlInt(uintptr(inherited), unix.F_DUPFD, 200)
	must(t, err)
	defer unix.Close(high)

	s := find(t, Options{Mounts: []string{shared, filepath.Dir(self)}})
	var dials string
	for _, server := range [][2]string{
		{"tcp", "127.0.0.1:0"}, {"unix", elsewhere + "/s"}, {"unix", shared + "/s"}, {"unix", "@" + shared},
	} {
		listener, err := net.Listen(server[0], server[1])
		must(t, err)
		defer listener.Close()
		if probe("dial", []string{server[0], listener.Addr().String()}) != true {
			t.Fatalf("%v cannot be reached from the host either", server)
		}
		dials += fmt.Sprintf("%s probe dial %s %s; ", self, server[0], listener.Addr())
	}
	p := Project{Worktree: shared + "/checkout", Cache: shared + "/state/cache", Hide: []string{shared + "/state"}}
	tree := prepare(t, s, p, files{"link": "-> " + elsewhere + "/note"})

	for name, c := range map[string][2]string{
		"the host's servers": {dials, "false\nfalse\nfalse\nfalse"},
		"its own loopback":   {self + " probe serve; grep -c : /proc/net/route", "true\n0"},
		"secret files":       {"grep -rsI SECRET /tmp /proof link " + shared + "; cat " + shared + "/data", "shown"},
		"the environment":    {"grep -ls SECRE[T] /proc/[0-9]*/environ; echo $HOME", "/proof/home"},
		"open files":         {"ls -l /proc/[0-9]*/fd/ 2>&1 | grep -c note", "0"},
		"etc": {
			"ls -d /etc/shadow /etc/ssh /etc/ssl/private /run /sys 2>/dev/null; wc -l </etc/passwd", "1",
		},
		"writing":    {"touch " + shared + "/new " + shared + "/state/new 2>&1 | grep -c Read-only", "2"},
		"the system": {self + " probe writable / /usr /etc /proc /proc/sys /dev /tmp", "[/tmp]"},
		"privileges": {
			`grep -cE '^(Cap(Inh|Prm|Eff|Amb):.0+|NoNewPrivs:.1)$' /proc/self/status; id -u`, "5\n1000",
		},
		"system calls": {
			self + " probe calls",
			"[operation not permitted function not implemented operation not permitted operation not permitted]",
		},
		"the terminal":    {"cut -d' ' -f7 /proc/self/stat; cat; test -t 1 || echo none", "0\nnone"},
		"other processes": {"echo /proc/[0-9]*", "/proc/1 /proc/2"},
		"programs in home and tmp": {
			`for d in ~ /tmp .; do echo 'echo ran' >$d/x; chmod +x $d/x; $d/x; done`, "ran\nran\nran",
		},
	} {
		t.Run(name, func(t *testing.T) { says(t, tree, nil, c[0], c[1]) })
	}
	if os.Geteuid() == 0 {
		says(t, tree, nil, self+" probe writable /dev/null /dev/urandom", "[]")
	}
}

func TestGuardsOfTheCopy(t *testing.T) {
	bare(t)
	bothWays(t, func(t *testing.T, overlay bool) {
		outside, cache := t.TempDir(), t.TempDir()
		s := find(t, Options{Setup: "echo set up >>made; mkdir locked; touch locked/x; chmod 500 locked; " +
			"ln -s " + outside + " out; touch /proof/cache/go/poison"})
		s.bwrap.overlay = overlay
		tree := prepare(t, s, Project{Cache: cache}, files{"src/a": "a\n"})
		var runs sync.WaitGroup
		for range 2 {
			for range 3 {
				runs.Go(func() {
					says(t, tree, files{"src/b": "b\n"}, "pwd; cat made src/*; find /proof/cache ~ /tmp -type f; "+
						"echo x >>src/a; rm made; touch ~/x /tmp/x /proof/cache/go/x /proof/cache/cargo/x",
						"/proof/repo\nset up\na\nb")
				})
			}
			runs.Wait()
		}
		says(t, tree, nil, "stat -f -c %T .", map[bool]string{true: "overlayfs", false: "tmpfs"}[overlay])
		for name, want := range map[string]error{"out/x": ErrPath, "made": ErrExists} {
			if _, err := tree.Run(t.Context(), files{name: ""}, "true", time.Minute); !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
		tree.Close()
		if left := folders(cache + "/trees"); len(left) > 0 {
			t.Errorf("left behind: %s", left[0].Name())
		}
	})
}

func TestGuardsOfResources(t *testing.T) {
	self := bare(t)
	bothWays(t, func(t *testing.T, overlay bool) {
		s := find(t, Options{MemoryMB: 250, Mounts: []string{filepath.Dir(self)}})
		s.bwrap.overlay, s.limits.disk, s.limits.processes = overlay, 20<<20, 60
		tree := prepare(t, s, Project{}, nil)
		nap := fmt.Sprintf("59.%d", os.Getpid())
		for _, c := range [][2]string{
			{"time", "trap '' TERM; setsid sleep NAP & sleep NAP"},
			{"memory", "for i in 1 2 3; do " + self + " probe eat NAP & done; wait"},
			{"processes", "for i in $(seq 80); do sleep NAP & done; wait"},
			{"output", "yes NAP"},
			{"disk", "head -c 30000000 /dev/zero >big; sleep NAP"},
			{"disk", "exec 3>/tmp/big; rm /tmp/big; head -c 30000000 /dev/zero >&3; sleep NAP"},
			{"disk", "head -c 30000000 /dev/zero >/dev/shm/big; sleep NAP"},
			{"", "setsid sleep NAP & setsid sleep NAP >/dev/null 2>&1 &"},
		} {
			limit := 30 * time.Second
			if c[0] == "time" {
				limit = 300 * time.Millisecond
			}
			run, err := tree.Run(t.Context(), nil, strings.ReplaceAll(c[1], "NAP", nap), limit)
			if err != nil || run.Stopped != c[0] || len(run.Output) > 1<<20+100 {
				t.Errorf("%s: stopped by %q, %v, with %d bytes: %.200s",
					c[1], run.Stopped, err, len(run.Output), run.Output)
			}
			eventually(t, "no process is left of "+c[1], func() bool { return running(nap) == 0 })
		}
		for wait := time.Duration(0); wait < 100*time.Millisecond; wait += wait/8 + 100*time.Microsecond {
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			if _, err := tree.Run(ctx, nil, "sleep "+nap, time.Minute); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("cancelled after %v: got %v", wait, err)
			}
			cancel()
		}
		eventually(t, "no process is left of a cancelled run", func() bool { return running(nap) == 0 })
	})
}

func TestGuardsWhenTheHostIsKilled(t *testing.T) {
	self, cache, nap := bare(t), t.TempDir(), fmt.Sprintf("58.%d", os.Getpid())
	host := exec.Command(self, "probe", "host", cache)
	host.Env = append(os.Environ(), "COMMAND=setsid sleep "+nap+" & sleep "+nap)
	must(t, host.Start())
	t.Cleanup(func() { _ = host.Process.Kill(); _ = host.Wait() })
	eventually(t, "the proof runs", func() bool { return running("sleep\x00"+nap) == 2 })
	must(t, host.Process.Kill())
	eventually(t, "nothing is left", func() bool { return running(nap) == 0 && len(folders(cache+"/trees")) == 0 })
}

func TestGuardsOfWhoseFailureItIs(t *testing.T) {
	bare(t)
	mounted := t.TempDir()
	tree := prepare(t, find(t, Options{Mounts: []string{mounted}}), Project{}, nil)
	for command, want := range map[string]int{
		"echo 'bwrap: no such file' >&2; exit 1": 1, "kill -9 $$": 137, "no-such-program": 127, "if": 2, "a\x00": 126,
	} {
		if run, err := tree.Run(t.Context(), nil, command, time.Minute); err != nil || run.Exit != want {
			t.Errorf("%s: got %+v, %v; want exit %d", command, run, err, want)
		}
	}
	must(t, os.Remove(mounted))
	if run, err := tree.Run(t.Context(), nil, "exit 1", time.Minute); !errors.Is(err, errStart) {
		t.Errorf("with a mount gone: got %+v, %v", run, err)
	}
	_, err := find(t, Options{Setup: "echo no lock file; exit 3"}).Prepare(t.Context(), Project{},
		func(string) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "no lock file") {
		t.Errorf("a failed set-up: got %v", err)
	}
	t.Setenv("PATH", write(t, t.TempDir(), files{
		"bwrap": "#!/bin/sh\ncase $1 in --version|--help) exit;; esac; echo 'scripted refusal' >&2; exit 7",
	}))
	if _, err := Find(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "scripted refusal; ") {
		t.Errorf("a bubblewrap that cannot run: got %v", err)
	}
	if got := advice(func(string) string { return "1" }); !strings.Contains(got, "AppArmor") {
		t.Errorf("advice under AppArmor: %s", got)
	}
}

// The kernel treats root otherwise, so root runs the guards once more as nobody.
func TestTheSameHoldsForAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests have run as a plain user")
	}
	self := bare(t)
	dir, err := os.MkdirTemp("", "nobody")
	must(t, err)
	defer os.RemoveAll(dir)
	must(t, os.Chmod(dir, 0o755))
	must(t, copyTree(filepath.Dir(filepath.Dir(toolchain.Real(toolchain.LookPath("bwrap", "")))), dir))
	must(t, copyFile(self, dir+"/bin/test"))
	cmd := exec.Command(dir+"/bin/test", "-test.run", "^TestGuards")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + "/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestAWrapper(t *testing.T) {
	t.Setenv("SOME_TOKEN", "SECRET")
	broken := filepath.Join(t.TempDir(), "broken")
	// A scripted wrapper, which confines nothing.
	wrap := []string{"sh", "-c", `test -e ` + broken + ` && exit 125; cd "$0" && exec "$@"`, "{dir}"}
	tree := prepare(t, find(t, Options{Wrap: wrap, Setup: "echo set up >made"}), Project{}, files{"a": "a\n"})
	for range 2 {
		says(t, tree, files{"b": "b\n"}, "pwd; cat made a b >&2; rm a; echo 'it'\\''s' $SOME_TOKEN",
			"/proof/repo\nset up\na\nb\nit's")
	}
	for command, want := range map[string]Run{
		"exit 125": {Exit: 125}, "echo x; sleep 50": {Exit: -1, Output: "x\n", Stopped: "time"},
	} {
		if run, err := tree.Run(t.Context(), nil, command, time.Second); err != nil || run != want {
			t.Errorf("%s: got %+v, %v", command, run, err)
		}
	}
	must(t, os.WriteFile(broken, nil, 0o600))
	if run, err := tree.Run(t.Context(), nil, "exit 125", time.Minute); err == nil {
		t.Errorf("the wrapper's failure passed for the command's: %+v", run)
	}
	if _, err := Find(t.Context(), Options{Wrap: []string{"sh", "-c", `cd / && "$@"`, "sh"}}); err == nil {
		t.Error("a wrapper that runs outside the copy was taken")
	}
}
