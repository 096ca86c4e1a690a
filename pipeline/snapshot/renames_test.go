package snapshot

import (
	"fmt"
	"strings"
	"testing"
)

func TestAMovePastGitsLimitIsStillRenames(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	var script strings.Builder
	add := func(name, text string) {
		fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s\n", name, len(text), text)
	}
	want := files{"gone": "deleted", "fresh": "added"}
	for _, side := range []string{"old", "new"} {
		script.WriteString("commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\ndeleteall\n")
		for i := range renameLimit + 50 {
			// Some have only their text to go by, and the others only their folder.
			text := numbered("licence", 8) + "package " + side + "\n"
			from, to := fmt.Sprintf("old/%d/index", i), fmt.Sprintf("new/%d/index", i)
			if i%2 == 0 {
				text, to = text+numbered(fmt.Sprint("own", i), 2), fmt.Sprintf("new/file%d", i*7)
			}
			add(files{"old": from, "new": to}[side], text)
			want[to] = "renamed" + from
		}
		add(files{"old": "gone", "new": "fresh"}[side], "licence 0\n"+numbered(side, 9))
	}
	l.feed(script.String(), "fast-import", "--quiet")
	got := files{}
	for _, c := range l.take(Target{Commit: "main"}).manifest {
		got[c.path] = c.kind + c.oldPath
	}
	l.equal(len(got), len(want))
	for name := range want {
		l.equal(got[name], want[name])
	}
}

func TestAMoveToOrFromASkippedPlaceIsMoreThanAMove(t *testing.T) {
	l := feature(t, files{"a": "1\n", "b": "2\n", "vendor/c": "3\n", "d": "-> a"})
	l.write(files{"src/a": "1\n", "node_modules/b": "2\n", "src/c": "3\n", "src/d": "-> a"})
	l.git("rm", "-q", "a", "b", "vendor/c", "d")
	s := l.take(Target{})
	for _, rules := range []Rules{{}, gate} {
		for name, f := range l.files(s, rules) {
			l.equal([]any{name, f.Change, f.Skip, f.OnlyMoved}, []any{name, "renamed", "", name == "src/a"})
		}
	}
}
