package sandbox

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// seccompFilter refuses the system calls that reach past the namespaces, or into parts of the kernel that no test
// needs.
func seccompFilter() ([]byte, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("the sandbox runs on amd64 and arm64, and this is %s", runtime.GOARCH)
	}
	const (
		number, architecture, first, second = 0, 4, 16, 24 // offsets in seccomp_data, the last two of arguments

		equal, atLeast, hasBit = unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JGE, unix.BPF_JMP | unix.BPF_JSET
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	refuse := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}

	// Another instruction set, x32 too, numbers its calls otherwise.
	program := []unix.SockFilter{
		load(architecture), {Code: equal, K: arch, Jt: 1}, refuse(unix.ENOSYS),
		load(number), {Code: atLeast, K: 0x40000000, Jf: 1}, refuse(unix.ENOSYS),
	}
	// The user's keyring is inherited. A filter cannot read clone3's flags, and libc falls back to clone.
	for _, call := range []uint32{
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_BPF,
		unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_PIDFD_GETFD,
	} {
		program = append(program, unix.SockFilter{Code: equal, K: call, Jf: 1}, refuse(unix.ENOSYS))
	}
	for _, rule := range []struct {
		call, argument uint32
		test           uint16
		value          uint32
	}{
		{unix.SYS_UNSHARE, first, hasBit, unix.CLONE_NEWUSER}, // It would give capabilities back.
		{unix.SYS_CLONE, first, hasBit, unix.CLONE_NEWUSER},
		{unix.SYS_SOCKET, first, equal, unix.AF_VSOCK}, // A network namespace does not confine it.
		{unix.SYS_PTRACE, second, equal, 1},            // The death of process 1 is what ends all others.
		{unix.SYS_PROCESS_VM_WRITEV, first, equal, 1},
	} {
		program = append(program, unix.SockFilter{Code: equal, K: rule.call, Jf: 4}, load(rule.argument),
			unix.SockFilter{Code: rule.test, K: rule.value, Jf: 1}, refuse(unix.EPERM), allow)
	}
	return binary.Append(nil, binary.LittleEndian, append(program, allow))
}
