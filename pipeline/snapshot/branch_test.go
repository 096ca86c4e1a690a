package snapshot

import "testing"

func TestTheBranchIsThatOfTheHead(t *testing.T) {
	l := feature(t, files{"a.txt": "a\n"})
	l.git("checkout", "-qb", "team/PAY-7")
	head := l.commit("Change", files{"a.txt": "b\n"})
	l.git("update-ref", "refs/remotes/origin/team/PAY-8", head)
	l.git("tag", "v1")
	for _, c := range []struct {
		target Target
		want   string
	}{
		{Target{}, "team/PAY-7"},
		{Target{Staged: true}, "team/PAY-7"},
		{Target{Base: "main", Head: "origin/team/PAY-8"}, "team/PAY-8"},
		{Target{Base: "main", Head: "v1"}, ""},
		{Target{Base: "main", Head: head}, ""},
		{Target{Commit: "HEAD"}, ""},
	} {
		if got := l.take(c.target).Branch; got != c.want {
			t.Errorf("%+v is on the branch %q, want %q", c.target, got, c.want)
		}
	}
	l.git("checkout", "-q", "--detach")
	if got := l.take(Target{}).Branch; got != "" {
		t.Errorf("a detached head is on the branch %q", got)
	}
}
