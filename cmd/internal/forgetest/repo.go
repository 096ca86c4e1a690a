package forgetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Repo is a git worktree that obeys no config of the machine's.
type Repo struct {
	Dir string
	t   testing.TB
}

// NewRepo makes an empty repository on the branch main.
func NewRepo(t testing.TB) *Repo {
	r := &Repo{t.TempDir(), t}
	r.Git("init", "--quiet", "--initial-branch=main")
	return r
}

// Git runs git in the repository and returns its output, without the last newline.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	author := []string{"-c", "user.name=Test", "-c", "user.email=test@example.invalid"}
	cmd := exec.Command("git", append(author, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = r.Dir, &stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_TERMINAL_PROMPT=0"}
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", args[0], err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

// Commit writes the files, removes those with no content, and returns the commit's id.
func (r *Repo) Commit(files map[string]string) string {
	r.t.Helper()
	for name, content := range files {
		name = filepath.Join(r.Dir, name)
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if err == nil && content == "" {
			err = os.Remove(name)
		} else if err == nil {
			err = os.WriteFile(name, []byte(content), 0o644)
		}
		if err != nil {
			r.t.Fatal(err)
		}
	}
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message=A change")
	return r.Git("rev-parse", "HEAD")
}
