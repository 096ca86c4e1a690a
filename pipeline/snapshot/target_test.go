package snapshot

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTargets(t *testing.T) {
	l := feature(t, files{"a": "1\n", ".gitignore": "ignored\n"})
	base := l.git("rev-parse", "HEAD")
	l.commit("first\n\nwhy", files{"b": "2\n", "feature": "a file named like the branch\n"})
	tip := l.commit("second", files{"c": "3\n"})
	l.git("checkout", "-q", "main")
	l.commit("main moves on", files{"m": "m\n"})
	l.git("checkout", "-q", "feature", "--")
	committed := files{"b": "added", "feature": "added", "c": "added"}

	clean := l.expect(Target{}, committed)
	l.equal([]string{clean.BaseCommit, clean.HeadCommit, clean.Dir}, []string{base, tip, l.dir})
	l.equal(clean.Messages, []string{"first\n\nwhy", "second"})

	l.write(files{"staged": "4\n"})
	l.git("add", "staged")
	l.write(files{"staged": "edited since\n", "a": "one\n", "sub/new": "5\n", "ignored": "6\n"})
	dirty := l.expect(Target{Dir: "sub"},
		files{"a": "modified", "b": "added", "feature": "added", "c": "added", "staged": "added", "sub/new": "added"})
	l.equal(dirty.Description, "work since main ("+base[:7]+"), with uncommitted changes")
	l.equal([]any{dirty.HeadCommit, dirty.ID == clean.ID}, []any{"", false})

	l.expect(Target{Base: "HEAD"}, files{"a": "modified", "staged": "added", "sub/new": "added"})
	l.equal(l.expect(Target{Base: "main", Head: "feature"}, committed).ID, clean.ID)
	l.expect(Target{Head: "feature"}, committed)
	l.equal(l.expect(Target{Commit: "HEAD"}, files{"c": "added"}).Messages, []string{"second"})
	l.expect(Target{Commit: base}, files{"a": "added", ".gitignore": "added"})
	l.equal(string(must(l.expect(Target{Staged: true}, files{"staged": "added"}).Head.ReadFile("staged"))), "4\n")

	bare := l.clone("--bare")
	l.equal(bare.expect(Target{Base: "main", Head: "feature", Paths: []string{"c"}}, files{"c": "added"}).Dir, "")
	bare.refuses(Target{}, "bare repository")
}

func TestMergeCommitIsComparedWithItsFirstParent(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	l.commit("work", files{"b": "2\n"})
	l.git("checkout", "-q", "main")
	l.commit("other", files{"c": "3\n"})
	l.git("merge", "-q", "--no-edit", "feature")
	l.expect(Target{Commit: "HEAD"}, files{"b": "added"})
}

func TestBeforeTheFirstCommitAndDetached(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"sha1", "sha256"} {
		l := newLab(t, "--object-format="+format)
		l.expect(Target{}, files{})
		l.write(files{"a": "1\n", "dir/b": "2\n"})
		l.expect(Target{}, files{"a": "added", "dir/b": "added"})
		l.git("add", "a")
		l.expect(Target{Staged: true}, files{"a": "added"})
		l.refuses(Target{Base: "main"}, "no commit yet")
		l.commit("base", nil)
		l.git("checkout", "-q", "--detach")
		l.commit("detached", files{"dir/b": "3\n"})
		s := l.expect(Target{}, files{"dir/b": "modified"})
		l.equal(contents(must(s.Root(t.Context()))), files{"a": "1\n", "dir/b": "3\n"})
	}
}

func TestDefaultBranch(t *testing.T) {
	t.Parallel()
	origin := newLab(t, "-b", "stable")
	origin.commit("base", files{"a": "1\n"})
	origin.write(files{"b": "2\n"})
	origin.expect(Target{}, files{"b": "added"}) // the only branch
	origin.git("branch", "other")
	origin.refuses(Target{}, "--base")
	origin.git("config", "init.defaultBranch", "stable")
	origin.expect(Target{}, files{"b": "added"})

	l := origin.clone()
	l.commit("not pushed", files{"local": "1\n"})
	l.expect(Target{}, files{"local": "added"})
	l.git("checkout", "-qb", "feature")
	l.commit("work", files{"work": "1\n"})
	l.expect(Target{}, files{"work": "added"}) // the remote branch is the stale one

	origin.commit("upstream", nil)
	l.git("fetch", "-q")
	l.git("checkout", "-qb", "fresh", "origin/stable")
	l.commit("work", files{"more": "1\n"})
	l.expect(Target{}, files{"more": "added"}) // the local branch is the stale one
	l.refuses(Target{Base: "other"}, "use origin/other")
}

func TestFailuresAreNeverAnEmptyChange(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	l.commit("one", files{"b": "2\n"})
	l.commit("two", files{"c": "3\n"})
	l.refuses(Target{Base: "mian"}, `--base "mian" is not a commit`)
	l.refuses(Target{Commit: "--all"}, "is not a commit")
	l.refuses(Target{Commit: "^HEAD"}, "is not a commit")
	l.refuses(Target{Commit: "main..feature"}, "--base A --head B")
	l.refuses(Target{Commit: "HEAD", Staged: true}, "--commit and --staged")
	l.refuses(Target{Base: "main", Patch: []byte{}}, "--base and --patch")
	l.refuses(Target{Dir: "missing"}, "not a folder")
	_, err := TopLevel(t.Context(), t.TempDir())
	l.fails(err, "not in a git repository")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Take(ctx, l.target(Target{}))
	l.fails(err, "canceled")

	shallow := l.clone("--depth=1", "-b", "feature")
	shallow.refuses(Target{Commit: "HEAD"}, "--unshallow")
	l.git("checkout", "-q", "main")
	shallow = l.clone("--depth=1", "-b", "feature")
	shallow.refuses(Target{}, "--base")
	shallow.git("fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
	shallow.refuses(Target{}, "no merge base: this clone is shallow")

	l.git("checkout", "-q", "--orphan", "unrelated")
	l.commit("root", nil)
	l.refuses(Target{}, "share no history")

	blob := l.git("rev-parse", "feature:c")
	l.remove(".git/objects/" + blob[:2] + "/" + blob[2:])
	_, err = l.take(Target{Commit: "feature"}).Files(t.Context(), Rules{})
	l.fails(err, "missing from the repository")
	l.write(files{".git/refs/heads/unrelated": "damaged\n"})
	l.refuses(Target{Staged: true}, "git symbolic-ref")
	l.git("symbolic-ref", "HEAD", "refs/heads/main")
	l.write(files{".git/index": "damaged"})
	l.refuses(Target{}, "git status")
}

func TestPaths(t *testing.T) {
	l := feature(t, files{"old/name": numbered("line", 20), "same": "x\ny\n", "gone": "bye\n", "quiet/f": "2\n"})
	l.git("mv", "old", "new")
	l.remove("gone")
	l.write(files{"[x].go": "1\n", "x.go": "2\n", "newer": "3\n", "link": "-> /nowhere"})
	s := l.expect(Target{Paths: []string{"[x].go", "link"}}, files{"[x].go": "added", "link": "added"})
	l.equal(s.Changed, []string{"[x].go", "gone", "link", "new/name", "newer", "old/name", "x.go"})
	l.expect(Target{Paths: []string{"new/"}}, files{"new/name": "renamed"})
	l.expect(Target{Paths: []string{"old", l.path("gone")}}, files{"new/name": "renamed", "gone": "deleted"})
	l.expect(Target{Dir: "new", Paths: []string{".", "../x.go"}}, files{"new/name": "renamed", "x.go": "added"})
	l.expect(Target{Paths: []string{"same"}}, files{})
	s = l.expect(Target{Paths: []string{"same", "quiet"}, Whole: true}, files{"same": "unchanged"})
	l.equal(l.files(s, Rules{})["same"].Diff, "@@ -0,0 +1,2 @@\n+x\n+y\n")
	s = l.expect(Target{Paths: []string{"quiet", "new"}, Existing: true},
		files{"quiet/f": "unchanged", "new/name": "unchanged"})
	l.equal(s.Description, "work tree: all of quiet, new, as existing code")
	l.equal(l.files(s, Rules{})["quiet/f"].Diff, "@@ -0,0 +1 @@\n+2\n")
	l.refuses(Target{Paths: []string{"gone"}, Existing: true}, "names no file")
	l.refuses(Target{Existing: true}, "--whole needs")
	l.refuses(Target{Paths: []string{"typo"}}, "neither side")
	l.refuses(Target{Paths: []string{"../x.go"}}, "outside the repository")

	alias := filepath.Join(t.TempDir(), "alias")
	check(os.Symlink(l.dir, alias))
	l.expect(Target{Paths: []string{filepath.Join(alias, "link")}}, files{"link": "added"})
	l.equal(must(TopLevel(t.Context(), filepath.Join(alias, "new"))), l.dir)
}

func TestPatch(t *testing.T) {
	l := feature(t, files{"dir/a": "1\n2\n", "b": numbered("line", 9), "dos": "x\r\ny\r\n"})
	l.git("mv", "b", "c")
	l.commit("work", files{"dir/a": "1\ntwo\n", "dir/new": "3\n", "dos": "x\r\nz\r\n"})
	head := l.git("rev-parse", "HEAD^{tree}")
	patch := l.git("diff", "main") + "\n"
	exact := []string{patch, "\uFEFF" + patch, strings.TrimSuffix(patch, "\n"),
		l.git("diff", "--no-prefix", "main"), l.git("format-patch", "--stdout", "main")}
	l.git("checkout", "-q", "main")
	l.write(files{"untracked": "left out\n"})
	for _, patch := range exact {
		l.equal(l.take(Target{Dir: "dir", Patch: []byte(patch)}).Head.ID(), head)
	}
	saved := strings.ReplaceAll(strings.ReplaceAll(patch, "\r", ""), "\n", "\r\n")
	s := l.expect(Target{Patch: []byte(saved)},
		files{"dir/a": "modified", "dir/new": "added", "c": "renamed", "dos": "modified"})
	l.equal(string(must(s.Head.ReadFile("dir/a"))), "1\ntwo\n")

	l.refuses(Target{Patch: []byte{}}, "holds no diff")
	l.refuses(Target{Patch: []byte(strings.Replace(patch, "-2\n", "-9\n", 1))}, "does not apply")
	l.refuses(Target{Patch: []byte("--- /dev/null\n+++ b/../outside\n@@ -0,0 +1 @@\n+x\n")}, "does not apply")
}

func TestStagedInAHook(t *testing.T) {
	l := newLab(t)
	l.commit("base", files{"a": "1\n"})
	l.write(files{"a": "2\n"})
	l.git("add", "a")
	check(copyFile(l.path(".git/index"), l.path(".git/next-index.lock")))
	l.git("reset", "-q")
	other := newLab(t)
	other.commit("base", files{"b": "1\n"})

	t.Chdir(l.dir)
	t.Setenv("GIT_DIR", l.path(".git"))
	t.Setenv("GIT_INDEX_FILE", ".git/next-index.lock")
	l.expect(Target{Staged: true}, files{"a": "modified"})
	other.expect(Target{Staged: true}, files{})
}

func TestConflicts(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	l.commit("ours", files{"a": "2\n"})
	l.git("checkout", "-q", "main")
	l.commit("theirs", files{"a": "3\n"})
	_, err := l.try("", "merge", "feature")
	l.fails(err, "exit status 1")
	l.refuses(Target{Staged: true}, "unresolved conflicts")
	l.equal(strings.Contains(l.files(l.take(Target{}), Rules{})["a"].Diff, "+<<<<<<<"), true)
}

func TestLinkedWorktree(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	linked := &lab{TB: t, dir: must(filepath.EvalSymlinks(t.TempDir())), state: l.state}
	l.git("worktree", "add", "-q", "-b", "linked", linked.dir)
	l.git("config", "extensions.worktreeConfig", "true")
	l.git("config", "core.worktree", l.dir)
	l.write(files{"sibling": "1\n"})
	linked.write(files{"mine": "1\n"})
	l.equal(linked.expect(Target{}, files{"mine": "added"}).Dir, linked.dir)
}

func TestSparseCheckout(t *testing.T) {
	l := feature(t, files{"keep/a": "1\n", "away/b": "2\n"})
	l.git("sparse-checkout", "set", "--sparse-index", "keep")
	l.write(files{"keep/a": "one\n", "elsewhere/c": "3\n"})
	s := l.expect(Target{}, files{"keep/a": "modified", "elsewhere/c": "added"})
	l.equal(contents(must(s.Root(t.Context()))), files{"keep/a": "one\n", "away/b": "2\n", "elsewhere/c": "3\n"})
}

func TestPartialClone(t *testing.T) {
	origin := feature(t, files{"a": "1\n", "unfetched": "2\n"})
	origin.commit("work", files{"a": "one\n"})
	origin.git("config", "uploadpack.allowFilter", "true")
	l := origin.clone("--filter=blob:none", "--no-checkout")
	before := contents(l.path(".git"))
	s := l.expect(Target{Base: "origin/main", Head: "HEAD"}, files{"a": "modified"})
	l.equal(contents(must(s.Root(t.Context()))), files{"a": "one\n"})
	l.equal(string(must(s.Base.ReadFile("unfetched"))), "2\n")
	l.equal(contents(l.path(".git")), before)
}

func TestRepositoryIsOnlyRead(t *testing.T) {
	l := feature(t, files{"a": "1\n", "b": "2\n", "touched": "3\n"})
	l.git("config", "core.splitIndex", "true")
	l.git("config", "core.untrackedCache", "true")
	l.write(files{"staged": "4\n"})
	l.git("add", "staged")
	l.remove("b")
	l.write(files{"a": "one\n", "new": "5\n", "touched": "3\n",
		".git/hooks/post-index-change": "#!/bin/sh\necho >.git/hook-ran\n"})
	check(os.Chmod(l.path(".git/hooks/post-index-change"), 0o755))
	l.git("config", "core.fsmonitor", l.path(".git/hooks/post-index-change"))
	before := contents(l.dir)
	for _, target := range []Target{{}, {Staged: true}, {Commit: "HEAD"},
		{Patch: []byte("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n")}} {
		s := l.take(target)
		l.equal(len(l.files(s, Rules{})) > 0, true)
		must(s.Root(t.Context()))
		_, _, err := s.Checkout(t.Context())
		check(err)
	}
	l.equal(contents(l.dir), before)
}
