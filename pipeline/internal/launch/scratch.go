package launch

import (
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// scratch is a plugin's private folder. The host holds a lock in it, by which [Sweep] tells it from
// one that a killed host left behind.
type scratch struct {
	dir  string
	lock *flock.Flock
}

const (
	scratchPrefix = "empanel-"
	scratchLock   = "host.lock"
)

// scratchParent is the temporary folder, unless that would overflow a socket's path of 104 bytes.
func scratchParent() string {
	if dir := os.TempDir(); len(dir) <= 40 || runtime.GOOS == "windows" {
		return dir
	}
	return "/tmp"
}

func newScratch() (scratch, error) {
	dir, err := os.MkdirTemp(scratchParent(), scratchPrefix)
	if err != nil {
		return scratch{}, err
	}
	s := scratch{dir, flock.New(filepath.Join(dir, scratchLock))}
	_, _ = s.lock.TryLock() // Where files cannot be locked, Sweep cannot lock this one either.
	return s, nil
}

func (s scratch) remove() {
	_ = s.lock.Close()
	_ = os.RemoveAll(s.dir)
}

// Sweep removes the folders of plugins whose host was killed. They may hold a prompt or a login.
func Sweep(now time.Time) { sweep(scratchParent(), now) }

func sweep(parent string, now time.Time) {
	names, _ := filepath.Glob(filepath.Join(parent, scratchPrefix+"[0-9]*", scratchLock))
	for _, name := range names {
		// A new one may be about to be locked.
		info, err := os.Lstat(name)
		if err != nil || !info.Mode().IsRegular() || now.Sub(info.ModTime()) < time.Minute {
			continue
		}
		s := scratch{filepath.Dir(name), flock.New(name, flock.SetFlag(os.O_RDONLY))}
		if free, _ := s.lock.TryLock(); free {
			s.remove()
		}
	}
}
