//go:build unix

package snapshot

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// asNobody runs the test again as a user whom permissions bind, from a copy of the binary that this user can reach.
func asNobody(t *testing.T) {
	dir := must(os.MkdirTemp("", "nobody"))
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "test")
	check(errors.Join(copyFile(must(os.Executable()), binary), os.Chmod(binary, 0o755), os.Chmod(dir, 0o777)))
	cmd := exec.Command(binary, "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err != nil && cmd.ProcessState == nil {
		t.Skipf("cannot run as another user: %v", err)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestWhatCannotBeReadIsListed(t *testing.T) {
	if os.Geteuid() == 0 {
		asNobody(t)
		return
	}
	l := feature(t, files{"shut/a": "1\n", "file": "1\n", ".gitignore": "ignored\n"})
	l.write(files{"shut/a": "2\n", "file": "2\n", "new/a": "1\n", "loose": "1\n", "ignored/a": "1\n", "open": "1\n"})
	for _, name := range []string{"shut", "file", "new", "loose", "ignored"} {
		check(os.Chmod(l.path(name), 0))
		t.Cleanup(func() { check(os.Chmod(l.path(name), 0o755)) })
	}
	want := files{
		"shut": skipDenied, "shut/a": skipDenied, "file": skipDenied, "new": skipDenied, "loose": skipDenied,
		"open": "added",
	}
	s := l.expect(Target{}, want)
	_, err := s.Files(t.Context(), Rules{Gate: true})
	l.fails(err, `"shut/a": cannot be read`)
	l.expectUnder(s, Rules{Gate: true, Exclude: []string{"shut/", "file"}}, want)
}
