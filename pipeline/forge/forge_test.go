package forge

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/empanel-dev/empanel/sdk"
)

func TestABadRefIsRefused(t *testing.T) {
	const api = "https://forge.invalid/api/v1"
	for _, ref := range []Ref{{"svn", api, "a/b", 1}, {Gitea, "forge.invalid", "a/b", 1},
		{Gitea, "https://me:pw@forge.invalid", "a/b", 1}, {Gitea, api, "../b", 1}, {Gitea, api, "a/b?c", 1},
		{Gitea, api, "a/b/c", 1}, {GitLab, api, "a", 1}, {Gitea, api, "a/b", 0}} {
		if _, err := New(ref, Options{}); err == nil {
			t.Errorf("%#v was taken", ref)
		}
	}
	if _, err := New(Ref{Gitea, api, "a/b", 1}, Options{Pipeline: "ci/a.yaml"}); err == nil {
		t.Error("a path was taken for a pipeline's name")
	}
	c, err := New(Ref{GitHub, "https://api.github.com", "a/b", 1}, Options{})
	if err != nil || c.address != "https://github.com" {
		t.Error(c, err)
	}
}

func TestEveryKindIsWhole(t *testing.T) {
	for _, s := range kinds {
		for field, value := range reflect.ValueOf(*s).Fields() {
			if kind := value.Kind(); (kind == reflect.Func || kind == reflect.Pointer) && value.IsNil() {
				t.Errorf("%s has no %s", s.kind, field.Name)
			}
		}
		if _, _, err := s.kind.ReadWebhook(nil, nil, ""); !errors.Is(err, ErrUnsigned) {
			t.Errorf("%s takes a webhook with no secret: %v", s.kind, err)
		}
	}
	got := []string{GitHub.HostedAPI(), GitLab.HostedAPI(), Gitea.HostedAPI(), Kind("svn").HostedAPI()}
	if diff := cmp.Diff([]string{"https://api.github.com", "https://gitlab.com/api/v4", "", ""}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheFirstMarkersAreStillReadAndWritten(t *testing.T) {
	for name, want := range map[string]marker{
		"finding-v1.md": {Kind: findingKind, Pipeline: "quick", ID: "a1", Place: "p1", Path: "a.go", Title: "Nil map",
			Merged: []string{"a2"}, Closed: true},
		"summary-v1.md": {Kind: summaryKind, Commit: "c1", Target: "main", Closed: true},
	} {
		data, err := os.ReadFile("testdata/" + name)
		sample := strings.ReplaceAll(string(data), "\r\n", "\n")
		m, text, ok := readMarker(strings.ReplaceAll(sample, "\n", "\r\n"))
		if err != nil || !ok || text != "Text\r\n" || !cmp.Equal(m, want) || want.over("Text\n") != sample {
			t.Error(name, m, text, ok, err)
		}
	}
}

func TestSplitPatchReadsGitsNames(t *testing.T) {
	got := splitPatch("diff --git a/a b b/a b\n--- a/a b\t\n+++ /dev/null\n@@ -1 +0,0 @@\n--- a/x\n" +
		"diff --git a/bin b/bin\nBinary files differ\n" + `diff --git a/e "b/\303\251"` + "\n--- a/e\n" +
		`+++ "b/\303\251"` + "\n@@ -1 +1 @@\n-a\n+b\n")
	if diff := cmp.Diff([]sdk.File{{Path: "a b", Diff: "@@ -1 +0,0 @@\n--- a/x"},
		{Path: "é", Diff: "@@ -1 +1 @@\n-a\n+b\n"}}, got); diff != "" {
		t.Error(diff)
	}
}
