package pi

import (
	"bufio"
	"encoding/json"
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
	"github.com/empanel-dev/empanel/sdk/proc"
	"github.com/empanel-dev/empanel/sdk/proto"
)

// fake is the script of a fake Pi: this test binary, run again.
type fake struct {
	// State and Models answer get_state and get_available_models. Without a State, rpc mode fails to start.
	State, Models string
	// Noted is what the guard would write.
	Noted          string
	Stream, Stderr string
	Exit           int
	// Then is "kill", "hang" or "flood".
	Then string
}

const (
	revPro   = `{"provider":"mock","id":"rev-pro","contextWindow":1000000,"maxTokens":64000,"cost":{"input":1,"output":2,"cacheRead":0.1}}`
	proState = `{"model":` + revPro + `,"thinkingLevel":"high"}`
)

// seen is what the fake was given.
type seen struct {
	Args        []string
	Dir, Prompt string
}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "fake-pi" {
		os.Exit(actAsPi(os.Args[2], os.Args[3:]))
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func actAsPi(script string, args []string) int {
	var f fake
	text, _ := os.ReadFile(script)
	_ = json.Unmarshal(text, &f)
	fmt.Fprint(os.Stderr, f.Stderr)
	got := seen{Args: args}
	got.Dir, _ = os.Getwd()
	stdin := bufio.NewReader(os.Stdin)
	if !slices.Contains(args, "rpc") {
		prompt, _ := io.ReadAll(stdin)
		got.Prompt = string(prompt)
	} else if f.State == "" {
		return f.Exit
	}
	for decoder := json.NewDecoder(stdin); got.Prompt == ""; {
		var command struct{ ID, Type, Message string }
		if decoder.Decode(&command) != nil {
			return 0
		}
		if data := map[string]string{"get_state": f.State, "get_available_models": `{"models":[` + f.Models + `]}`}[command.Type]; data != "" {
			fmt.Printf(`{"type":"response","id":%q,"success":true,"data":%s}`+"\n", command.ID, data)
		}
		got.Prompt = command.Message
	}
	text, _ = json.Marshal(got)
	_ = os.WriteFile(script+".seen", text, 0o600)
	if f.Noted != "" {
		_ = os.WriteFile(os.Getenv("EMPANEL_PI_STATE"), []byte(f.Noted), 0o600)
	}
	fmt.Print(f.Stream)
	switch f.Then {
	case "kill":
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
	case "flood":
		fmt.Println(strings.Repeat("x", proc.MaxLine+1))
	case "hang":
		time.Sleep(time.Hour)
	}
	if strings.Contains(f.Stream, "agent_settled") {
		_, _ = io.Copy(io.Discard, stdin) // Over rpc, Pi stays until its input is closed.
	}
	return f.Exit
}

func capture(t *testing.T, name string) string {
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

// dial serves the executor over gRPC.
func dial(t *testing.T) *sdk.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	proto.RegisterPluginServiceServer(server, sdk.NewService(New(), hclog.NewNullLogger()))
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(); server.Stop() })
	return sdk.NewClient(conn)
}

func (f fake) setup(t *testing.T, mode string) sdk.Setup {
	t.Helper()
	parent, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	setup := sdk.Setup{Model: "mock/rev-pro", Thinking: "high", System: "Review.", Root: filepath.Join(parent, "repo"), Scratch: t.TempDir()}
	script := filepath.Join(setup.Scratch, "fake")
	text, _ := json.Marshal(f)
	must(t, os.WriteFile(script, text, 0o600))
	self, err := os.Executable()
	must(t, err)
	setup.Options.JSON, _ = json.Marshal(options{Mode: mode, Command: []string{self, "fake-pi", script}})
	return setup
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
