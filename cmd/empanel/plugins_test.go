package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// This script also gets the Go toolchain and its caches, but no network.
func TestNewPlugins(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	goEnv := strings.Split(string(out), "\n")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scaffold", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "GO="+goEnv[0]+"/bin/go", "GOCACHE="+goEnv[1], "GOMODCACHE="+goEnv[2],
				"GOPROXY=off", "GOFLAGS=-buildvcs=false", "FULL_PATH="+os.Getenv("PATH"))
			return isolate(env)
		},
	})
}
