package snapshot

import "testing"

func TestTheTipIsThatOfTheTarget(t *testing.T) {
	l := feature(t, files{"rule": "old", "gen/a": "1\n"})
	l.commit("work", files{"gen/a": "2\n"})
	l.git("checkout", "-q", "main")
	l.commit("rule", files{"rule": "new", ".gitattributes": "gen/** linguist-generated\n"})
	l.git("checkout", "-q", "feature")
	rule := func(l *lab, target Target) string { return string(must(l.take(target).Tip.ReadFile("rule"))) }
	for _, target := range []Target{{}, {Base: "main"}, {Head: "feature"}} {
		l.equal(rule(l, target), "new")
	}
	for _, target := range []Target{{Base: "main~"}, {Commit: "HEAD"}, {Staged: true}} {
		l.equal(rule(l, target), "old")
	}
	s := l.expect(Target{}, files{"gen/a": "modified"})
	l.expectUnder(s, Rules{Gate: true}, files{"gen/a": skipGenerated})

	c := l.clone()
	c.git("branch", "main", "origin/main~")
	c.git("remote", "set-head", "origin", "main")
	l.equal(rule(c, Target{}), "new")
	for start, want := range map[string]string{"origin/main": "local", "origin/main~": "new"} {
		c.git("checkout", "-qB", "main", start)
		c.commit("local", files{"rule": "local"})
		c.git("checkout", "-q", "feature")
		l.equal(rule(c, Target{}), want)
	}
}
