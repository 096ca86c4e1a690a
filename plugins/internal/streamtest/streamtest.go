// Package streamtest fuzzes the readers of agents' event streams.
package streamtest

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

type discard struct{ io.Writer }

func (discard) Close() error { return nil }

// Fuzz mutates the captures under testdata, and has an agent that exits 0 write them. Where call
// gives a success, whole must find in the events that the model finished that very text. Event is
// the test's own reading of a line, apart from the executor's.
func Fuzz[Event any](f *testing.F, call func(*agent.Process, sdk.Prompt) sdk.Outcome,
	whole func(events []Event, text string) bool) {
	play := func(stream string) (sdk.Success, bool) {
		success, ok := call(&agent.Process{
			Stdin: discard{io.Discard}, Stdout: strings.NewReader(stream),
			Stderr: func() string { return "" }, Wait: func() error { return nil }, Kill: func() {},
		}, sdk.Prompt{
			Report:  func(sdk.Progress) {},
			Limited: func(context.Context, time.Duration) error { return nil },
		}).(sdk.Success)
		return success, ok
	}
	captures, _ := filepath.Glob("testdata/*/*.jsonl")
	sources, _ := filepath.Glob("*.go")
	sources = slices.DeleteFunc(sources, func(name string) bool { return strings.HasSuffix(name, "_test.go") })
	named, succeeds := map[string]bool{}, false
	for _, word := range regexp.MustCompile(`[A-Z]\w*|json:"\w+`).FindAllString(read(f, sources...), -1) {
		named[strings.ToLower(strings.TrimPrefix(word, `json:"`))] = true
	}
	for _, name := range captures {
		stream := shrink(read(f, name), named)
		f.Add(stream)
		_, ok := play(stream)
		succeeds = succeeds || ok
	}
	if !succeeds {
		f.Fatal("no capture gives a success, so nothing would be checked")
	}
	f.Fuzz(func(t *testing.T, stream string) {
		success, ok := play(stream)
		if !ok {
			return
		}
		var events []Event
		for line := range strings.Lines(stream) {
			objects := [][]byte{[]byte(strings.TrimSpace(line))}
			if !json.Valid(objects[0]) {
				objects, _ = agent.Unescape([]byte(line))
			}
			for _, object := range objects {
				var event Event
				_ = json.Unmarshal(object, &event) // A value of another kind stays zero.
				events = append(events, event)
			}
		}
		if strings.TrimSpace(success.Text) == "" || !whole(events, success.Text) {
			t.Errorf("an unfinished stream gave %+v", success)
		}
	})
}

func read(f *testing.F, names ...string) (text string) {
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		text += string(data)
	}
	return text
}

// shrink drops the fields that the executor's source never names, and cuts long strings. Nearly all
// of a capture is such bulk, which would slow each run and take most of the mutations.
func shrink(stream string, named map[string]bool) (small string) {
	var prune func(value any) any
	prune = func(value any) any {
		switch v := value.(type) {
		case string:
			return v[:min(len(v), 40)]
		case []any:
			for i := range v {
				v[i] = prune(v[i])
			}
		case map[string]any:
			for key := range v {
				if v[key] = prune(v[key]); !named[strings.ToLower(key)] {
					delete(v, key)
				}
			}
		}
		return value
	}
	for line := range strings.Lines(stream) {
		var event any
		_ = json.Unmarshal([]byte(line), &event)
		text, _ := json.Marshal(prune(event))
		small += string(text) + "\n"
	}
	return small
}
