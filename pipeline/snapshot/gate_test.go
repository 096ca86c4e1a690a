package snapshot

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

var gate = Rules{Gate: true}

func repeated(format string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func TestAGateSkipsANewFileOnlyIfTheTargetHasItsLike(t *testing.T) {
	l := feature(t, files{
		"vendor/old.min.js": "1\n", "vendor/moved.go": numbered("m", 9), "vendor/out.go": numbered("o", 99),
		"go.sum": "2\n", "link_pb2.py": "-> go.sum", "mock.go": header + numbered("k", 9),
		".gitattributes": "named/** linguist-vendored\n",
	})
	l.git("checkout", "-q", "main")
	l.commit("later", files{"api/a.pb.go": "3\n", "mock.go": numbered("k", 9)})
	l.git("checkout", "-q", "feature")
	l.remove("vendor/moved.go")
	l.remove("vendor/out.go")
	l.write(files{
		"vendor/new/a.go": "a\n", "b/x.pb.gw.go": "b\n", "tools/go.sum": "c\n", "named/third_party/d": "d\n",
		"web/vendor/e.go": "e\n", "x_pb2.py": "f\n", "app.min.js": "g\n", "yarn.lock": "h\n", "new.go": header,
		"node_modules/moved.go": numbered("m", 10), "out.go": header + numbered("o", 99), "link_pb2.py": "i\n",
		"mock.go": header + numbered("k", 10), "Cargo.lock": repeated("run(%d)\n", 5000),
		"package-lock.json": "[" + repeated("%d,\n", 20000) + "0]",
	})
	got := files{}
	for name, f := range l.files(l.take(Target{}), gate) {
		if got[name] = f.Skip; f.Diff != "" {
			got[name] = "not " + f.Doubted
		}
	}
	l.equal(got, files{
		"vendor/new/a.go": skipVendored, "b/x.pb.gw.go": skipGenerated, "tools/go.sum": skipLock,
		"named/third_party/d": skipVendored, "package-lock.json": skipLock,
		"web/vendor/e.go": "not vendored", "node_modules/moved.go": "not vendored",
		"x_pb2.py": "not generated", "app.min.js": "not generated", "new.go": "not generated",
		"out.go": "not generated", "link_pb2.py": "not generated", "mock.go": "not generated",
		"yarn.lock": "not lock file", "Cargo.lock": "not lock file",
	})
}

func TestABulkyLockHasItsFormat(t *testing.T) {
	for name, entry := range map[string]string{
		"go.sum":          "example.com/m%d v1.2.3-0.1+incompatible/go.mod h1:a+b/c=\n",
		"Cargo.lock":      "[[package]]\nname = \"c%d\"\n",
		"pnpm-lock.yaml":  "'@a/b@1.%d(c@2)':\n  resolution: {integrity: sha512-a+b==}\n",
		"Gemfile.lock":    "GEM\n  remote: https://example.com/\n  specs:\n    a-%d (1.2)\n      b (~> 1, >= 1.2)\n\n",
		"mix.lock":        "  \"a%d\": {:hex, :a, \"1.0\", [:mix], [], \"hexpm\"},\n",
		"gradle.lockfile": "com.example:a:1.%d=compileClasspath,runtimeClasspath\n",
		"yarn.lock": "\"@a/b@^1.%d\", c@~2:\n  version \"1.0\"\n  integrity sha512-a+b==\n" +
			"  dependencies:\n    \"@d/e\" \"^1\"\n\n",
	} {
		text := repeated(entry, 2000)
		if !isBulkyLock(name, []byte(text)) || isBulkyLock(name, []byte(text+"system(input())\n")) ||
			isBulkyLock(name, []byte(repeated(entry, 2))) {
			t.Errorf("%s is misjudged", name)
		}
	}
}

func TestAGateDoesNotPassWhatItCannotRead(t *testing.T) {
	l := feature(t, files{
		"grown": "1\n", "lfs": "2\n", "opaque": "3\n", "padded": "4\n", "empty.png": "", "old.ts": binary + "\xff",
		"bare.ps1": wide("rm a\n")[2:], "accent.ps1": wide("rm a\n")[2:] + "\xe9\x00", "old.png": binary,
	})
	l.write(files{
		"lfs": pointer, "opaque": binary + "\xfe", "new.py": binary + "\xfd", "setup": "#!/bin/sh\n\xff" + binary,
		"padded": binary + "4", "padded.js": binary + "5", "fake": pointer + "rm -r ~\n",
		"empty.png": binary + "\xfc", "old.ts": binary + "\xfb", "new.png": binary, "new.pt": pointer + "\n",
		"bare.ps1": wide("rm b\n")[2:], "accent.ps1": wide("rm b\n")[2:] + "\xe9\x00", "old.png": binary + "6",
	})
	check(os.Truncate(l.path("grown"), maxFileBytes+1))
	l.git("add", "-A")
	s := l.take(Target{})
	_, err := s.Files(t.Context(), gate)
	l.equal(errors.Is(err, ErrUnreadable), true)
	hidden := []string{"accent.ps1", "grown", "lfs", "new.py", "opaque", "setup"}
	want := files{
		"padded": "modified", "padded.js": "added", "fake": "added", "bare.ps1": "modified", "old.png": skipBinary,
		"empty.png": skipWasText, "old.ts": skipBinary, "new.png": skipBinary, "new.pt": skipLFS,
	}
	for _, name := range hidden {
		l.fails(err, `"`+name+`": `)
		want[name] = skipExcluded
	}
	l.expectUnder(s, Rules{Gate: true, Exclude: hidden}, want)
	l.equal(l.files(s, Rules{Gate: true, Exclude: hidden})["bare.ps1"].Diff[:16], "@@ -1,2 +1,2 @@\n")
}

// wide is ASCII text in UTF-16LE.
func wide(text string) string {
	return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

func TestTextWithAByteOrderMarkIsReviewed(t *testing.T) {
	l := feature(t, files{"edited": wide("a\nb\n"), "recoded": "c\n", "gone": wide("Bye\n"), "kept": wide("e\n")})
	l.remove("gone")
	l.write(files{"edited": wide("a\nB\n"), "recoded": wide("c\n")})
	s := l.take(Target{})
	got := files{}
	for name, f := range l.files(s, gate) {
		got[name] = f.Remark + "\n" + f.Diff
	}
	l.equal(got, files{
		"edited":  "decoded from UTF-16LE\n@@ -1,2 +1,2 @@\n a\n-b\n+B\n",
		"gone":    "decoded from UTF-16LE\n@@ -1 +0,0 @@\n-Bye\n",
		"recoded": "encoding was UTF-8, is now UTF-16LE\n",
	})
	l.equal(contents(must(s.AgentRoot(t.Context()))), files{
		"edited": "a\nB\n", "recoded": "c\n", "kept": "e\n",
		BaseFolder + "/edited": "a\nb\n", BaseFolder + "/recoded": "c\n", BaseFolder + "/gone": "Bye\n",
	})
	l.equal(contents(must(s.Root(t.Context())))["edited"], wide("a\nB\n"))
}
