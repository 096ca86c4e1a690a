package pipeline_test

import (
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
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
	if onMain(dismissed.File, `{"version": 1, "0123456789ab": {"path": "pay.py", "title": "T", "reason": "R"}}`) == ruled {
		t.Error("a dismissal on the target left the digest as it was")
	}
}
