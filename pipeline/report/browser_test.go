//go:build browser

package report

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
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
