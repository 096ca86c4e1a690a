// Package streamtest fuzzes the readers of agents' event streams.
package streamtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// Fuzz mutates the captures under testdata. The reader gets their events and a process that has
// nothing to say. It must not panic, nor succeed with no text or on a stream that lacks the word end.
func Fuzz[Event any](f *testing.F, end string, read func(*agent.Process, []Event) sdk.Outcome) {
	captures, _ := filepath.Glob("testdata/*/*.jsonl")
	for _, name := range captures {
		if stream, err := os.ReadFile(name); err == nil {
			f.Add(string(stream))
		}
	}
	process, err := agent.Start(f.Context(), "an agent", proc.Command{Args: []string{"git", "version"}})
	if err != nil || len(captures) == 0 {
		f.Fatal("no captures, or no process:", err)
	}
	f.Cleanup(process.Close)
	f.Fuzz(func(t *testing.T, stream string) {
		var events []Event
		for line := range strings.Lines(stream) {
			if json.Valid([]byte(line)) {
				var event Event
				_ = json.Unmarshal([]byte(line), &event) // as agent.Process.Next does
				events = append(events, event)
			}
		}
		success, ok := read(process, events).(sdk.Success)
		if ok && (strings.TrimSpace(success.Text) == "" || !strings.Contains(stream, end) && !strings.Contains(stream, `\u`)) {
			t.Errorf("an unfinished stream gave %+v", success)
		}
	})
}
