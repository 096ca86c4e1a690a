package main

import (
	"reflect"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest"
)

const codeowners = "\uFEFF* @acme/app # Everything else.\r\n/vendor/ @acme/Sync\r\n/vendor/patched/\r\n" +
	"pay/ @acme/payments\r\ndocs/* @acme/sync\r\n/shared\\ code/ @acme/sync @acme/app\r\n/[id].js @acme/sync\r\n"

func TestTheLastMatchingLineDecides(t *testing.T) {
	fixture := sdktest.Fixture{
		After:   map[string]string{".github/CODEOWNERS": codeowners, "CODEOWNERS": "* @acme/sync\n"},
		Options: map[string]any{"drop": []string{"@acme/sync"}, "raise": []string{"@acme/payments"}},
	}
	var findings []sdk.Candidate
	for _, path := range []string{
		"main.go", "vendor/x/a.go", "lib/vendor/a.go", "vendor/patched/a.go", "svc/pay/a.go",
		"docs/a.md", "docs/deep/a.md", "shared code/a.go", "[id].js",
	} {
		findings = append(findings, sdk.Candidate{ID: path, Finding: sdk.Finding{Path: path, Severity: sdk.Medium}})
	}
	findings = append(findings, sdk.Candidate{Finding: sdk.Finding{Path: "vendor/b.go", Severity: sdk.Critical}})
	got, err := sdktest.Filter(t, stage, fixture, findings...)
	want := []sdk.Verdict{
		{ID: "vendor/x/a.go", Drop: "The file belongs to @acme/Sync."},
		{ID: "svc/pay/a.go", Severity: sdk.High},
		{ID: "docs/a.md", Drop: "The file belongs to @acme/sync."},
		{ID: "[id].js", Drop: "The file belongs to @acme/sync."},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and the error %v", got, err)
	}
}

func TestARepositoryWithNoOwnersIsAnError(t *testing.T) {
	_, err := sdktest.Filter(t, stage, sdktest.Fixture{}, sdk.Candidate{})
	if err == nil || !strings.Contains(err.Error(), "there is no CODEOWNERS") {
		t.Errorf("got %v", err)
	}
}
