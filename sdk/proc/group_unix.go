//go:build unix

package proc

import (
	"fmt"
	"os/exec"
	"syscall"
)

// startGroup starts cmd in a process group led by a guard: a shell that reads a pipe from this
// process and kills its own group when the pipe closes. The kernel closes it however this process
// ends. The guard starts first, so the program is never unguarded.
func startGroup(cmd *exec.Cmd) (kill func(), err error) {
	guard := exec.Command("/bin/sh", "-c", `trap '' HUP INT TERM; read -r _; kill -s KILL 0`)
	guard.Env = []string{}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, fmt.Errorf("start the process guard: %w", err)
	}
	// The group's id cannot be reused before the guard is waited for.
	kill = func() {
		_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL)
		if cmd.Process != nil {
			_ = cmd.Process.Kill() // It may have left the group.
		}
		_ = guard.Wait()
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}
