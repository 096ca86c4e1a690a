package snapshot

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestGit(t *testing.T) {
	l := newLab(t)
	global := filepath.Join(t.TempDir(), "config")
	check(os.WriteFile(global, []byte("[test]\nowner = user\n"), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", global)
	t.Setenv("GIT_DIR", t.TempDir()) // As a hook of another repository would.

	for userConfig, want := range map[bool]string{true: "user", false: "nobody"} {
		l.equal(must(Git(t.Context(), l.dir, userConfig, nil, "config", "--default=nobody", "test.owner")), want)
		l.equal(must(Git(t.Context(), l.dir, userConfig, nil, "rev-parse", "--show-toplevel")), l.dir)
	}
	l.equal(must(Git(t.Context(), l.dir, false, []byte("text  \n"), "stripspace")), "text")

	_, err := Git(t.Context(), l.dir, false, nil, "-c", "user.name=Test", "rev-parse", "--verify", "absent")
	l.fails(err, "git rev-parse: fatal:")
	if _, ok := errors.AsType[*exec.ExitError](err); !ok {
		t.Errorf("%v wraps no exit error", err)
	}
}
