package pi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/plugins/internal/fakeagent"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

func TestMain(m *testing.M) { fakeagent.Main(m) }

// fake is the script of a fake Pi. It plays its stream once it has a line of the prompt with a full stop.
type fake struct {
	// State and Models answer get_state and get_available_models. Without a State, rpc mode fails to start.
	State, Models string
	// Noted is what the guard would write.
	Noted          string
	Stream, Stderr string
	Exit           int
	// Then is Cut or Hang, in place of an exit.
	Then mockmodel.End
}

const (
	revPro = `{"provider":"mock","id":"rev-pro","contextWindow":1000000,"maxTokens":64000,"cost":{"input":1,` +
		`"output":2,"cacheRead":0.1}}`
	proState = `{"model":` + revPro + `,"thinkingLevel":"high"}`
)

func (f fake) install(t *testing.T, mode string, setup *sdk.Setup) func() fakeagent.Seen {
	t.Helper()
	s := fakeagent.Script{Steps: []fakeagent.Step{{Await: ".", Say: f.Stream}}, Stderr: f.Stderr,
		Exit: f.Exit, End: f.Then}
	if !strings.Contains(f.Stream, "agent_settled") { // After that Pi stays until its input is closed.
		s.End = cmp.Or(f.Then, mockmodel.EOF)
	}
	const reply = `{"type":"response","id":%q,"success":true,"data":%s}` + "\n"
	if mode == "rpc" && f.State == "" {
		s.Steps = nil
	} else if mode == "rpc" {
		answers := fmt.Sprintf(reply, "get_available_models", `{"models":[`+f.Models+`]}`) +
			fmt.Sprintf(reply, "get_state", f.State)
		s.Steps = []fakeagent.Step{{Await: "get_available_models", Say: answers}, s.Steps[0]}
	}
	setup.Model, setup.Thinking = "mock/rev-pro", "high"
	setup.Options.JSON, _ = json.Marshal(options{Mode: mode})
	seen := s.Install(t, setup)
	must(t, os.WriteFile(statePath(*setup), []byte(f.Noted), 0o600))
	return seen
}

func (f fake) setup(t *testing.T, mode string) (setup sdk.Setup) {
	t.Helper()
	f.install(t, mode, &setup)
	return setup
}

var capture = fakeagent.Capture

func dial(t *testing.T) *sdk.Client { return fakeagent.Dial(t, New()) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func call(t *testing.T, setup sdk.Setup, prompt sdk.Prompt) sdk.Outcome {
	t.Helper()
	session, err := dial(t).Open(t.Context(), setup)
	must(t, err)
	defer session.Close()
	return session.Prompt(t.Context(), prompt)
}

// replay makes a call to a fake that has rev-pro.
func replay(t *testing.T, mode string, f fake) sdk.Outcome {
	t.Helper()
	f.State, f.Models = proState, revPro
	return call(t, f.setup(t, mode), sdk.Prompt{Text: "Go."})
}

func as[T sdk.Outcome](t *testing.T, outcome sdk.Outcome) T {
	t.Helper()
	got, ok := outcome.(T)
	if !ok {
		t.Fatalf("got %#v, want a %T", outcome, got)
	}
	return got
}
