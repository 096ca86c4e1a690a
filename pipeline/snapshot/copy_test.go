package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

func TestRootIsBuiltFromBlobs(t *testing.T) {
	l := feature(t, files{".gitattributes": "hidden export-ignore\nmodel filter=lfs\n",
		"hidden": "1\n", "model": pointer, "link": "-> ../outside"})
	l.git("config", "filter.lfs.smudge", "echo downloaded")
	l.write(files{"run": "2\n"})
	check(os.Chmod(l.path("run"), 0o755))
	s := l.take(Target{})
	l.write(files{"run": "edited after the snapshot\n"})

	root := must(s.Root(t.Context()))
	got := contents(root)
	l.equal([]string{got["hidden"], got["model"], got["link"], got["run"]},
		[]string{"1\n", pointer, "../outside", "2\n"})
	l.equal([]any{filepath.Base(root), len(must(os.ReadDir(filepath.Dir(root))))}, []any{"repo", 1})
	export := t.TempDir()
	check(s.Head.Export(t.Context(), export))
	l.equal(contents(export), got)
	for name, want := range map[string]os.FileMode{root + "/link": 0o400,
		root + "/run": 0o500, export + "/link": 0o600, export + "/run": 0o700} {
		l.equal(must(os.Lstat(name)).Mode()&^0o077, want)
	}
}

func TestRootLeavesOutUnsafeNames(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	blob := l.feed("x\n", "hash-object", "-w", "--stdin")
	inner := l.feed("100644 blob "+blob+"\tconfig\n", "mktree")
	tree := l.feed(fmt.Sprintf("040000 tree %s\t.Git\n040000 tree %[1]s\t..\n040000 tree %[1]s\tok\n", inner), "mktree")
	root := must(l.take(Target{Commit: l.git("commit-tree", "-m", "odd", tree)}).Root(t.Context()))
	l.equal(contents(filepath.Dir(root)), files{"repo/ok/config": "x\n"})
}

func TestRootIsUpdatedInPlace(t *testing.T) {
	l := feature(t, files{"same": "1\n", "edit": "2\n", "dir/deep/f": "3\n", "leaf": "4\n", "old/f": "5\n"})
	var root string
	update := func(want files) {
		t.Helper()
		s := l.take(Target{})
		root = must(s.Root(t.Context()))
		l.equal(contents(root), want)
		l.equal(string(must(os.ReadFile(filepath.Dir(root)+".tree"))), "empanel copy 1 "+s.Head.ID())
		check(s.Close())
	}
	update(files{"same": "1\n", "edit": "2\n", "dir/deep/f": "3\n", "leaf": "4\n", "old/f": "5\n"})
	first := must(os.Open(filepath.Join(root, "same"))) // held open, so that its inode is not reused
	defer first.Close()

	l.remove("leaf")
	l.remove("old")
	want := files{"same": "1\n", "edit": "two\n", "dir": "now a file\n", "leaf/f": "now a folder\n"}
	l.write(want)
	update(want)
	l.equal(os.SameFile(must(first.Stat()), must(os.Stat(filepath.Join(root, "same")))), true)

	// The markers of a crash, and of a tree that git collected.
	for _, marker := range []string{"", "empanel copy 1 " + strings.Repeat("1", 40)} {
		check(os.WriteFile(filepath.Join(root, "debris"), nil, 0o644))
		check(os.WriteFile(filepath.Dir(root)+".tree", []byte(marker), 0o644))
		update(want)
	}
}

func TestSnapshotsAtOnce(t *testing.T) {
	l := feature(t, files{"f": "base\n"})
	snapshots, commits := make([]*Snapshot, 4), make([]string, 4)
	for i := range commits {
		commits[i] = l.commit("work", files{"f": fmt.Sprint(i)})
	}
	var group sync.WaitGroup
	for i, commit := range commits {
		group.Go(func() {
			s := must(Take(t.Context(), l.target(Target{Commit: commit})))
			snapshots[i] = s
			for range 3 {
				group.Go(func() {
					must(s.Root(t.Context()))
					l.equal(string(must(s.Head.ReadFile("f"))), fmt.Sprint(i))
				})
			}
		})
	}
	group.Wait()

	pruner := flock.New(must(filepath.Glob(filepath.Join(l.state, "repos", "*.lock")))[0])
	for i, s := range snapshots {
		l.equal(contents(must(s.Root(t.Context()))), files{"f": fmt.Sprint(i)})
		l.equal(must(pruner.TryLock()), false)
		check(s.Close())
	}
	l.equal(must(pruner.TryLock()), true)
	check(pruner.Close())
	_, err := snapshots[0].Head.ReadFile("f")
	l.fails(err, "closed")
}

func TestCheckout(t *testing.T) {
	l := feature(t, files{"f": "1\n"})
	for _, content := range []string{"1\n", "uncommitted\n"} {
		l.write(files{"f": content})
		s := l.take(Target{})
		dir, release, err := s.Checkout(t.Context())
		check(err)
		release()
		l.equal(dir, l.dir)

		l.write(files{"f": "edited since\n"})
		dir, release, err = s.Checkout(t.Context())
		check(err)
		l.equal(contents(dir), files{"f": content})
		release()
		_, err = os.Stat(dir)
		l.equal(os.IsNotExist(err), true)
	}
}

// BenchmarkLargeRepository times all that precedes the first call, for a new small edit among
// 50,000 files, against git status.
func BenchmarkLargeRepository(b *testing.B) {
	l := newLab(b)
	var stream strings.Builder
	stream.WriteString("commit refs/heads/main\ncommitter Test <test@example.com> 0 +0000\ndata 0\n")
	for i := range 50_000 {
		fmt.Fprintf(&stream, "M 644 inline pkg%d/sub%d/f%d.go\ndata <<END\npackage p%[3]d\nEND\n", i/1000, i/50, i)
	}
	l.feed(stream.String(), "fast-import", "--quiet")
	l.git("reset", "-q", "--hard")
	edits := 0
	review := func(b *testing.B) {
		edits++
		l.write(files{"pkg0/sub0/f0.go": fmt.Sprintln("package edit", edits)})
		s := must(Take(b.Context(), l.target(Target{})))
		l.equal(len(must(s.Files(b.Context(), Rules{}))), 1)
		must(s.Root(b.Context()))
		check(s.Close())
	}
	b.Run("first run", func(b *testing.B) {
		for b.Loop() {
			l.state = l.TempDir()
			review(b)
		}
	})
	l.git("update-index", "-q", "--refresh", "--force-write-index")
	b.Run("git status", func(b *testing.B) {
		for b.Loop() {
			l.git("status")
		}
	})
	b.Run("later run", func(b *testing.B) {
		for b.Loop() {
			review(b)
		}
	})
}
