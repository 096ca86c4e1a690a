//go:build linux

// Package soak runs seeded reviews and fix loops with random faults, through real processes, and
// checks the five promises after each. The model is scripted. `go test` runs a short slice and
// `make soak` a thousand.
package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/cli"
	"github.com/empanel-dev/empanel/plugins"
	"github.com/empanel-dev/empanel/plugins/api"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

var (
	seeds = flag.Int("seeds", 5, "how many seeds to run")
	first = flag.Int("first", 0, "the first seed")
)

// The test binary is also empanel, its plugins and an agent.
func TestMain(m *testing.M) {
	builtins := plugins.Init()
	switch append(os.Args, "")[1] {
	case "review", "fix":
		if limit, err := strconv.ParseUint(os.Getenv("FILE_LIMIT"), 10, 64); err == nil {
			// Writes past it fail part-way, as they do on a full disk.
			must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}))
		}
		os.Exit(cli.Main(builtins))
	case "executor":
		sdk.Serve(crashable())
	default:
		os.Exit(m.Run())
	}
}

const crash = "CRASH"

// crashable is the api executor with a child process, as an agent's executor has. It dies of
// SIGKILL when the model tells it to.
func crashable() *sdk.Executor {
	e := api.New()
	open := e.Open
	e.Open = func(ctx context.Context, setup sdk.Setup) (sdk.Session, error) {
		must(proc.Start(context.Background(), proc.Command{Args: []string{"sleep", "60"}}))
		session, err := open(ctx, setup)
		ask := session.Prompt
		session.Prompt = func(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
			outcome := ask(ctx, prompt)
			if success, ok := outcome.(sdk.Success); ok && success.Text == crash {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
			return outcome
		}
		return session, err
	}
	return e
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestSoak(t *testing.T) {
	tally := &tally{counts: map[string]int{}}
	t.Cleanup(func() { t.Log(tally) })
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			if w := newWorld(t, seed, tally); seed%4 == 3 {
				w.fixLoop()
			} else if w.review(); seed%4 == 2 {
				w.reviewAgain()
			}
		})
	}
}
