package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
)

const safe = `db.execute("SELECT * FROM users WHERE id = ?", id)`

func TestAsksAboutTheHitsAlone(t *testing.T) {
	findings, err := sdktest.Review(t, reviewer, sdktest.Fixture{
		After: map[string]string{"safe.py": safe,
			"risky.py": "\n" + `db.execute("SELECT * FROM users WHERE id = " + id)`},
		Answer: func(call sdk.Call) sdk.Answer {
			if !slices.Equal(call.Files, []string{"risky.py"}) || !strings.Contains(call.Brief, "lines [2]") {
				t.Errorf("asked %+v", call)
			}
			return sdk.Answer{
				Findings: []sdk.Finding{{Path: "risky.py", Line: 2, Severity: sdk.High, Title: "Scripted finding"}},
			}
		},
	})
	if err != nil || len(findings) != 1 {
		t.Errorf("got %+v, %v", findings, err)
	}
}

// The fixture has no Answer, so a call would be an error.
func TestNoHitsCostNothing(t *testing.T) {
	findings, err := sdktest.Review(t, reviewer, sdktest.Fixture{After: map[string]string{"safe.py": safe}})
	if err != nil || len(findings) != 0 {
		t.Errorf("got %+v, %v", findings, err)
	}
}
