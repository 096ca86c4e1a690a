package sdktest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/proto"
)

// patience bounds each wait. Only an executor that fails a check uses it up.
var patience = time.Minute

const prompt = `Say a few words. ` +
	`<empanel-task>{"kind":"summary","label":"conformance","purpose":"run","files":[]}</empanel-task>`

// trial is one open call. It uses the bare protocol, since sdk.Client would mend what is under test.
type trial struct {
	Subject
	scene        Scene
	prompted     func() bool
	reportsModel bool
	ctx          context.Context
	drop         context.CancelFunc
	stream       proto.PluginService_ExecuteClient
	opened       *proto.Opened
}

func (k check) run(t *testing.T, subject Subject) error {
	t.Helper()
	parent, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	setup := sdk.Setup{Model: "mock/asked-model", System: "Answer briefly.", Root: filepath.Join(parent, "repo"),
		Scratch: t.TempDir()}
	must(t, os.Mkdir(setup.Root, 0o700))
	c := &trial{Subject: subject, scene: Scene{Text: "Words from a scripted scene.", Model: "served-model", End: k.end}}
	c.prompted = subject.Arrange(t, c.scene, &setup)

	t.Setenv(markVariable, parent)
	rpc := proto.NewPluginServiceClient(subject.connect(t))
	before := processes(parent)
	c.ctx, c.drop = context.WithTimeout(t.Context(), patience)
	defer c.drop()
	if err = c.open(rpc, setup); err == nil {
		err = k.test(c)
	}
	c.drop()
	var left []int
	if !eventually(func() bool { left = newcomers(before, processes(parent)); return len(left) == 0 }) {
		err = errors.Join(err,
			fmt.Errorf("processes were left after the call: %v; start agents with sdk/proc, and close them", left))
	}
	return err
}

func (s Subject) connect(t *testing.T) *grpc.ClientConn {
	t.Helper()
	if len(s.Command) > 0 {
		client := plugin.NewClient(&plugin.ClientConfig{
			HandshakeConfig: plugin.HandshakeConfig{ProtocolVersion: proto.Version, MagicCookieKey: proto.CookieKey,
				MagicCookieValue: proto.CookieValue},
			Plugins: plugin.PluginSet{}, AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
			Cmd: exec.Command(s.Command[0], s.Command[1:]...), Logger: hclog.NewNullLogger(),
		})
		t.Cleanup(client.Kill)
		protocol, err := client.Client()
		must(t, err)
		return protocol.(*plugin.GRPCClient).Conn
	}
	if s.Executor == nil {
		t.Fatal("the subject needs an Executor or a Command")
	}
	return serve(t, s.Executor)
}

// serve serves the plugin over gRPC until the test ends.
func serve(t testing.TB, p sdk.Plugin) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(proto.MaxMessage))
	logger := hclog.NewNullLogger()
	// An executor that fails a check may go on after its test has ended, and could not log to it then.
	if _, executor := p.(*sdk.Executor); !executor {
		logger = hclog.New(&hclog.LoggerOptions{Output: t.Output(), Level: hclog.Debug})
	}
	service := sdk.NewService(p, logger)
	proto.RegisterPluginServiceServer(server, service)
	proto.RegisterStageServiceServer(server, service.(proto.StageServiceServer))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (c *trial) open(rpc proto.PluginServiceClient, setup sdk.Setup) error {
	description, err := rpc.Describe(c.ctx, &proto.DescribeRequest{})
	if err != nil {
		return fmt.Errorf("describe: %w", err)
	}
	c.reportsModel = description.GetCapabilities().GetReportsModel()
	if c.stream, err = rpc.Execute(c.ctx); err != nil {
		return fmt.Errorf("open: %w", err)
	}
	// When a send fails, the next receive gives the cause.
	_ = c.stream.Send(&proto.ExecuteRequest{Request: &proto.ExecuteRequest_Setup{Setup: &proto.Setup{
		Model: setup.Model, Thinking: setup.Thinking, Write: setup.Write, System: []byte(setup.System),
		Root: setup.Root, Scratch: setup.Scratch,
		Options: &proto.Options{Json: setup.Options.JSON, Dir: setup.Options.Dir},
	}}})
	response, err := c.stream.Recv()
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	if c.opened = response.GetOpened(); c.opened == nil {
		return fmt.Errorf("the executor did not open: {%v}", response)
	}
	return nil
}

func (c *trial) send() {
	_ = c.stream.Send(&proto.ExecuteRequest{Request: &proto.ExecuteRequest_Prompt{Prompt: []byte(prompt)}, Attempt: 1})
}

func (c *trial) ask() (*proto.Outcome, error) {
	c.send()
	return only(c.drain())
}

// begin returns once the call is under way.
func (c *trial) begin() error {
	if c.send(); !eventually(c.prompted) {
		return errors.New("the prompt never reached the agent or server")
	}
	return nil
}

// hangUp asks for an early end, as the host does.
func (c *trial) hangUp() ([]*proto.Outcome, error) {
	_ = c.stream.CloseSend()
	return c.drain()
}

func (c *trial) drain() (outcomes []*proto.Outcome, err error) {
	for {
		response, err := c.stream.Recv()
		if errors.Is(err, io.EOF) {
			return outcomes, nil
		} else if err != nil {
			return outcomes, err
		}
		if response.GetOutcome() != nil {
			outcomes = append(outcomes, response.GetOutcome())
		}
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
