package sdktest

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proto"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "serve" {
		sdk.Serve(&sdk.Executor{Name: "sound", ReportsModel: true, Prompt: play})
		return
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func spend(setup sdk.Setup) { _ = os.WriteFile(filepath.Join(setup.Scratch, "prompted"), nil, 0o600) }

func arrange(_ *testing.T, scene Scene, setup *sdk.Setup) func() bool {
	setup.Options.JSON, _ = json.Marshal(scene)
	return func() bool { _, err := os.Stat(filepath.Join(setup.Scratch, "prompted")); return err == nil }
}

// play is a sound executor.
func play(ctx context.Context, setup sdk.Setup, _ sdk.Prompt) sdk.Outcome {
	var scene Scene
	_ = setup.Options.Decode(&scene)
	spend(setup)
	switch scene.End {
	case mockmodel.Cut:
		return sdk.Failure{Message: "cut", PartialText: scene.Text}
	case mockmodel.Hang:
		<-ctx.Done()
		return sdk.Failure{Reason: sdk.StopAborted}
	}
	return sdk.Success{Text: scene.Text, Diagnostics: sdk.Diagnostics{Model: &sdk.Model{ID: scene.Model}}}
}

func TestASoundExecutorConforms(t *testing.T) {
	Conform(t, Subject{Executor: &sdk.Executor{Name: "sound", ReportsModel: true, Prompt: play}, Arrange: arrange})
}

func TestASoundProgramConforms(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	Conform(t, Subject{Command: []string{self, "serve"}, Arrange: arrange})
}

func TestEachCheckCanFail(t *testing.T) {
	defer func(before time.Duration) { patience = before }(patience)
	gives := func(outcome sdk.Outcome) sdk.Executor {
		return sdk.Executor{ReportsModel: true,
			Prompt: func(ctx context.Context, setup sdk.Setup, prompt sdk.Prompt) sdk.Outcome {
				play(ctx, setup, prompt)
				return outcome
			}}
	}
	opens := func(open func(sdk.Setup) sdk.Session) sdk.Executor {
		return sdk.Executor{
			Open: func(_ context.Context, setup sdk.Setup) (sdk.Session, error) { return open(setup), nil },
		}
	}
	release := make(chan struct{})
	defer close(release)
	for name, test := range map[string]struct {
		check    string
		executor sdk.Executor
		want     string
		waits    bool
	}{
		"spends in Open": {"open spends nothing",
			opens(func(setup sdk.Setup) sdk.Session { spend(setup); return sdk.Session{} }),
			"must spend nothing", false},
		"never closes": {"open spends nothing", opens(func(sdk.Setup) sdk.Session {
			return sdk.Session{Close: func() { <-release }}
		}), "did not end", true},
		"no outcome": {"one outcome", gives(nil), "exactly one outcome", false},
		"other text": {"one outcome", gives(sdk.Success{Text: "else"}), "want a success", false},
		"panics": {"one outcome", sdk.Executor{Prompt: func(context.Context, sdk.Setup, sdk.Prompt) sdk.Outcome {
			panic("oh")
		}}, "good order", false},
		"echoes": {"no echo of the model",
			gives(sdk.Success{Diagnostics: sdk.Diagnostics{Model: &sdk.Model{ID: "asked-model"}}}),
			"reported asked-model", false},
		"echoes in Open": {"no echo of the model", opens(func(sdk.Setup) sdk.Session {
			return sdk.Session{Model: &sdk.Model{ID: "asked-model"},
				Prompt: func(context.Context, sdk.Prompt) sdk.Outcome { return sdk.Success{} }}
		}), "reported asked-model", false},
		"names no model":        {"no echo of the model", gives(sdk.Success{}), "reported none", false},
		"passes a cut answer":   {"partial text", gives(sdk.Success{Text: "half"}), "must be a failure", false},
		"loses the text":        {"partial text", gives(sdk.Failure{Message: "cut"}), "partial text lacks", false},
		"passes when cancelled": {"cancellation", gives(sdk.Success{Text: "half"}), "as aborted", false},
		"ignores cancellation": {"cancellation",
			sdk.Executor{Prompt: func(_ context.Context, setup sdk.Setup, _ sdk.Prompt) sdk.Outcome {
				spend(setup)
				<-release
				return nil
			}}, "after the call was cancelled", true},
	} {
		t.Run(name, func(t *testing.T) {
			if patience = time.Minute; test.waits {
				patience = 500 * time.Millisecond
			}
			fails(t, test.check, &test.executor, test.want)
		})
	}
}

func TestALeftProcessIsFound(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("processes are listed on Linux only")
	}
	defer func(before time.Duration) { patience = before }(patience)
	patience = 500 * time.Millisecond
	input, keepAlive, err := os.Pipe()
	must(t, err)
	defer input.Close()
	defer keepAlive.Close()
	fails(t, "lost host",
		&sdk.Executor{Prompt: func(ctx context.Context, setup sdk.Setup, prompt sdk.Prompt) sdk.Outcome {
			// The shell exits, and leaves an orphan that lasts until the test closes the pipe.
			orphan := exec.Command("/bin/sh", "-c", "read -r line <&3 &")
			orphan.ExtraFiles = []*os.File{input}
			_ = orphan.Run()
			return play(ctx, setup, prompt)
		}}, "processes were left")
}

// A Go executor cannot send two, but one in another language can.
func TestTwoOutcomesAreRefused(t *testing.T) {
	if _, err := only([]*proto.Outcome{{}, {}}, nil); err == nil {
		t.Error("two outcomes passed")
	}
}

func fails(t *testing.T, name string, executor *sdk.Executor, want string) {
	t.Helper()
	k := checks[slices.IndexFunc(checks, func(k check) bool { return k.name == name })]
	err := k.run(t, Subject{Executor: executor, Arrange: arrange})
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
