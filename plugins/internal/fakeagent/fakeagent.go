// Package fakeagent lets an executor's test binary stand in for its agent, and play a script.
package fakeagent

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proto"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

// Script is what the fake does.
type Script struct {
	// Version answers --version, and Login a command that ends in "status".
	Version, Login string
	Steps          []Step
	Stderr         string
	// End is Finished to exit once the input is closed, EOF to exit at once, Cut to be killed, or Hang.
	End  mockmodel.End
	Exit int
}

// Step waits for a line of input that holds Await, unless that is empty, and then writes Say.
type Step struct{ Await, Say string }

// Seen is what the fake was given.
type Seen struct {
	Args       []string
	Dir, Input string
}

const marker = "fake-agent"

// Main is the whole of a TestMain.
func Main(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == marker {
		os.Exit(play(os.Args[2], os.Args[3:]))
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}

func play(path string, args []string) int {
	var script Script
	text, _ := os.ReadFile(path)
	_ = json.Unmarshal(text, &script)
	if slices.Contains(args, "--version") {
		fmt.Println(script.Version)
		return 0
	}
	if slices.Contains(args, "status") {
		fmt.Println(script.Login)
		return 0
	}
	fmt.Fprint(os.Stderr, script.Stderr)
	seen := Seen{Args: args}
	seen.Dir, _ = os.Getwd()
	stdin := bufio.NewReader(os.Stdin)
	var input strings.Builder
	for _, step := range script.Steps {
		for line := ""; !strings.Contains(line, step.Await); input.WriteString(line) {
			if line, _ = stdin.ReadString('\n'); line == "" {
				return 0
			}
		}
		seen.Input = input.String()
		text, _ = json.Marshal(seen)
		_ = os.WriteFile(path+".seen", text, 0o600)
		fmt.Print(step.Say)
	}
	switch script.End {
	case mockmodel.Cut:
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		fallthrough
	case mockmodel.Hang:
		time.Sleep(time.Hour)
	case mockmodel.Finished:
		_, _ = io.Copy(io.Discard, stdin)
	case mockmodel.EOF:
	}
	return script.Exit
}

// Install sets the option `command` to the fake, and any folder that setup lacks. The function
// that it returns tells what the fake had been given at its last step.
func (s Script) Install(t *testing.T, setup *sdk.Setup) func() Seen {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	if setup.Root == "" {
		setup.Root, setup.Scratch = filepath.Join(dir, "repo"), t.TempDir()
		must(t, os.Mkdir(setup.Root, 0o700))
	}
	path := filepath.Join(dir, "script")
	text, err := json.Marshal(s)
	must(t, err)
	must(t, os.WriteFile(path, text, 0o600))
	self, err := os.Executable()
	must(t, err)
	options := map[string]any{"command": []string{self, marker, path}}
	must(t, setup.Options.Decode(&options))
	setup.Options.JSON, err = json.Marshal(options)
	must(t, err)
	return func() (seen Seen) {
		text, _ := os.ReadFile(path + ".seen")
		_ = json.Unmarshal(text, &seen) // It is empty before the first step.
		return seen
	}
}

// Prompt is the text that [Call] sends.
const Prompt = "Review the change."

// Result is how a call went.
type Result struct {
	sdk.Diagnostics
	// Failure has no Diagnostics, and is zero for a success.
	Failure       sdk.Failure
	Text, Version string
	Actions       []string
	// Begun counts the answers that were reported as begun, and Inputs holds each reported input.
	Begun  int
	Inputs []int
	Seen   Seen
}

// Dial serves the executor over gRPC until the test ends.
func Dial(t *testing.T, executor *sdk.Executor) *sdk.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	proto.RegisterPluginServiceServer(server, sdk.NewService(executor, hclog.NewNullLogger()))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return sdk.NewClient(conn)
}

// Call makes one call over gRPC, with the fake as the executor's agent.
func Call(t *testing.T, executor *sdk.Executor, script Script, setup sdk.Setup) (r Result) {
	t.Helper()
	seen := script.Install(t, &setup)
	session, err := Dial(t, executor).Open(t.Context(), setup)
	if errors.As(err, &r.Failure) {
		return r
	}
	must(t, err)
	defer session.Close()
	report := func(p sdk.Progress) {
		if p.Action != "" {
			r.Actions = append(r.Actions, p.Action)
		}
		if p.Begun {
			r.Begun++
		}
		if p.Input > 0 {
			r.Inputs = append(r.Inputs, p.Input)
		}
	}
	switch o := session.Prompt(t.Context(), sdk.Prompt{Text: Prompt, Report: report}).(type) {
	case sdk.Success:
		r.Text, r.Diagnostics = o.Text, o.Diagnostics
	case sdk.Failure:
		r.Diagnostics, o.Diagnostics = o.Diagnostics, sdk.Diagnostics{}
		r.Failure = o
	}
	r.Version, r.Seen = session.AgentVersion, seen()
	return r
}

// Ends checks the outcome: a success with the text if want is zero, or else a failure whose
// message holds want's and whose other fields are want's. LastText is not compared.
func (r Result) Ends(t *testing.T, text string, want sdk.Failure) {
	t.Helper()
	got := r.Failure
	if r.Text != text || got.Reason != want.Reason || got.Permanent != want.Permanent ||
		got.PartialText != want.PartialText || !strings.Contains(got.Message, want.Message) {
		t.Errorf("got %q and %#v\nwant %q and %#v", r.Text, got, text, want)
	}
}

// Capture returns a stream from the test's data.
func Capture(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".jsonl"))
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Login is a case for a check: what the agent has stored and says of it, and what must be reported.
// Any secret in it is the word SECRET.
type Login struct {
	// File, under the user's home, holds Text. Variable is set, and Status is the agent's answer.
	File, Text, Variable, Status string
	Uses, Warning                string
}

// Checks runs each case in a home of its own, with the named variables empty.
func Checks(t *testing.T, executor *sdk.Executor, variables []string, cases map[string]Login) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("USERPROFILE", home)
			for _, variable := range variables {
				t.Setenv(variable, "")
			}
			if c.Variable != "" {
				t.Setenv(c.Variable, "SECRET")
			}
			if path := filepath.Join(home, c.File); c.File != "" {
				must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(c.Text), 0o600)))
			}
			var setup sdk.Setup
			Script{Login: c.Status}.Install(t, &setup)
			ready, err := executor.Check(t.Context(), setup)
			must(t, err)
			if !strings.HasSuffix(ready.Found, " and uses "+c.Uses) || !strings.Contains(ready.Warning, c.Warning) ||
				(ready.Warning == "") != (c.Warning == "") || strings.Contains(ready.Found+ready.Warning, "SECRET") {
				t.Errorf("got %+v", ready)
			}
		})
	}
}
