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

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// sample asks for a review of a new repository by the checks that need no model.
func sample(ctx context.Context) (request pipeline.Request, done func()) {
	builtins := plugins.Init() // the first call in main
	dir, err := os.MkdirTemp("", "example")
	check(err)
	repo, state := filepath.Join(dir, "repo"), filepath.Join(dir, "state")
	check(exec.Command("git", "init", "-q", repo).Run())
	check(os.WriteFile(filepath.Join(repo, "settings.json"), []byte(`{"retries": }`), 0o644))

	snap, err := snapshot.Take(ctx, snapshot.Target{Dir: repo, StateDir: state})
	check(err)
	cfg, err := config.Load(ctx, config.Options{Root: repo, Pipeline: "checks", StateDir: state})
	check(err)
	return pipeline.Request{Snapshot: snap, Config: cfg, Builtins: builtins, StateDir: state}, func() {
		check(snap.Close())
		check(os.RemoveAll(dir))
	}
}

func ExampleRun() {
	ctx := context.Background()
	request, done := sample(ctx)
	defer done()
	result, err := pipeline.Run(ctx, request)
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

// A driver of your own decides where units run. States, units and results can travel as JSON.
func ExamplePrepare() {
	ctx := context.Background()
	request, done := sample(ctx)
	defer done()
	review, err := pipeline.Prepare(ctx, request)
	check(err)
	defer review.Close()

	state, err := review.Start(ctx)
	check(err)
	for !state.Done() {
		var results []pipeline.UnitResult
		for _, unit := range review.Plan(state) {
			fmt.Println("running", unit.Label)
			results = append(results, review.RunUnit(ctx, unit))
		}
		state = review.Merge(state, results)
	}
	result := review.Finish(state)
	fmt.Println(result.Status, "with", len(result.Findings), "finding")
	// Output:
	// running checks
	// complete with 1 finding
}
