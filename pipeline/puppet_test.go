package pipeline_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/plugins"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proc"
)

// The test binary is also every plugin and agent. They ask the test what to do over HTTP, so each
// test is a plain function while all still crosses real processes and real RPC.

var builtins map[string][]string

func TestMain(m *testing.M) {
	builtins = plugins.Init()
	switch role := append(os.Args, "")[1]; role {
	case "puppet":
		sdk.Serve(puppet)
	case "rogue":
		sdk.Serve(rogue)
	case "stage":
		stageProgram()
	case "stage-plugin":
		sdk.Serve(&sdk.Stage{Name: "crasher", Context: func(context.Context, sdk.Change) (string, error) {
			os.Exit(7)
			return "", nil
		}})
	case "agent": // stays connected to the test for as long as it lives
		tell(context.Background(), "/agent", nil)
	case "fake-pi":
		prompt, _ := io.ReadAll(os.Stdin)
		fmt.Print(tell(context.Background(), "/call", prompt).Text)
	case "print":
		fmt.Println(os.Args[2])
	case "die":
		panic("cannot start")
	default:
		os.Exit(m.Run())
	}
}

// move is a scripted answer or fault.
type move struct {
	Text    string
	Failure *sdk.Failure
	Model   *sdk.Model
	Usage   sdk.Usage
	// Do is crash, freeze, nothing, spend, agent, begin or limited.
	Do string
	// Input is reported before the answer, and Wait with a limit.
	Input int
	Wait  time.Duration
}

func tell(ctx context.Context, path string, body []byte) (m move) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("PUPPET_URL")+path, bytes.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return move{Failure: &sdk.Failure{Message: err.Error(), PartialText: "so far"}}
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&m)
	return m
}

var puppet = &sdk.Executor{
	Name: "puppet", Title: "Puppet", Tools: true, Writes: true, Aliases: map[string]string{"big": "big-*"},
	Check: func(context.Context, sdk.Setup) (ready sdk.Ready, _ error) {
		_ = json.Unmarshal([]byte(os.Getenv("PUPPET_READY")), &ready)
		return ready, nil
	},
	Open: func(ctx context.Context, setup sdk.Setup) (sdk.Session, error) {
		opened := tell(ctx, "/open", []byte(setup.Model))
		session := sdk.Session{Model: opened.Model, MarksCache: os.Getenv("PUPPET_MARKS") != ""}
		session.Prompt = func(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
			m := tell(ctx, "/call", []byte(prompt.Text))
			if m.Input > 0 {
				prompt.Report(sdk.Progress{Input: m.Input})
			}
			switch m.Do {
			case "begin":
				prompt.Report(sdk.Progress{Begun: true})
				tell(ctx, "/begun", []byte(prompt.Text[:prompt.Shared]))
			case "limited":
				if err := prompt.Limited(ctx, m.Wait); err != nil {
					return sdk.Failure{Message: "429: " + err.Error()}
				}
			case "agent":
				_, err := proc.Start(context.Background(), proc.Command{Args: []string{os.Args[0], "agent"}})
				if err != nil {
					panic(err)
				}
				m = tell(ctx, "/after-agent", nil)
			case "spend":
				prompt.Report(sdk.Progress{Usage: m.Usage})
				<-ctx.Done()
				return sdk.Failure{Reason: sdk.StopAborted}
			}
			switch m.Do {
			case "crash":
				go panic("puppet blew up")
				select {}
			case "freeze":
				select {}
			case "nothing":
				return nil
			}
			if m.Failure != nil {
				return *m.Failure
			}
			return sdk.Success{Text: m.Text, Diagnostics: sdk.Diagnostics{Model: m.Model, Usage: m.Usage}}
		}
		return session, nil
	},
}

type rogueOptions struct {
	Do string `json:"do"`
}

var rogue = &sdk.Reviewer{
	Name: "rogue", Options: sdk.Schema[rogueOptions](),
	Step: func(_ context.Context, in sdk.Input) (sdk.Next, error) {
		var o rogueOptions
		_ = in.Options.Decode(&o)
		done := sdk.Done{Covered: in.Paths()}
		switch o.Do {
		case "exit":
			os.Exit(7)
		case "hang":
			select {}
		case "error":
			return nil, errors.New("no licence database")
		case "nothing":
			return nil, nil
		case "skip":
			done.Covered = done.Covered[1:]
		case "bad":
			done.Findings = []sdk.Finding{{Path: "pay.py", Title: "No severity"}}
		case "loop":
			return sdk.Ask{Calls: []sdk.Call{{Brief: "Again."}}}, nil
		case "stray":
			return sdk.Ask{Calls: []sdk.Call{{Files: []string{"untouched.py"}}}}, nil
		case "env":
			done.Findings = []sdk.Finding{{Path: "pay.py", Severity: sdk.Low,
				Title: fmt.Sprintf("%q %q", os.Getenv("MODEL_LOGIN"), os.Getenv("NAMED"))}}
		case "steps":
			if in.State == nil {
				return sdk.Ask{State: []byte("kept"),
					Calls: []sdk.Call{{Brief: "Say.", Text: true}, {Files: []string{"pay.py"}}}}, nil
			}
			done.Findings = []sdk.Finding{{Path: "pay.py", Severity: sdk.Low,
				Title: fmt.Sprint(string(in.State), " ", in.Answers[0].Text, in.Answers[1].Covered)}}
		}
		return done, nil
	},
}
