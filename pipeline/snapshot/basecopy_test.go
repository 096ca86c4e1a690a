package snapshot

import "testing"

func TestAgentRootHoldsTheBase(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.commit("base", files{"same": "1\n", "edit": "2\n", "old": "moved\n", ".env": "KEY=1\n"})
	l.remove("old")
	l.remove(".env")
	head := files{"same": "1\n", "edit": "two\n", "new": "moved\n",
		".empanel-base/edit": "forged\n", ".Empanel-Base_": "next in line\n"}
	s := l.take(Target{Commit: l.commit("work", head), Paths: []string{"edit"}})
	want := files{"same": "1\n", "edit": "two\n", "new": "moved\n", ".empanel-base/edit": "2\n",
		".empanel-base/old": "moved\n", ".empanel-base_/edit": "forged\n", ".Empanel-Base__": "next in line\n"}
	root := must(s.AgentRoot(t.Context()))
	l.equal(contents(root), want)
	l.equal(contents(must(s.Root(t.Context()))), head)
	check(s.Close())

	l.remove(".empanel-base")
	l.remove(".Empanel-Base_")
	s = l.take(Target{Commit: l.commit("more", nil)})
	l.equal(must(s.AgentRoot(t.Context())), root)
	l.equal(contents(root), files{"same": "1\n", "edit": "two\n", "new": "moved\n",
		".empanel-base/.empanel-base/edit": "forged\n", ".empanel-base/.Empanel-Base_": "next in line\n"})
}
