package snapshot

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/internal/git"
)

func TestMain(m *testing.M) {
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	os.Exit(m.Run())
}

type files = map[string]string

// lab is a user's repository, with a state folder beside it.
type lab struct {
	testing.TB
	dir, state string
}

func newLab(tb testing.TB, initFlags ...string) *lab {
	l := &lab{TB: tb, dir: must(filepath.EvalSymlinks(tb.TempDir())), state: tb.TempDir()}
	l.git(append([]string{"init", "-q", "--template=", "-b", "main"}, initFlags...)...)
	return l
}

// feature returns a repository with base committed on main, and the branch feature checked out.
func feature(t *testing.T, base files) *lab {
	t.Parallel()
	l := newLab(t)
	l.commit("base", base)
	l.git("checkout", "-qb", "feature")
	return l
}

func (l *lab) clone(flags ...string) *lab {
	c := &lab{TB: l.TB, dir: must(filepath.EvalSymlinks(l.TempDir())), state: l.TempDir()}
	c.git(append(append([]string{"clone", "-q", "--template="}, flags...), "file://"+filepath.ToSlash(l.dir), ".")...)
	return c
}

func (l *lab) try(input string, args ...string) (string, error) {
	cmd := exec.Command("git",
		append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin = l.dir, append(git.User(l.dir).Env, "GIT_NO_LAZY_FETCH=0"), strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	return strings.TrimSuffix(string(out), "\n"), err
}

func (l *lab) git(args ...string) string { return l.feed("", args...) }

func (l *lab) feed(input string, args ...string) string {
	l.Helper()
	out, err := l.try(input, args...)
	if err != nil {
		l.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return out
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// write makes a symlink of content that starts with "-> ".
func (l *lab) write(set files) {
	for name, content := range set {
		check(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
		l.remove(name)
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			check(os.Symlink(target, l.path(name)))
		} else {
			check(os.WriteFile(l.path(name), []byte(content), 0o644))
		}
	}
}

func (l *lab) remove(name string) { check(os.RemoveAll(l.path(name))) }

func (l *lab) commit(message string, set files) string {
	l.write(set)
	l.git("add", "-A")
	l.git("commit", "-q", "--allow-empty", "-m", message)
	return l.git("rev-parse", "HEAD")
}

func (l *lab) target(t Target) Target {
	t.Dir, t.StateDir = l.path(t.Dir), l.state
	return t
}

func (l *lab) take(t Target) *Snapshot {
	l.Helper()
	s, err := Take(l.Context(), l.target(t))
	if err != nil {
		l.Fatal(err)
	}
	l.Cleanup(func() { check(s.Close()) })
	return s
}

func (l *lab) refuses(t Target, want string) {
	l.Helper()
	s, err := Take(l.Context(), l.target(t))
	if err == nil {
		check(s.Close())
	}
	l.fails(err, want)
}

func (l *lab) fails(err error, want string) {
	l.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		l.Errorf("got the error %v, want one with %q", err, want)
	}
}

func (l *lab) files(s *Snapshot, rules Rules) map[string]File {
	byPath := map[string]File{}
	for _, f := range must(s.Files(l.Context(), rules)) {
		byPath[f.Path] = f
	}
	return byPath
}

// expect compares each file's reason for being skipped, or else its kind of change.
func (l *lab) expect(t Target, want files) *Snapshot {
	l.Helper()
	s := l.take(t)
	l.expectUnder(s, Rules{}, want)
	return s
}

func (l *lab) expectUnder(s *Snapshot, rules Rules, want files) {
	l.Helper()
	got := files{}
	for name, f := range l.files(s, rules) {
		got[name] = f.Change
		if f.Skip != "" {
			got[name] = f.Skip + f.Diff
		}
	}
	l.equal(got, want)
}

func (l *lab) equal(got, want any) {
	l.Helper()
	if !reflect.DeepEqual(got, want) {
		l.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

// contents reads every file under dir, and notes empty folders.
func contents(dir string) files {
	found := files{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			found[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		} else if name != "." && len(must(os.ReadDir(filepath.Join(dir, name)))) == 0 {
			found[name+"/"] = ""
		}
		return err
	}))
	return found
}

func numbered(word string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "%s %d\n", word, i)
	}
	return b.String()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
