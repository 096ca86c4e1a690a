package snapshot

import (
	"strings"
	"testing"
)

func both(top, bottom string) string { return top + "\n" + numbered("line", 9) + bottom + "\n" }

// diverged has feature and main disagree on the top of a file, whose bottom main also edits.
func diverged(t *testing.T) *lab {
	l := feature(t, files{"both": both("top", "bottom")})
	l.commit("mine", files{"mine": "m\n", "both": both("MINE", "bottom")})
	l.git("checkout", "-q", "main")
	l.commit("theirs", files{"theirs": "t\n", "both": both("THEIRS", "OTHER")})
	l.git("checkout", "-q", "feature")
	return l
}

func TestTheOtherSideIsLeftOutAndResolutionsAreNot(t *testing.T) {
	t.Parallel()
	for _, op := range []string{opMerge, opRebase, opPick} {
		t.Run(op, func(t *testing.T) {
			l := diverged(t)
			_, err := l.try("", op, "main")
			l.fails(err, "exit status 1")
			l.git("add", "-A")
			l.equal(strings.Contains(l.files(l.take(Target{Staged: true}), Rules{})["both"].Diff, "\n+<<<<<<< "), true)

			l.write(files{"both": both("RESOLVED", "OTHER")})
			l.git("add", "-A")
			staged := files{"both": "modified"}
			if op == opRebase {
				staged["mine"] = "added"
			}
			for _, s := range []*Snapshot{
				l.expect(Target{}, files{"mine": "added", "both": "modified"}), l.expect(Target{Staged: true}, staged),
			} {
				diff := l.files(s, Rules{Gate: true})["both"].Diff
				l.equal(strings.Contains(diff, "+RESOLVED"), true)
				l.equal(strings.Contains(diff, "OTHER"), false)
			}
		})
	}
}

func TestAnotherBranchIsLeftOutButNotByAGate(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	l.commit("mine", files{"mine": "m\n"})
	for _, name := range []string{"one", "two"} {
		l.git("checkout", "-qb", name, "main")
		l.commit(name, files{name: name})
	}
	l.git("checkout", "-q", "feature")
	l.git("merge", "-q", "--no-commit", "one", "two")
	staged := l.expect(Target{Staged: true}, files{})
	l.equal(staged.Tip.Exists("one"), false)
	s := l.expect(Target{}, files{"mine": "added"})
	l.equal(strings.Contains(s.Description, "without what the unfinished merge brings in"), true)
	_, err := s.Files(t.Context(), Rules{Gate: true})
	l.fails(err, "a gate cannot leave out what it brings in")

	l.git("reset", "-q", "--hard")
	l.write(files{"staged": "s\n"})
	l.git("add", "-A")
	l.git("revert", "-n", "HEAD")
	l.expect(Target{Staged: true}, files{"staged": "added"})
}

func TestSidesThatCannotBeToldApartAreRefused(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	l.commit("first", files{"a": "2\n"})
	l.git("checkout", "-qb", "other")
	l.commit("picked", files{"a": "3\n"})
	l.git("checkout", "-q", "feature")
	l.commit("second", files{"a": "4\n"})
	_, err := l.try("", "cherry-pick", "other")
	l.fails(err, "exit status 1")
	l.refuses(Target{}, `cannot be told from the other side's in "a"; finish it first, or review your resolutions`)
}
