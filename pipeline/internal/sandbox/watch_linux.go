package sandbox

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A place is a file system that a job can write to: in memory, or the host's disk.
type place struct {
	dir  string
	host bool
}

// A watcher holds a sandbox to its limits from outside. A control group would need rights that a user seldom has,
// and the kernel's limits on one process break the race detector and do not count root's processes.
type watcher struct {
	root   string // the sandbox's file system, as the host reaches it
	places []place
	limits limits
	before []int64 // the bytes in use in each place before the command
}

func newWatcher(pid int, places []place, l limits) (*watcher, error) {
	w := &watcher{root: fmt.Sprintf("/proc/%d/root", pid), places: places, limits: l}
	for _, p := range places {
		used, _, err := w.space(p)
		if err != nil {
			return nil, fmt.Errorf("its use of memory cannot be watched: %w", err)
		}
		w.before = append(w.before, used)
	}
	return w, nil
}

func (w *watcher) watch(ctx context.Context, end func(error)) {
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if limit := w.passed(); limit != "" {
				end(limit)
				return
			}
		}
	}
}

// passed names a limit that the sandbox is past, or "". What cannot be read has just ended.
func (w *watcher) passed() stop {
	var files int64
	for i, p := range w.places {
		used, free, err := w.space(p)
		switch grown := used - w.before[i]; {
		case err != nil:
		case !p.host:
			files += max(grown, 0)
		case grown > 2*w.limits.disk || grown > 0 && free < 128<<20: // Others write to that disk too.
			return "disk"
		}
	}
	if files > w.limits.disk {
		return "disk"
	}
	entries, _ := os.ReadDir(w.root + "/proc")
	var pids []string
	for _, entry := range entries {
		if name := entry.Name(); name[0] >= '0' && name[0] <= '9' {
			pids = append(pids, name)
		}
	}
	if len(pids) > w.limits.processes {
		return "processes"
	}
	var threads, memory int64
	for _, pid := range pids {
		status := w.read(pid, "status")
		threads += field(status, "Threads")
		memory += (field(status, "RssAnon") + field(status, "RssShmem") + field(status, "VmSwap")) << 10
	}
	if threads > int64(w.limits.processes) {
		return "processes"
	}
	if files+memory <= w.limits.memory {
		return ""
	}
	// That sum counts a page once for each fork that shares it. The true share is slower to get.
	for _, pid := range pids {
		if shares := w.read(pid, "smaps_rollup"); strings.Contains(shares, "Pss_Anon") {
			memory -= max(field(shares, "Anonymous")-field(shares, "Pss_Anon"), 0) << 10
		}
	}
	if files+memory > w.limits.memory {
		return "memory"
	}
	return ""
}

func (w *watcher) space(p place) (used, free int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(w.root+p.dir, &fs)
	size := uint64(fs.Bsize)
	// An empty file takes no block, but about 1 KiB of the kernel's memory.
	return int64((fs.Blocks-fs.Bfree)*size + (fs.Files-fs.Ffree)<<10), int64(fs.Bavail * size), err
}

func (w *watcher) read(pid, name string) string {
	text, _ := os.ReadFile(w.root + "/proc/" + pid + "/" + name)
	return string(text)
}

// field reads the number on a line such as "RssAnon: 12 kB".
func field(text, name string) int64 {
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(line, "kB")), 10, 64)
	return n
}
