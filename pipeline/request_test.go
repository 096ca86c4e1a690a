package pipeline_test

import (
	"os"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

func (l *lab) byHand(stages ...config.Stage) pipeline.Request {
	request := l.request()
	request.Config = &config.Config{
		Agent: config.Agent{Executor: "puppet"}, Plugins: request.Config.Plugins, Stages: stages,
		Reviewers: map[string]config.Reviewer{"mine": {Prompt: "Look."}},
	}
	return request
}

func TestAConfigBuiltByHandGetsTheDefaults(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	doubtful := at(5, "Doubtful")
	doubtful.Confidence = 79
	l.script = says(map[string][]sdk.Finding{"mine": {at(3, "Discount"), doubtful}})
	request := l.byHand(config.Stage{Kind: config.Review})
	result := must(pipeline.Run(t.Context(), request))
	l.equal([]any{result.Status, titles(result.Findings), titles(result.Dropped)},
		[]any{pipeline.Complete, []string{"Discount"}, []string{"Doubtful"}})
	l.equal(request.Config.Stages, []config.Stage{{Kind: config.Review}})

	request = l.byHand(config.Stage{Kind: config.Review}, config.Stage{Kind: config.Validate})
	l.equal(len(must(pipeline.Run(t.Context(), request)).Findings), 2)
}

func TestAConfigBuiltByHandThatCannotRunIsAnError(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	empty := l.request()
	empty.Config = &config.Config{}
	for want, request := range map[string]pipeline.Request{
		"no reviewer and no stage":     empty,
		"list at least {kind: review}": l.byHand(),
		`did you mean "review"`:        l.byHand(config.Stage{Kind: "rewiev"}),
		"no reviewer would run":        l.byHand(config.Stage{Kind: config.Summary}),
		"needs a Snapshot":             {},
	} {
		if _, err := pipeline.Run(t.Context(), request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	l.equal(len(l.calls), 0)
}

func TestTwoChangesOfOneLengthHaveTwoDigests(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	digest := func(files map[string]string) string {
		l.write(files)
		review := must(pipeline.Prepare(t.Context(), l.request()))
		defer review.Close()
		return review.Digest()
	}
	first := digest(nil)
	if again := digest(nil); again != first {
		t.Errorf("one change has the digests %s and %s", first, again)
	}
	if other := digest(map[string]string{"pay.py": strings.Replace(pay, "/ 10", "/ 99", 1)}); other == first {
		t.Errorf("two changes share the digest %s", first)
	}
}

func TestAFailureWithNoTextHasACause(t *testing.T) {
	t.Parallel()
	for _, message := range []string{"", " \n"} {
		l := newLab(t).quick()
		l.script = func(call) *move { return &move{Failure: &sdk.Failure{Message: message, Permanent: true}} }
		l.contains(l.failure(l.run()).Error, "gave no reason")
	}
}

func TestAJudgeNeedsNoStageAndSeesNoDiff(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	request, findings := l.byHand(), []pipeline.Finding{{ID: "a", Finding: at(3, "Discount")}}
	l.equal(must(pipeline.Judge(t.Context(), request, "Is it so?", 50, nil)), pipeline.Judgement{})
	l.equal(len(must(pipeline.Judge(t.Context(), request, "Is it so?", 50, findings)).Confidence), 1)
	l.contains(l.calls[0].Text, "Is it so?")
	l.lacks(l.calls[0].Text, "return round(amount)")

	l.script = func(call) *move { return &move{Text: "Perhaps."} }
	judgement, err := pipeline.Judge(t.Context(), request, "And now?", 50, findings)
	l.contains(err.Error(), "judge failed (invalid_output)")
	l.equal([]int{len(judgement.Confidence), len(judgement.Executions), len(l.calls)}, []int{0, 2, 3})
	l.equal(len(must(os.ReadDir(l.state+"/runs"))), 0)
}
