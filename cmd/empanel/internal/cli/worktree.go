package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// workTree returns the root of the current one, for a command that writes to it.
func workTree(ctx context.Context) (string, error) {
	root, err := snapshot.TopLevel(ctx, ".")
	if err == nil && root == "" {
		err = errors.New("a bare repository has no files to write to; run this in a work tree")
	}
	return root, err
}

// linkOnTheWay returns the file, or a folder above it, if that is a symbolic link. One could lead
// into .git, where a file can be a program that git runs.
func linkOnTheWay(root *os.Root, name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return name
		}
	}
	return ""
}

func tracked(ctx context.Context, name string) bool {
	return askGit(ctx, "--literal-pathspecs", "ls-files", "--", name) != ""
}
