package finding

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/pipeline/internal/answer"
	"github.com/empanel-dev/empanel/sdk"
)

func TestAVerdictSetsTruthAndWeightApart(t *testing.T) {
	raised := func(id string, severity sdk.Severity, reviewers ...string) Finding {
		return Finding{ID: id, Finding: sdk.Finding{Severity: severity}, Reviewers: reviewers}
	}
	byPolicy := raised("policy", sdk.Critical, "a")
	byPolicy.RegradedBy, byPolicy.OriginalSeverity = "owners", sdk.Medium
	judged := Judge([]Finding{
		raised("up", sdk.Low, "a"), raised("down", sdk.Critical, "a"), raised("agreed", sdk.High, "a", "b", "c"),
		byPolicy, raised("open", sdk.High, "a"), raised("false", sdk.High, "a"),
	}, nil, []answer.Verdict{
		{ID: "up", Confidence: 95, Severity: sdk.High}, {ID: "down", Confidence: 100, Severity: sdk.Low},
		{ID: "agreed", Confidence: 90}, {ID: "policy", Confidence: 80, Severity: sdk.Low},
		{ID: "open", Confidence: 50, Severity: sdk.High}, {ID: "false", Confidence: 49},
	}, 80)
	kept, dropped := Sift(judged)
	var got []string
	for _, f := range append(Rank(kept), Rank(dropped)...) {
		got = append(got, fmt.Sprintf("%s %s<%s %t", f.ID, f.Severity, f.ReviewerSeverity, f.Unconfirmed))
	}
	want := []string{"policy critical<medium false", "agreed high< false", "up high<low false",
		"down low<critical false", "open high< true", "false high< false"}
	if diff := cmp.Diff(want, got); diff != "" || len(kept) != 4 {
		t.Errorf("%d kept\n%s", len(kept), diff)
	}
}

func TestADuplicateOnTheSameLineBringsItsOtherPlaces(t *testing.T) {
	here := Finding{Finding: sdk.Finding{Path: "a.go", Line: 3, Title: "Leak"}}
	carried := here
	carried.AlsoAt = []string{"b c.go:7 Leaks: too"}
	want := []sdk.Finding{{Path: "b c.go", Line: 7, Title: "Leaks: too"}}
	if diff := cmp.Diff(want, Gather([]Finding{here}, []Finding{carried})[0].Duplicates()); diff != "" {
		t.Error(diff)
	}
}
