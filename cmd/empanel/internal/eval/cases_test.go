//go:build cases

package eval

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A defect's proof must fail on the head. It must pass once the fix replaces the labelled lines,
// which proves the label's place too, or on the base where there is no fix.
func TestProofs(t *testing.T) {
	cases, err := Load(nil, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			if len(c.Expected) == 0 {
				prove(t, lay(t, c, "base", "head", "proof"), c.Proof, true)
			}
			for _, d := range c.Expected {
				prove(t, lay(t, c, "base", "head", "proof"), d.Proof, false)
				if d.Fix == "" {
					prove(t, lay(t, c, "base", "proof"), d.Proof, true)
					continue
				}
				dir := lay(t, c, "base", "head", "proof")
				text, err := os.ReadFile(filepath.Join(dir, d.Path))
				if err != nil {
					t.Fatal(err)
				}
				lines := slices.Replace(strings.Split(string(text), "\n"), d.Line-1, max(d.Line, d.EndLine), d.Fix)
				write(t, filepath.Join(dir, d.Path), strings.Join(lines, "\n"))
				prove(t, dir, d.Proof, true)
			}
		})
	}
}

func lay(t *testing.T, c Case, folders ...string) string {
	dir := t.TempDir()
	for _, folder := range folders {
		for _, f := range c.under(folder) {
			write(t, filepath.Join(dir, f.Name), string(f.Data))
		}
	}
	return dir
}

func prove(t *testing.T, dir, command string, passes bool) {
	t.Helper()
	if command == "" {
		t.Fatal("it has no proof")
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if t.Logf("%s: %v\n%s", command, err, out); (err == nil) != passes {
		t.Errorf("want it to pass: %v", passes)
	}
}
