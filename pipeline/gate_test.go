package pipeline_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/sdk"
)

func asGate(r *pipeline.Request) { r.Gate = true }

func TestAGateFollowsTheRulesOfTheTargetAndNotItsOtherCommits(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	l.git("checkout", "-qb", "feature")
	onMain := func(name, content string) (digest string) {
		l.git("checkout", "-q", "main")
		l.commit(map[string]string{name: content})
		l.git("checkout", "-q", "feature")
		request := l.request()
		request.Gate = true
		review := must(pipeline.Prepare(t.Context(), request))
		defer review.Close()
		return review.Digest()
	}
	digest := onMain("AGENTS.md", "FIRST-RULE")
	first := l.complete(asGate)
	l.contains(l.seen("review", "")[0].Text, "FIRST-RULE")
	l.lacks(text(first), "touches the rules")

	l.equal(onMain("other.py", "x = 1\n"), digest)
	l.equal(l.complete(asGate).Files, first.Files)
	l.equal(len(l.calls), 0)

	ruled := onMain("AGENTS.md", "SECOND-RULE")
	second := l.complete(asGate)
	l.contains(l.seen("review", "")[0].Text, "SECOND-RULE")
	if ruled == digest || second.Files[0].Fingerprint == first.Files[0].Fingerprint {
		t.Error("a new rule left the digest or a fingerprint as it was")
	}
	const dismissal = `{"version": 1, "0123456789ab": {"path": "pay.py", "title": "T", "reason": "R"}}`
	if onMain(dismissed.File, dismissal) == ruled {
		t.Error("a dismissal on the target left the digest as it was")
	}
}

func TestAGateReviewsANewVendoredFileAndUTF16(t *testing.T) {
	t.Parallel()
	l := newLab(t).quick()
	wide := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("value = 0\r\nwipe()\r\n"))
	l.write(map[string]string{"untouched.py": wide, "vendor/new.py": "NEW = 1\n"})
	l.script = says(map[string][]sdk.Finding{"quick-review": {{
		Path: "untouched.py", Line: 1, Title: "Wipes all", Evidence: "wipe()", Suggestion: "keep()",
		Severity: sdk.High, Confidence: 90,
	}}})
	result := l.complete(asGate)
	l.contains(l.seen("review", "")[0].Text, "NEW = 1", "2+ wipe()", "(modified, encoding was UTF-8, is now UTF-16LE,")
	l.contains(strings.Join(result.Notes, "\n"), "vendor/new.py (vendored)")
	f := result.Findings[0]
	l.equal([]any{f.Line, f.Anchored, f.Suggestion}, []any{2, true, ""})
}
