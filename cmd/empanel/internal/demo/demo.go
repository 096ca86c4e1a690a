// Package demo makes a small repository with a flawed change, and a script of answers about it.
package demo

import (
	"context"
	"embed"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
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
	for _, args := range [][]string{
		{"init", "-q", "--template=", "-b", "main"}, {"add", "-f", "."},
		{"-c", "user.name=empanel", "-c", "user.email=empanel@example.invalid", "commit", "-qm", message},
	} {
		if _, err := snapshot.Git(ctx, dir, false, nil, args...); err != nil {
			return err
		}
	}
	return nil
}
