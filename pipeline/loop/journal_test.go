package loop

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline/config"
)

const journalEntry = `{"version":1,"job_id":"j","phase":"p","task_id":null,"category":"skip","severity":"info",` +
	`"claim":"C","impact":"I","plan_anchor":"A",` +
	`"evidence":[{"kind":"file_line","summary":"S","path":"a.py","lines":"1-10"}],"created_at":"2026-01-31T12:00:00Z"}`

func TestJournalDigest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "deviations.jsonl")
	digest := func(lines ...string) (string, []string, error) {
		_ = os.WriteFile(path, []byte("\uFEFF"+strings.Join(lines, "\r\n")), 0o600)
		return digestJournal(path)
	}
	if text, _, err := digestJournal(path); text != "" || err != nil {
		t.Errorf("no journal yet: %q, %v", text, err)
	}
	critical := strings.NewReplacer(`"info"`, `"critical"`, "null", `"T1"`).Replace(journalEntry)
	text, skipped, _ := digest(journalEntry, "", "{", strings.Replace(journalEntry, `"phase"`, `"more":1,"phase"`, 1),
		strings.Replace(journalEntry, `,"lines":"1-10"`, "", 1), critical)
	const body = "\n  Claim: C\n  Evidence: file_line a.py:1-10: S\n  Impact: I\n"
	if text != "- T1, skip, critical"+body+"- repo-wide, skip, info"+body ||
		len(skipped) != 3 || !strings.HasPrefix(skipped[2], "Line 5 ") {
		t.Errorf("got %q, skipped %q", text, skipped)
	}
	if text, _, _ := digest(strings.Repeat(journalEntry+"\n", 60)); strings.Count(text, "Claim") != 50 ||
		!strings.HasSuffix(text, "[deviation digest truncated]\n") {
		t.Errorf("a long journal gave %q", text)
	}
	if _, _, err := digest(strings.Repeat(journalEntry+"\n", 2000)); err == nil {
		t.Error("a journal over the limit was read")
	}
}

func TestAStateOfVersion1Opens(t *testing.T) {
	sample, _ := os.ReadFile("testdata/state-v1.json")
	s, err := parseState(sample)
	if err != nil || s.result().Status != FixRequired ||
		s.Findings[0].Title != "Real" || s.FixGroups[0].Files[0] != "a.py" {
		t.Errorf("got %+v, %v", s, err)
	}
	// Its seal is a digest of these bytes, so a new field must be left out when it is empty.
	var compact bytes.Buffer
	if again, _ := json.Marshal(s); json.Compact(&compact, sample) != nil || string(again) != compact.String() {
		t.Errorf("it is written back as %s", again)
	}
}

func TestASubjectOfVersion1Opens(t *testing.T) {
	var w workspace
	if err := readRecord("testdata/fix-v1.json", &w.record); err != nil || w.record.Subject != "the branch main" {
		t.Errorf("got %+v, %v", w.record, err)
	}
}

func TestAFrozenConfigOfVersion1Opens(t *testing.T) {
	resumed := turn{file: &stateFile{home: "testdata"}, state: &State{Config: "frozen-v1"}, config: &config.Config{}}
	if err := resumed.thaw(); err != nil {
		t.Fatal(err)
	}
	c, err := resumed.config.Complete()
	if err != nil || c.Reviewers["quick-review"].Prompt != "Find bugs." || len(c.Stages) != 4 ||
		c.Loop.MaxAttempts != 3 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func FuzzInput(f *testing.F) {
	sample, _ := os.ReadFile("testdata/state-v1.json")
	f.Add(sample)
	f.Add([]byte(journalEntry))
	f.Add([]byte(`{"plan_path":"/","execution_root":"/","changed_files":["a"],"language":"go",` +
		`"recipe_list":[],"skip_code_review":false,"prior_review_notes":{},"verification":{"passed":true}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if in, err := parseInput(data); err == nil &&
			(*in.SkipCodeReview || len(in.ChangedFiles) == 0 ||
				in.Verification != nil && in.Verification.Passed == nil) {
			t.Errorf("bad input was taken: %+v", in)
		}
		_, _ = parseDeviation(string(data))
		if s, err := parseState(data); err == nil {
			if s.conclude(); s.result().Status == Clean && len(s.with(fixRequired)) > 0 {
				t.Error("clean with an open finding")
			}
		}
	})
}
