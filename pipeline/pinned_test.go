package pipeline_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/sdk"
)

var repin = flag.Bool("repin", false, "write testdata/pinned.txt anew")

// pinnedLab has every part of a prompt, on two shards. Nothing in its config differs between runs.
func pinnedLab(t *testing.T) *lab {
	l := newLab(t)
	t.Setenv("PUPPET_URL", l.url)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	l.commit(map[string]string{"AGENTS.md": "Money is in cents.\n", "db/AGENTS.md": "Migrations roll back.\n"})
	l.write(map[string]string{"db/up.sql": strings.Repeat("insert into prices values (1, 100);\n", 80)})
	l.config = obj{
		"plugins":          obj{"puppet": obj{"command": []string{must(os.Executable()), "puppet"}}},
		"max_shard_tokens": 1400,
		"instructions":     []obj{{"text": "Be brief."}, {"paths": []string{"db/**"}, "text": "Mind the locks."}},
		"reviewers":        obj{"second": obj{"prompt": "Look again.", "paths": []string{"*.py"}}},
		"stages": []obj{
			{"kind": "summary"}, {"kind": "review"},
			{"kind": "review", "reviewers": []string{"second"}, "see_findings": true, "prompt": "Be strict."},
			{"kind": "validate", "threshold": 70},
		},
	}
	reviewers := says(map[string][]sdk.Finding{
		"bug-review #1": {at(3, "Discount is ten times too large")},
		"bug-review #2": {at(3, "discount is ten times too large."), at(5, "Returns None")},
		"second":        {at(6, "Rounds cents away")},
	})
	l.script = func(c call) *move {
		switch {
		case c.Label == "second" && c.Purpose == "run":
			return &move{Text: "No JSON here."}
		case c.Kind == "validate" && c.Purpose == "run":
			return &move{Text: `{"verdicts": []}`}
		}
		return reviewers(c)
	}
	return l
}

// Saved calls, dismissals, incremental reviews and running workflows all outlive a release, and
// find their own by these values. A change to one costs every user, so it must be made on purpose.
func TestPromptsKeysAndIdsStayAsTheyAre(t *testing.T) {
	l := pinnedLab(t)
	earlier := []pipeline.Finding{{ID: "earlier", Finding: at(2, "Sums twice")}}
	background := func(r *pipeline.Request) {
		r.Context, r.Recheck = []pipeline.Context{{Title: "Plan", Text: "Add discounts."}}, earlier
	}
	result := l.complete(background)
	_, _, err := pipeline.Score(t.Context(), l.request(), earlier)
	must(0, err)
	judging := l.request()
	judging.Config.Stages = []config.Stage{{Name: "judge", Kind: config.Validate, Prompt: "Same?", Threshold: new(80)}}
	_, _, err = pipeline.Score(t.Context(), judging, earlier)
	must(0, err)
	fixer := must(pipeline.NewFixer(t.Context(), l.request()))
	fixer.Run(t.Context(), pipeline.Fix{Label: "g1", Prompt: "Mend it.", Files: []string{"pay.py"}, Root: t.TempDir()})

	pins := []string{"fingerprint " + result.Fingerprint, "diffs " + result.Change.DiffID}
	for _, c := range l.calls {
		pins = append(pins, fmt.Sprintf("prompt %s, %s, %s: %.8x", c.Kind, c.Label, c.Purpose, sha256.Sum256([]byte(c.Text))))
	}
	for _, name := range must(filepath.Glob(filepath.Join(l.state, "calls", "*.json"))) {
		pins = append(pins, "key "+filepath.Base(name))
	}
	for _, f := range result.Findings {
		pins = append(pins, fmt.Sprintf("finding %s at %s: %s", f.ID, f.Place, f.Title))
	}
	for _, f := range result.Files {
		pins = append(pins, fmt.Sprintf("file %s: %s", f.Path, f.Fingerprint))
	}
	request := l.request()
	request.Builtins = map[string][]string{"puppet": request.Config.Plugins["puppet"].Command, "prompt": builtins["prompt"]}
	request.Config.Plugins = nil // Its path differs between runs.
	review := must(pipeline.Prepare(t.Context(), request))
	defer review.Close()
	pins = append(pins, "digest "+review.Digest()[:16])

	slices.Sort(pins)
	if *repin {
		must(0, os.WriteFile("testdata/pinned.txt", []byte(strings.Join(pins, "\n")+"\n"), 0o644))
	}
	l.equal(pins, strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/pinned.txt")))), "\n"))
}
