// Command embed reviews the repository in the working folder, with empanel as a library.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/plugins"
)

func main() {
	builtins := plugins.Init() // First: the built-in plugins are this same program, started again.
	file := flag.String("config", "", "the config `file`")
	format := flag.String("format", "text", "the report's `format`")
	flag.Parse()
	if err := review(builtins, *file, *format); err != nil {
		log.Fatal(pipeline.Mask(err.Error()))
	}
}

func review(builtins map[string][]string, file, format string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	state := filepath.Join(cache, "empanel-embed")

	snap, err := snapshot.Take(ctx, snapshot.Target{Dir: ".", StateDir: state})
	if err != nil {
		return err
	}
	defer snap.Close()
	options := config.Options{Dir: snap.Dir, Root: snap.Dir, File: file, StateDir: state, Env: os.Environ()}
	cfg, err := config.Load(ctx, options)
	if err != nil {
		return err
	}
	result, err := pipeline.Run(ctx, pipeline.Request{Snapshot: snap, Config: cfg, Builtins: builtins, StateDir: state})
	if err != nil {
		return err
	}
	if err := report.Write(os.Stdout, result, report.Options{Format: format}); err != nil {
		return err
	}
	// A review that failed is a result and not an error, so the status must be read.
	if result.Status == pipeline.Incomplete {
		return fmt.Errorf("review %s is incomplete", result.RunID)
	}
	return nil
}
