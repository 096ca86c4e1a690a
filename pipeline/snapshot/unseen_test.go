package snapshot

import (
	"fmt"
	"strings"
	"testing"
)

func TestDifferencesThatDoNotPrintAreShown(t *testing.T) {
	const toCRLF, others = "line ends were LF, are now CRLF on every line; only ", "other edits are shown"
	const toLF = "line ends were CRLF, are now LF on every line; only "
	cases := map[string]struct{ before, after, remark, rows string }{
		"crlf":      {"a\r\nb\r\n", "a\r\nc\r\n", "", " a\r|-b\r|+c\r"},
		"converted": {"a\nb\n", "a\r\nc\r\n", toCRLF + others, " a\r|-b\r|+c\r"},
		"back":      {"a\r\nb\r\n", "a\nc\n", toLF + others, " a|-b|+c"},
		"#!":        {"#!/x\na\n", "#!/x\r\na\r\n", toCRLF + "the #! line and " + others, "-#!/x|+#!/x\r| a\r"},
		"one CRLF":  {"a\nb\nc\n", "a\nb\r\nc\n", "line ends were LF, are now mixed", " a|-b|+b⟦CRLF⟧\r| c"},
		"one LF":    {"a\r\nb\n", "a\r\nb\r\n", "line ends were mixed, are now CRLF", " a\r|-b⟦LF⟧|+b\r"},
		"was mixed": {"a\r\nb\nc\n", "a\r\nb\nd\n", "", " a\r| b|-c|+d"},
		"lone CR":   {"ab\n", "a\rb\r\r\n", toCRLF + others, "-ab\r|+a⟦U+000D⟧b⟦U+000D⟧\r"},
		"last CR":   {"a", "a\r", "", `-a|\|+a⟦U+000D⟧|\`},
		"lost end":  {"a\n", "a", "the newline at the end of the file was removed", `-a|+a|\`},
		"new BOM":   {"a\n", "\uFEFFa\n", "encoding was UTF-8, is now UTF-8 with BOM", "-a|+⟦U+FEFF⟧a"},
		"kept BOM":  {"\uFEFFa\n", "\uFEFFb\n\uFEFFc\n", "", "-\uFEFFa|+\uFEFFb|+⟦U+FEFF⟧c"},
		"latin":     {"\xe9\n\xe8\n", "\xe9\n\xe7\n", "", " \uFFFD|-⟦0xE8⟧|+⟦0xE7⟧"},
		"script":    {"a\r\n", "#!/bin/sh\r\n", "line ends are CRLF", "-a\r|+#!/bin/sh\r"},
	}
	before, after := files{"pure": "a\nb\n"}, files{"pure": "a\r\nb\r\n"}
	for name, c := range cases {
		before[name], after[name] = c.before, c.after
	}
	l := feature(t, before)
	l.write(after)
	s := l.take(Target{})
	got := l.files(s, Rules{Spell: true})
	short := strings.NewReplacer("\n", "|", " No newline at end of file", "")
	for name, c := range cases {
		_, rows, _ := strings.Cut(got[name].Diff, "\n")
		l.equal([]string{name, got[name].Remark, short.Replace(rows)}, []string{name, c.remark, c.rows + "|"})
	}
	l.equal([]string{got["pure"].Skip, got["pure"].Diff, got["pure"].Remark}, []string{"", "", toCRLF + others})
	l.equal(l.files(s, Rules{})["latin"].Diff, "@@ -1,2 +1,2 @@\n \uFFFD\n-\uFFFD\n+\uFFFD\n")
}

func TestAModeIsNamed(t *testing.T) {
	l := feature(t, files{"old.sh": numbered("echo", 9), "link": "text\n"})
	l.remove("old.sh")
	l.commit("work", files{"moved.sh": numbered("echo", 10), "new.sh": "new\n", "link": "-> text"})
	l.git("update-index", "--chmod=+x", "moved.sh", "new.sh")
	l.git("commit", "-qm", "modes")
	got := l.files(l.take(Target{Head: "HEAD"}), Rules{})
	const was = "was a file that is not executable (mode 100644), is now "
	l.equal(got["moved.sh"].Remark, was+"an executable file (mode 100755)")
	l.equal(got["link"].Remark, was+"a symlink (mode 120000)")
	l.equal(got["new.sh"].Remark, "executable (mode 100755)")
}

func book(code, output, kernel string) string {
	return fmt.Sprintf(`{"cells": [{"cell_type": "code", "outputs": [%q],
"source": [
"import x\n",
%q]},
{"cell_type": "markdown",
"source": [
"Text"]}], "metadata": {"kernelspec": {"name": %q}}}`, output, code, kernel)
}

func TestANotebookIsShownAsItsCells(t *testing.T) {
	same := book("a", "1", "py")
	l := feature(t, files{
		"edited.ipynb": same, "rerun.ipynb": same, "kernel.ipynb": same, "broken.ipynb": same, "mended.ipynb": "{\n",
	})
	l.write(files{
		"edited.ipynb": "\n" + book("b", "2", "py"), "rerun.ipynb": book("a", "2", "py"), "mended.ipynb": same,
		"kernel.ipynb": book("a", "1", "sh"), "broken.ipynb": same + "\n=======\n",
		"large.ipynb": book("c", strings.Repeat("A", maxFileBytes), "py"),
	})
	got := l.files(l.take(Target{}), Rules{Gate: true})
	l.equal(got["edited.ipynb"].Diff, "@@ -2,3 +3,3 @@\n ⟦code cell⟧\n import x\n-a\n+b\n"+
		"@@ -6,2 +7,2 @@\n ⟦markdown cell⟧\n Text\n")
	const whole = "@@ -0,0 +2,3 @@\n+⟦code cell⟧\n+import x\n+%s\n@@ -0,0 +6,2 @@\n+⟦markdown cell⟧\n+Text\n"
	l.equal(got["large.ipynb"].Diff, fmt.Sprintf(whole, "c"))
	l.equal(got["mended.ipynb"].Diff, fmt.Sprintf(whole, "a"))
	l.equal(got["rerun.ipynb"].Skip, skipOutputs)
	l.equal(strings.HasSuffix(got["kernel.ipynb"].Remark, `the kernel was "py", is now "sh"`), true)
	l.equal(strings.Contains(got["broken.ipynb"].Diff, "\n \"source\": [\n"), true)
}
