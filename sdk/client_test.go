package sdk

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/empanel-dev/empanel/sdk/proto"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%.2000s", diff)
	}
}

func dial(t *testing.T, service proto.PluginServiceServer) (*Client, *grpc.Server) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(proto.MaxMessage))
	proto.RegisterPluginServiceServer(server, service)
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(); server.Stop() })
	return NewClient(conn), server
}

func serve(t *testing.T, p Plugin) *Client {
	t.Helper()
	client, _ := dial(t, NewService(p, hclog.NewNullLogger()))
	return client
}

// execute makes a whole call. A failure to open is its outcome too.
func execute(ctx context.Context, client *Client, setup Setup, prompt Prompt) Outcome {
	session, err := client.Open(ctx, setup)
	if err != nil {
		return asFailure(err)
	}
	defer session.Close()
	return session.Prompt(ctx, prompt)
}

func fails(t *testing.T, got any, reason StopReason, message string) {
	t.Helper()
	if f, ok := got.(Failure); !ok || f.Reason != reason || !strings.Contains(f.Message, message) {
		t.Errorf("got %#v, want a failure %q with %q", got, reason, message)
	}
}

// raw is a plugin written without the SDK. It sends early before the prompt, and late after it.
type raw struct {
	proto.UnimplementedPluginServiceServer
	early *proto.ExecuteResponse
	late  []*proto.ExecuteResponse
	err   error
}

func (r raw) Execute(stream proto.PluginService_ExecuteServer) error {
	if _, err := stream.Recv(); err != nil || r.early == nil {
		return err
	}
	_ = stream.Send(r.early)
	_, _ = stream.Recv()
	for _, response := range r.late {
		_ = stream.Send(response)
	}
	return r.err
}

func (raw) Step(context.Context, *proto.StepRequest) (*proto.StepResponse, error) {
	return &proto.StepResponse{}, nil
}

func TestBrokenProtocolIsNeverASuccess(t *testing.T) {
	type responses = []*proto.ExecuteResponse
	opened := &proto.ExecuteResponse{Response: &proto.ExecuteResponse_Opened{Opened: &proto.Opened{}}}
	success := encodeOutcome(Success{Text: "fine"})
	for name, test := range map[string]struct {
		plugin  raw
		message string
	}{
		"nothing at all": {raw{}, "no outcome"},
		"no outcome":     {raw{early: opened, late: responses{encodeProgress(Progress{})}}, "no outcome"},
		"two successes":  {raw{early: opened, late: responses{success, success}}, "two outcomes"},
		"failure, then success": {raw{early: opened, late: responses{encodeOutcome(Failure{}), success}},
			"two outcomes"},
		"success before the prompt": {raw{early: success}, "before it had the prompt"},
		"success, then an error":    {raw{early: opened, late: responses{success}, err: errors.New("boom")}, "boom"},
		"empty outcome": {raw{early: opened,
			late: responses{{Response: &proto.ExecuteResponse_Outcome{Outcome: &proto.Outcome{}}}}}, "neither"},
		"unknown reason": {raw{early: opened, late: responses{encodeOutcome(Failure{Reason: "stop", Message: "odd"})}},
			"odd"},
	} {
		t.Run(name, func(t *testing.T) {
			client, _ := dial(t, test.plugin)
			fails(t, execute(t.Context(), client, Setup{}, Prompt{}), StopError, test.message)
		})
	}
}

func TestABlankFailureFromAPluginWithoutTheSDKGetsACause(t *testing.T) {
	opened := &proto.ExecuteResponse{Response: &proto.ExecuteResponse_Opened{Opened: &proto.Opened{}}}
	client, _ := dial(t, raw{early: opened, err: errors.New(" ")})
	fails(t, execute(t.Context(), client, Setup{}, Prompt{}), StopError, "gave no reason")
	client, _ = dial(t, blankProblem{})
	_, err := client.Check(t.Context(), Setup{})
	fails(t, err, StopError, "gave no reason")
}

type blankProblem struct{ raw }

func (blankProblem) Check(context.Context, *proto.CheckRequest) (*proto.CheckResponse, error) {
	return &proto.CheckResponse{Problem: "\n"}, nil
}

func TestEmptyStepIsAFailure(t *testing.T) {
	client, _ := dial(t, raw{})
	_, err := client.Step(t.Context(), Input{})
	fails(t, err, StopError, "neither findings nor calls")
}

func TestCheckIsOptional(t *testing.T) {
	client, _ := dial(t, raw{})
	_, err := client.Check(t.Context(), Setup{})
	must(t, err)
}

func TestInterruptedCall(t *testing.T) {
	for _, reason := range []StopReason{StopAborted, StopTerminated} {
		t.Run(string(reason), func(t *testing.T) {
			ended := make(chan struct{})
			client, server := dial(t,
				NewService(&Executor{Prompt: func(ctx context.Context, _ Setup, prompt Prompt) Outcome {
					defer close(ended)
					prompt.Report(Progress{Action: "started"})
					<-ctx.Done()
					return Success{Text: "too late"}
				}}, hclog.NewNullLogger()))
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			if reason == StopTerminated {
				interrupt = server.Stop
			}
			fails(t, execute(ctx, client, Setup{}, Prompt{Report: func(Progress) { interrupt() }}), reason, "")
			<-ended
		})
	}
}

func TestStoppedCallKeepsWhatThePluginHad(t *testing.T) {
	want := Failure{Reason: StopAborted, Message: "stopped", PartialText: "so far"}
	session, err := serve(t, &Executor{Prompt: func(ctx context.Context, _ Setup, prompt Prompt) Outcome {
		prompt.Report(Progress{Action: "started"})
		<-ctx.Done()
		return want
	}}).Open(t.Context(), Setup{})
	must(t, err)
	defer session.Close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	equal[Outcome](t, want, session.Prompt(ctx, Prompt{Report: func(Progress) { stop() }}))
}
