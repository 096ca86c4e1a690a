package sdktest

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// markVariable is inherited by what an executor starts, and still shows after its parent has died.
const markVariable = "SDKTEST_TRIAL"

// processes lists those that are alive and have the mark, work in the folder that it names, or are
// children of this one. It finds none where there is no /proc.
func processes(mark string) (found []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		dir := filepath.Join("/proc", entry.Name())
		stat, _ := os.ReadFile(filepath.Join(dir, "stat"))
		// The state and the parent follow the name, which is in brackets.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 2 || fields[0] == "Z" {
			continue
		}
		env, _ := os.ReadFile(filepath.Join(dir, "environ"))
		cwd, _ := os.Readlink(filepath.Join(dir, "cwd"))
		if fields[1] == strconv.Itoa(os.Getpid()) || strings.HasPrefix(cwd, mark) ||
			bytes.Contains(env, []byte(markVariable+"="+mark+"\x00")) {
			found = append(found, pid)
		}
	}
	return found
}

func newcomers(before, now []int) []int {
	return slices.DeleteFunc(now, func(pid int) bool { return slices.Contains(before, pid) })
}
