package pipeline_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/plugins"
)

// This reviews a new repository with the checks that need no model.
func ExampleRun() {
	builtins := plugins.Init() // the first call in main
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	repo, state := filepath.Join(dir, "repo"), filepath.Join(dir, "state")
	check(exec.Command("git", "init", "-q", repo).Run())
	check(os.WriteFile(filepath.Join(repo, "settings.json"), []byte(`{"retries": }`), 0o644))

	ctx := context.Background()
	snap, err := snapshot.Take(ctx, snapshot.Target{Dir: repo, StateDir: state})
	check(err)
	defer snap.Close()
	cfg, err := config.Load(ctx, config.Options{Root: repo, Pipeline: "checks", StateDir: state})
	check(err)
	result, err := pipeline.Run(ctx, pipeline.Request{Snapshot: snap, Config: cfg, Builtins: builtins, StateDir: state})
	check(err)

	// Look at the status first: a review that did not finish has no findings either.
	fmt.Println(result.Status)
	for _, f := range result.Findings {
		fmt.Printf("%s:%d: %s\n", f.Path, f.Line, f.Title)
	}
	// Output:
	// complete
	// settings.json:1: Broken JSON syntax
}
