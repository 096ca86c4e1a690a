//go:build unix

package sandbox

import (
	"os/exec"
	"sync"
	"syscall"
)

// removeAtDeath starts a shell that removes dir if this process dies before it calls release. The shell reads a pipe,
// which the kernel closes however this process ends.
func removeAtDeath(dir string) (release func()) {
	guard := exec.Command("/bin/sh", "-c", `read -r _ || { sleep 1; chmod -R u+rwx "$1"; rm -rf "$1"; }`, "sh", dir)
	guard.Dir, guard.Env = "/", []string{"PATH=/usr/bin:/bin"}
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := guard.StdinPipe()
	if err != nil || guard.Start() != nil {
		return func() {} // A later review removes what is left.
	}
	return sync.OnceFunc(func() {
		_, _ = pipe.Write([]byte("\n"))
		_ = guard.Wait()
	})
}
