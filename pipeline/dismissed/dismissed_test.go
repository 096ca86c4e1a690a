package dismissed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSampleSurvivesEditorsAndRewriting(t *testing.T) {
	sample := strings.ReplaceAll(string(must(os.ReadFile("testdata/v1.json"))), "\r\n", "\n")
	for _, text := range []string{sample, "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"),
		strings.Replace(sample, "c0ffee", "C0FFEE", 1)} {
		dir := t.TempDir()
		must(0, must(Parse([]byte(text))).Write(dir))
		if diff := cmp.Diff(sample, string(must(os.ReadFile(filepath.Join(dir, File))))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "line 1",
		"{\n\n,}":                     "line 3",
		"[]":                          "not a JSON object",
		"null":                        `needs "version"`,
		"{\r\n<<<<<<< HEAD\r\n":       "merge conflict",
		`{"version": 2, "x": []}`:     "upgrade empanel",
		`{"version": 1, "01234": {}}`: "not a finding's id",
		`{"version": 1, "0123456789ab": {"reason": " "}}`:           "no reason",
		`{"version": 1, "0123456789ab": {"reason": "x", "by": ""}}`: `unknown field "by"`,
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestKeepingBothSidesOfAMergeIsValid(t *testing.T) {
	write := func(ids ...string) string {
		dir, set := t.TempDir(), Set{}
		for _, digit := range ids {
			set[strings.Repeat(digit, 12)] = Entry{Reason: "intended"}
		}
		must(0, set.Write(dir))
		return filepath.Join(dir, File)
	}
	// Both sides add a last entry, which is where a list's commas would clash.
	merged := must(exec.Command("git", "merge-file", "-p", "--union",
		write("1", "e"), write("1"), write("1", "f")).Output())
	if set := must(Parse(merged)); len(set) != 3 {
		t.Errorf("got %s", merged)
	}
}
