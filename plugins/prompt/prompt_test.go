package prompt

import (
	"reflect"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

func TestAsksOnceThenPassesTheAnswerOn(t *testing.T) {
	in := sdk.Input{Prompt: "Find bugs.", Files: []sdk.File{{Path: "a"}, {Path: "b"}}}
	next, err := New().Step(t.Context(), in)
	if err != nil || !reflect.DeepEqual(next, sdk.Ask{Calls: []sdk.Call{{Brief: "Find bugs."}}}) {
		t.Fatalf("%+v, %v", next, err)
	}
	// Covered is the answer's, so that the host sees a gap.
	want := sdk.Done{Findings: []sdk.Finding{{Path: "a", Title: "x"}}, Covered: []string{"a"}}
	in.Answers = []sdk.Answer{{Findings: want.Findings, Covered: want.Covered}}
	if next, err = New().Step(t.Context(), in); err != nil || !reflect.DeepEqual(next, want) {
		t.Fatalf("%+v, %v", next, err)
	}
}

func TestRefusesAnEmptyBrief(t *testing.T) {
	if next, err := New().Step(t.Context(), sdk.Input{Prompt: " \n"}); err == nil {
		t.Errorf("%+v", next)
	}
}
