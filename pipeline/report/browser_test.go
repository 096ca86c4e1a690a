//go:build browser

package report

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
)

// TestBrowser writes the pages that testdata/browser.mjs then uses in Chromium.
func TestBrowser(t *testing.T) {
	tools, dir := os.Getenv("EMPANEL_TOOLS"), t.TempDir()
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil || tools == "" {
		t.Fatalf("run make test-browser, which installs the tools (%v)", err)
	}
	big, diffs := large()
	for name, page := range map[string]string{
		"complete": renderHTML(t, scattered(), payDiff), "large": renderHTML(t, big, diffs),
		"crowded": renderHTML(t, crowded(), payDiff),
		"hostile": hostilePage(t, pipeline.Complete), "incomplete": hostilePage(t, pipeline.Incomplete),
	} {
		if err := os.WriteFile(filepath.Join(dir, name+".html"), []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(tools, "node/bin/node"),
		"--test-reporter=spec", "testdata/browser.mjs")
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(),
		"NODE_PATH=" + filepath.Join(tools, "browser/lib/node_modules"),
		"CHROMIUM=" + chromium, "PAGES=" + dir,
	}
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
}

// crowded has 30 findings, and as much as can stand between the top of the page and the first.
func crowded() *pipeline.Result {
	r := scattered()
	r.Scripted, r.Summary = true, strings.Repeat("Adds discounts to every kind of order. ", 30)
	r.Notes = []string{r.Summary}
	r.Findings[0].State, r.Findings[0].Proof = pipeline.Open, &pipeline.Proof{State: pipeline.Reproduced}
	for n := len(r.Findings); n < 30; n++ {
		f := r.Findings[n%5]
		f.ID, f.Reviewers = fmt.Sprint(n+1), []string{fmt.Sprint("reviewer #", n%8)}
		r.Findings = append(r.Findings, f)
	}
	return r
}
