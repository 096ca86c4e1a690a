package snapshot

import "testing"

func TestWorkInsideASubmoduleIsListed(t *testing.T) {
	l := feature(t, files{"a": "1\n"})
	lib, deep := &lab{TB: t, dir: l.path("lib")}, &lab{TB: t, dir: l.path("lib/deep")}
	for _, inner := range []*lab{deep, lib} {
		l.git("init", "-q", "--template=", inner.dir)
		inner.commit("first", files{"code": "1\n"})
	}
	l.commit("add", nil)
	l.git("config", "diff.ignoreSubmodules", "all")
	l.write(files{"lib/code": "2\n", "lib/new": "1\n", "lib/deep/code": "2\n"})
	const skip = "uncommitted in a submodule; review it with -C lib"
	want := files{"lib/code": skip, "lib/new": skip, "lib/deep/code": skip + "/deep"}
	l.equal(l.expect(Target{Base: "HEAD"}, want).HeadCommit != "", true)

	lib.git("commit", "-q", "--allow-empty", "-m", "moved")
	want["lib"] = "modified"
	l.expect(Target{Base: "HEAD"}, want)
}
