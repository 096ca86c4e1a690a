package worktree

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type files map[string]string

func (f files) Exists(name string) bool { _, ok := f[name]; return ok }

func (f files) Export(_ context.Context, dir string) error {
	for name, text := range f {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func folder(t *testing.T, f files) *os.Root {
	dir := t.TempDir()
	must(t, f.Export(t.Context(), dir))
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func holds(t *testing.T, root *os.Root, want files) {
	t.Helper()
	for name, text := range want {
		if got, _ := root.ReadFile(name); string(got) != text {
			t.Errorf("%s holds %q, want %q", name, got, text)
		}
	}
}

func file(text string) *File { return &File{[]byte(text), 0o644} }

func TestLineEndsAreKept(t *testing.T) {
	for _, c := range []struct{ original, edited, want string }{
		{"a\r\nb\r\n", "a\nx\nb\n", "a\r\nx\r\nb\r\n"},
		{"a\r\nb\r\n", "a\r\nx\n", "a\r\nx\r\n"},
		{"a\nb\n", "a\r\nx\r\n", "a\nx\n"},
		{"a\r\nb\nc\r\nd", "a\nb\nx\nd", "a\r\nb\nx\r\nd"},
		{"\uFEFFa\r\n", "x\na\n", "\uFEFFx\r\na\r\n"},
		{"\uFEFFa\n", "\uFEFFx\n", "\uFEFFx\n"},
		{"a\x00\r\n\r\n", "b\x00\n", "b\x00\n"},
	} {
		if got := dress([]byte(c.edited), []byte(c.original)); string(got) != c.want {
			t.Errorf("%q over %q gives %q, want %q", c.edited, c.original, got, c.want)
		}
		if got := dress(plain([]byte(c.original)), []byte(c.original)); string(got) != c.original {
			t.Errorf("%q comes back as %q without an edit", c.original, got)
		}
	}
}

func TestOnlyPlainFilesInScopeComeBack(t *testing.T) {
	tree := files{"run.sh": "old\n", "gone": "x\n", "other": "x\n", "link": "other", "swapped": "x\n"}
	work := folder(t, files{"run.sh": "old\n", "gone": "x\n", "other": "x\n", "swapped": "x\n",
		".env": "KEY\n", ".git/config": "x\n", "sub/.git": "x\n", "real/f": "x\n"})
	must(t, work.Chmod("run.sh", 0o750))
	must(t, work.Symlink("other", "link"))
	must(t, work.Symlink("real", "dir"))
	barred := []string{".GIT/config", ".env", "dir/new", "link", "sub/new"}
	s := &Scratch{Dir: filepath.Join(t.TempDir(), "repo"), Work: work, Tree: tree,
		Scope: append([]string{"run.sh", "gone", "new/file", "swapped", "../out"}, barred...)}
	must(t, s.Fill(t.Context(), nil))
	if _, err := os.Stat(filepath.Join(s.Dir, ".env")); err == nil {
		t.Error("the fixer was shown an ignored file")
	}
	for _, name := range append([]string{"run.sh", "new/file", "other"}, barred...) {
		must(t, files{name: "new\n"}.Export(t.Context(), s.Dir))
	}
	must(t, os.Remove(filepath.Join(s.Dir, "gone")))
	must(t, os.Remove(filepath.Join(s.Dir, "swapped")))
	must(t, os.Symlink("other", filepath.Join(s.Dir, "swapped")))

	edits, discarded, err := s.Edits()
	must(t, err)
	for i := range discarded {
		discarded[i], _, _ = strings.Cut(discarded[i], " (")
	}
	if want := slices.Sorted(slices.Values(append(barred, "other", "swapped"))); !slices.Equal(discarded, want) {
		t.Errorf("discarded %q, want %q", discarded, want)
	}
	for range 2 {
		if left, err := Apply(work, edits); left != nil || err != nil {
			t.Fatal(left, err)
		}
	}
	holds(t, work, files{"run.sh": "new\n", "new/file": "new\n", "gone": "",
		"other": "x\n", ".env": "KEY\n", "real/new": "", ".empanel-edit": ""})
	if info, _ := work.Stat("run.sh"); info.Mode().Perm() != 0o750 {
		t.Errorf("the mode became %v", info.Mode())
	}
	_, err = Apply(work, Reverse(edits))
	must(t, err)
	holds(t, work, files{"run.sh": "old\n", "new/file": "", "gone": "x\n"})
}

func TestApplyLeavesWhatIsNotAsItWas(t *testing.T) {
	work := folder(t, files{"mine": "the user's\n", "target": "a\n", ".git/config": "a\n"})
	must(t, work.Symlink("target", "link"))
	var edits []Edit
	names := []string{"mine", "link", ".git/config", "removed", "../out"}
	for _, name := range names {
		edits = append(edits, Edit{name, file("a\n"), file("b\n")})
	}
	if left, err := Apply(work, edits); !slices.Equal(left, names) ||
		!slices.Equal(Changed(work, edits), names) || err != nil {
		t.Errorf("left %q: %v", left, err)
	}
	holds(t, work, files{"mine": "the user's\n", "target": "a\n", ".git/config": "a\n", "removed": ""})
}

func TestNetKeepsAnEditMadeBetweenTwo(t *testing.T) {
	net, broken := Net([]Edit{{"a", file("1"), file("2")}, {"b", file("1"), file("2")},
		{"a", file("2"), file("3")}, {"b", file("user"), file("3")}})
	work := folder(t, files{"a": "3", "b": "3"})
	_, err := Apply(work, Reverse(net))
	if holds(t, work, files{"a": "1", "b": "user"}); err != nil || !slices.Equal(broken, []string{"b"}) {
		t.Error(broken, err)
	}
}

func TestGitReadsThePatch(t *testing.T) {
	work := folder(t, files{"a": "1\n", "gone": "x\n"})
	git := exec.Command("git", "apply")
	git.Dir, git.Stdin = work.Name(), strings.NewReader(string(Patch([]Edit{{"a", file("1\n"), file("2")},
		{"gone", file("x\n"), nil}, {"d/new", nil, file("y\n")}})))
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	holds(t, work, files{"a": "2", "gone": "", "d/new": "y\n"})
}
