package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/empanel-dev/empanel/pipeline/internal/toolchain"
)

// bwrap is the bubblewrap program, and what it can do here.
type bwrap struct {
	path, version string
	sized         bool // it can bound a tmpfs
	overlay       bool
}

const orWrap = "or set the prove stage's `sandbox` to a wrapper command, such as a container"

func (s *Sandbox) findBwrap(ctx context.Context) error {
	b := &s.bwrap
	if b.path = toolchain.LookPath("bwrap", ""); b.path == "" {
		return errors.New("proofs need a sandbox, and bwrap is not on PATH; install the package bubblewrap " +
			"(apt, dnf or conda-forge), " + orWrap)
	}
	version, err := exec.CommandContext(ctx, b.path, "--version").Output()
	if err != nil {
		return fmt.Errorf("%s does not start (%w); install the package bubblewrap again", b.path, err)
	}
	help, _ := exec.CommandContext(ctx, b.path, "--help").Output()
	b.version = strings.TrimSpace(string(version))
	b.sized, b.overlay = bytes.Contains(help, []byte("--size")), bytes.Contains(help, []byte("--tmp-overlay"))

	dir, err := os.MkdirTemp("", "empanel-proof-")
	if err != nil {
		return fmt.Errorf("make a folder to try the sandbox in: %w", err)
	}
	defer removeAll(dir)
	j := job{command: "exit 7", view: systemView(), layers: []layer{{from: dir, to: toolchain.Repo}}, limits: s.limits}
	j.limits.time = time.Minute
	run, err := b.run(ctx, j)
	if err == nil && run.Exit != 7 {
		err = fmt.Errorf("a trial in the sandbox ended with %d %s; check that it has enough memory",
			run.Exit, run.Stopped)
	} else if err != nil {
		err = fmt.Errorf("%w; %s, %s", err, advice(func(name string) string {
			value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
			return strings.TrimSpace(string(value))
		}), orWrap)
	}
	return err
}

// advice says how to allow the namespaces that bubblewrap needs, given the kernel's settings.
func advice(sysctl func(name string) string) string {
	switch {
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor limits user namespaces here: give bwrap a profile with the rule `userns,`, or run " +
			"`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		return "user namespaces are off: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case sysctl("user.max_user_namespaces") == "0":
		return "user namespaces are off: run `sudo sysctl user.max_user_namespaces=15000`"
	}
	return "bubblewrap must be allowed to make user namespaces and mount /proc, which most containers forbid: " +
		"run on the host"
}

// arguments gives bubblewrap's options for a job, the script that its shell runs first, and the places it can fill.
func (b bwrap) arguments(j job) (args []string, script string, places []place) {
	args = []string{
		"--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try",
		"--uid", "1000", "--gid", "1000", "--hostname", "proof", "--cap-drop", "ALL", "--new-session",
		"--die-with-parent", "--proc", "/proc", "--dev", "/dev",
	}
	tmpfs := func(dir string) {
		if b.sized { // Behind the watcher, which can name the limit.
			args = append(args, "--size", strconv.FormatInt(j.limits.memory+j.limits.disk, 10))
		}
		args, places = append(args, "--tmpfs", dir), append(places, place{dir: dir})
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm", toolchain.Home} {
		tmpfs(dir)
	}
	counted := false
	for _, l := range j.layers {
		sources := slices.DeleteFunc([]string{l.from, l.added}, func(dir string) bool { return dir == "" })
		switch {
		case l.keep:
			args, places = append(args, "--bind", l.from, l.to), append(places, place{dir: l.to, host: true})
		case b.overlay:
			for _, dir := range sources {
				args = append(args, "--overlay-src", dir)
			}
			args = append(args, "--tmp-overlay", l.to)
			if !counted { // All overlays write to one tmpfs.
				places, counted = append(places, place{dir: l.to}), true
			}
		default:
			tmpfs(l.to)
			for i, dir := range sources {
				below := fmt.Sprintf("%s/.below/%d%s", toolchain.Root, i, l.to)
				args = append(args, "--ro-bind", dir, below)
				if l.to == toolchain.GoCache { // Go only adds to its cache, so links will do.
					script += fmt.Sprintf("cp -Rs %s/. %s && rm -f %[2]s/trim.txt && ", below, l.to)
				} else {
					script += fmt.Sprintf("cp -RPp %s/. %s && ", below, l.to)
				}
			}
		}
	}
	args = append(args, j.view...)
	args = append(args, "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", toolchain.Repo)
	for _, pair := range append([]string{
		"PATH=/usr/bin:/bin", "HOME=" + toolchain.Home, "TMPDIR=/tmp", "USER=proof", "LANG=C.UTF-8", "TZ=UTC",
		"NO_COLOR=1",
	}, j.env...) {
		name, value, _ := strings.Cut(pair, "=")
		args = append(args, "--setenv", name, value)
	}
	// The shell reports that the sandbox stands, and waits for a word from the host. So no failure of bubblewrap's can
	// pass for the command's, and no command starts that this process's death would not end. The kernel's own limit on
	// processes is behind the watcher's, and each shell has another letter for it.
	script = fmt.Sprintf(`(PATH=/usr/bin:/bin:$PATH; %strue) || exit
ulimit -c 0; { ulimit -u %d || ulimit -p %[2]d; } 2>/dev/null
echo >&3 && read -r _ && exec /bin/sh -c "$1" </dev/null 3>&-`, script, 2*j.limits.processes)
	return args, script, places
}

func (b bwrap) run(ctx context.Context, j job) (run Run, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// bubblewrap dies with the thread that starts it. The thread is never unlocked, so it ends with this goroutine.
		runtime.LockOSThread()
		guardDevices()
		run, err = b.start(ctx, j)
		if err != nil && b.overlay && ctx.Err() == nil && errors.Is(err, errStart) {
			b.overlay = false // The kernel, or the file system under a layer, may allow none.
			run, err = b.start(ctx, j)
		}
	}()
	<-done
	return run, err
}

// guardDevices makes /dev read-only for this thread and its children. Without a capability root still owns the
// devices that bubblewrap shows, and could change their modes for the whole machine.
func guardDevices() {
	if os.Geteuid() == 0 && unix.Unshare(unix.CLONE_NEWNS) == nil &&
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") == nil {
		_ = unix.Mount("", "/dev", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID, "")
	}
}

// closeInherited pads a child's extra files with nil, which closes the descriptors that this process was started with.
// They would pass into the sandbox, and may be sockets or folders.
func closeInherited(extra []*os.File) []*os.File {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			extra = append(extra, make([]*os.File, max(0, fd-2-len(extra)))...)
		}
	}
	return extra
}

// guardedGroup starts a process group that is killed when this process dies. If bubblewrap ends while it sets up,
// the sandbox's first process is still in its group, and would wait for ever.
func guardedGroup() (id int, kill func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0")
	guard.Dir, guard.Env, guard.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err = guard.StdinPipe(); err == nil {
		err = guard.Start()
	}
	if err != nil {
		return 0, nil, err
	}
	return guard.Process.Pid, sync.OnceFunc(func() {
		_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL)
		_ = guard.Wait()
	}), nil
}

// awaitReaper waits until the sandbox's first process sleeps. It starts the shell first, then asks to die with
// bubblewrap, and then waits for its children. A command that began in between could outlive the run.
func awaitReaper(ctx context.Context, pid int) error {
	for ctx.Err() == nil {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil || bytes.Contains(status, []byte("\nState:\tS")) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

var errStart = errors.New("the sandbox did not start")

func (b bwrap) start(parent context.Context, j job) (Run, error) {
	filter, err := seccompFilter()
	if err != nil {
		return Run{}, err
	}
	// The child's descriptors 3 to 6, of which it writes the first two.
	var ours, theirs [4]*os.File
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return Run{}, err
		}
		if i >= 2 {
			ours[i], theirs[i] = theirs[i], ours[i]
		}
		defer ours[i].Close()
		defer theirs[i].Close()
	}
	ready, info, rules, options := ours[0], ours[1], ours[2], ours[3]

	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	args, script, places := b.arguments(j)
	out := &output{limit: j.limits.output, full: func() { end(stop("output")) }}
	cmd := exec.CommandContext(ctx, b.path, "--info-fd", "4", "--seccomp", "5", "--args", "6",
		"/bin/sh", "-c", script, "sh", j.command)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", []string{}, closeInherited(theirs[:])
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = out, out, 10*time.Second
	group, killGroup, err := guardedGroup()
	if err != nil {
		return Run{}, fmt.Errorf("start the sandbox's guard: %w", err)
	}
	defer killGroup()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	proceed, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return Run{}, cmp.Or(parent.Err(), fmt.Errorf("start %s: %w", b.path, err))
	}
	for _, file := range theirs {
		file.Close()
	}
	defer context.AfterFunc(ctx, func() { killGroup(); proceed.Close(); ready.Close(); info.Close() })()
	clock := time.AfterFunc(5*time.Minute, func() { end(stop("time")) })
	defer clock.Stop()

	// If memory runs out faster than the watcher looks, the kernel should end the proof and nothing of the user's.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", cmd.Process.Pid), []byte("1000"), 0)
	_, _ = rules.Write(filter) // If a write fails, the sandbox never reports that it stands.
	rules.Close()
	_, _ = io.WriteString(options, strings.Join(args, "\x00")+"\x00")
	options.Close()

	var child struct {
		Pid int `json:"child-pid"`
	}
	err = json.NewDecoder(info).Decode(&child)
	if err == nil {
		_, err = ready.Read(make([]byte, 1))
	}
	if err == nil {
		err = awaitReaper(ctx, child.Pid)
	}
	var w *watcher
	if err == nil {
		w, err = newWatcher(child.Pid, places, j.limits)
	}
	if err != nil {
		proceed.Close()
		_ = cmd.Wait()
		return Run{}, cmp.Or(parent.Err(),
			fmt.Errorf("%w: %s", errStart, cmp.Or(strings.TrimSpace(out.String()), err.Error())))
	}
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		w.watch(ctx, end)
	}()
	clock.Reset(j.limits.time)
	_, _ = io.WriteString(proceed, "\n")
	err = cmd.Wait()
	end(nil)
	<-watched

	limit, stopped := errors.AsType[stop](context.Cause(ctx))
	switch {
	case parent.Err() != nil:
		return Run{}, parent.Err()
	case stopped:
		return Run{Exit: -1, Output: out.String(), Stopped: string(limit)}, nil
	case !cmd.ProcessState.Exited(): // bubblewrap gives a command's death by a signal as an exit code.
		return Run{}, fmt.Errorf("the sandbox was ended from outside (%w); check that memory is not short", err)
	}
	return Run{Exit: cmd.ProcessState.ExitCode(), Output: out.String()}, nil
}
