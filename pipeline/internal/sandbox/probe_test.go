//go:build sandbox && linux

package sandbox

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// TestMain lets the test binary be the program that a proof runs, and the empanel that is killed.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "probe" {
		fmt.Println(probe(os.Args[2], os.Args[3:]))
		return
	}
	m.Run()
}

func probe(what string, args []string) any {
	switch what {
	case "dial":
		_, err := net.DialTimeout(args[0], args[1], time.Second)
		return err == nil
	case "serve":
		listener, err := net.Listen("tcp", "localhost:0")
		if err != nil {
			return err
		}
		return probe("dial", []string{"tcp", listener.Addr().String()})
	case "writable":
		var writable []string
		for _, path := range args {
			var fs unix.Statfs_t
			if err := unix.Statfs(path, &fs); err != nil || fs.Flags&unix.ST_RDONLY == 0 {
				writable = append(writable, path)
			}
		}
		return writable
	case "calls":
		_, vsock := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)
		_, keys := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, false)
		return []error{vsock, keys, unix.Unshare(unix.CLONE_NEWUSER), unix.PtraceSeize(1)}
	case "eat":
		held := strings.Repeat("x", 100<<20)
		time.Sleep(time.Minute)
		return len(held)
	case "host":
		ctx := context.Background()
		s, err := Find(ctx, Options{})
		if err != nil {
			return err
		}
		tree, err := s.Prepare(ctx, Project{Cache: args[0]}, func(string) error { return nil })
		if err != nil {
			return err
		}
		_, err = tree.Run(ctx, nil, os.Getenv("COMMAND"), time.Minute)
		return err
	}
	return "no such probe"
}
