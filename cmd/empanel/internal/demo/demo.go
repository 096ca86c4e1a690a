// Package demo makes a small repository with a flawed change, and a script of answers about it.
package demo

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed files
var files embed.FS

// Write fills an empty folder, and returns the repository in it and the config to review it with.
func Write(ctx context.Context, dir string) (repo, config string, err error) {
	source, _ := fs.Sub(files, "files")
	if err := os.CopyFS(dir, source); err != nil {
		return "", "", err
	}
	repo = filepath.Join(dir, "shop")
	for _, args := range [][]string{{"init", "-qb", "main"}, {"add", "-A"}, {"commit", "-qm", "Total an order"}} {
		cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "user.name=Demo", "-c", "user.email=demo@example.invalid"}, args...)...)
		cmd.Dir, cmd.Env = repo, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", "", fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(string(out)))
		}
	}
	for _, name := range []string{"checkout.py", "coupons.py"} {
		if err := os.Rename(filepath.Join(dir, "change", name+".txt"), filepath.Join(repo, name)); err != nil {
			return "", "", err
		}
	}
	return repo, filepath.Join(dir, "config.yaml"), nil
}
