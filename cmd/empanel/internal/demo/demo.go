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
	"slices"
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
	if err := Commit(ctx, repo, "Total an order"); err != nil {
		return "", "", err
	}
	for _, name := range []string{"checkout.py", "coupons.py"} {
		if err := os.Rename(filepath.Join(dir, "change", name+".txt"), filepath.Join(repo, name)); err != nil {
			return "", "", err
		}
	}
	return repo, filepath.Join(dir, "config.yaml"), nil
}

// Commit makes dir a repository whose branch main holds all its files. Neither the user's hooks and
// signing nor a calling hook's repository takes part.
func Commit(ctx context.Context, dir, message string) error {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	for _, args := range [][]string{{"init", "-q", "--template=", "-b", "main"}, {"add", "-f", "."}, {"commit", "-qm", message}} {
		git := exec.CommandContext(ctx, "git", append([]string{"-c", "user.name=empanel", "-c", "user.email=empanel@example.invalid"}, args...)...)
		git.Dir, git.Env = dir, append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
		if out, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(string(out)))
		}
	}
	return nil
}
