package pipeline

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/pipeline/internal/caller"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/store"
)

// within reports whether all of a sample is still in what was read from it. New fields may be added.
func within(sample, read any) bool {
	switch s := sample.(type) {
	case map[string]any:
		r, _ := read.(map[string]any)
		for key, value := range s {
			if !within(value, r[key]) {
				return false
			}
		}
		return true
	case []any:
		r, _ := read.([]any)
		return slices.EqualFunc(s, r, within)
	}
	return sample == read
}

func TestARunAndACallOfVersion1OpenWhole(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/state")); err != nil {
		t.Fatal(err)
	}
	ids, _ := Runs(dir)
	run, err := LoadRun(dir, ids[0])
	if err != nil {
		t.Fatal(err)
	}
	var sample, read any
	saved, _ := os.ReadFile(dir + "/runs/" + ids[0] + ".json")
	again, _ := json.Marshal(run)
	if json.Unmarshal(saved, &sample) != nil || json.Unmarshal(again, &read) != nil ||
		!within(sample, read) || len(run.Findings) != 2 {
		t.Errorf("some of the run was lost:\n%s", cmp.Diff(sample, read))
	}

	calls, _ := os.ReadDir(dir + "/calls")
	var call caller.SavedCall
	key := strings.TrimSuffix(calls[0].Name(), ".json")
	if !store.Store(dir).LoadCall(key, &call) || !call.Execution.OK || call.Text == "" {
		t.Errorf("the call was read as %+v", call)
	}
}

func TestTheFinishedShardsOfVersion1OpenWhole(t *testing.T) {
	const id = "20261231-030215-627hq3"
	var shards record.Result
	var sample, read any
	saved, _ := os.ReadFile("testdata/state/runs/" + id + ".shards")
	err := errors.Join(json.Unmarshal(saved, &sample), store.Store("testdata/state").LoadShards(id, &shards))
	if again, _ := json.Marshal(shards); err != nil || json.Unmarshal(again, &read) != nil || !within(sample, read) {
		t.Errorf("some of them were lost (%v):\n%s", err, cmp.Diff(sample, read))
	}
}

// A running workflow holds these from the release that began it.
func TestADriversValuesOfVersion1OpenWhole(t *testing.T) {
	for sample, value := range map[string]any{
		`{"result":{"status":"planned"},"next":2,"capacity":9,"models":{"a":{"id":"m"}},` +
			`"summaries":[{"files":[1],"text":"S"}],` +
			`"candidates":[{"id":"a"}],"dropped":[{"id":"b"}],"carried":[{"id":"c"}]}`: &State{},
		`{"stage":1,"label":"L","shard":2,"shards":3,"share":{"max_tokens":4},"pieces":[{"file":1,"from":2,"to":3}],` +
			`"margin":5,"summary":"S","findings":[{"id":"a"}],"default_model":"m"}`: &Unit{},
		`{"executions":[{"ok":true}],"failure":{"error":"E"},"notes":["N"],"done":true,"summary":"S",` +
			`"findings":[{"id":"a"}],"verdicts":[{"id":"a","reason":"R","fixed":true,` +
			`"confidence":80,"duplicate_of":"b","depends_on":["c"],"needs_decision":"Q"}]}`: &UnitResult{},
	} {
		var want, read any
		err := errors.Join(json.Unmarshal([]byte(sample), &want), json.Unmarshal([]byte(sample), value))
		if again, _ := json.Marshal(value); err != nil || json.Unmarshal(again, &read) != nil || !within(want, read) {
			t.Errorf("some of a %T was lost (%v): %s", value, err, again)
		}
	}
}
