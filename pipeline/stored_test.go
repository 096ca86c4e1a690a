package pipeline

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
	if json.Unmarshal(saved, &sample) != nil || json.Unmarshal(again, &read) != nil || !within(sample, read) || len(run.Findings) != 2 {
		t.Errorf("some of the run was lost:\n%s", cmp.Diff(sample, read))
	}

	calls, _ := os.ReadDir(dir + "/calls")
	var call savedCall
	if key := strings.TrimSuffix(calls[0].Name(), ".json"); !store.Store(dir).LoadCall(key, &call) || !call.Execution.OK || call.Text == "" {
		t.Errorf("the call was read as %+v", call)
	}
}
