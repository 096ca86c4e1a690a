package sdktest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestReviewGivesTheChangeAndTheScriptedAnswers(t *testing.T) {
	var seen []string
	reviewer := &sdk.Reviewer{Name: "r", Step: func(_ context.Context, in sdk.Input) (sdk.Next, error) {
		if string(in.State) == "asked" {
			return sdk.Done{Findings: in.Answers[0].Findings, Covered: in.Answers[0].Covered}, nil
		}
		for _, file := range in.Files {
			seen = append(seen, file.Path+" "+file.Change)
			for line, text := range file.Added() {
				seen = append(seen, fmt.Sprint(line, " ", text))
			}
		}
		same, err := os.ReadFile(filepath.Join(in.Root, "same"))
		return sdk.Ask{Calls: []sdk.Call{{Brief: string(same)}}, State: []byte("asked")}, err
	}}
	found, err := Review(t, reviewer, Fixture{
		Before: map[string]string{"d/edit": "a\nb\n", "gone": "x\n", "same": "kept"},
		After:  map[string]string{"d/edit": "a\nb\nc", "new": "n\n", "same": "kept"},
		Answer: func(call sdk.Call) sdk.Answer {
			return sdk.Answer{Findings: []sdk.Finding{{Path: "new", Title: call.Brief, Severity: sdk.Low}}}
		},
	})
	if err != nil || len(found) != 1 || found[0].Title != "kept" {
		t.Errorf("got %v, %v", found, err)
	}
	if want := []string{"d/edit modified", "3 c", "gone deleted", "new added", "1 n"}; !slices.Equal(seen, want) {
		t.Errorf("saw %q, want %q", seen, want)
	}
}

func TestReviewRefusesWhatTheHostWould(t *testing.T) {
	type options struct {
		Word string `json:"word,omitempty"`
	}
	for want, c := range map[string]struct {
		next    sdk.Next
		options map[string]any
	}{
		"covered": {next: sdk.Done{}},
		"finding 1": {
			next: sdk.Done{Covered: []string{"a"}, Findings: []sdk.Finding{{Path: "a", Title: "t"}}},
		},
		"after 16 steps":     {next: sdk.Ask{Calls: []sdk.Call{{}}}},
		"asked for 0 calls":  {next: sdk.Ask{}},
		"not one of its":     {next: sdk.Ask{Calls: []sdk.Call{{Files: []string{"b"}}}}},
		"neither findings n": {},
		"wrod":               {options: map[string]any{"wrod": "x"}},
	} {
		reviewer := &sdk.Reviewer{Options: sdk.Schema[options](),
			Step: func(context.Context, sdk.Input) (sdk.Next, error) { return c.next, nil }}
		_, err := Review(t, reviewer, Fixture{After: map[string]string{"a": "a\n"}, Options: c.options,
			Answer: func(sdk.Call) sdk.Answer { return sdk.Answer{} }})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
