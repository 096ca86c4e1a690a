package sdk

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/empanel-dev/empanel/sdk/proto"
)

func (s *service) Execute(stream proto.PluginService_ExecuteServer) (err error) {
	defer s.catch(&err)
	executor, ok := s.plugin.(*Executor)
	if !ok {
		return status.Error(codes.Unimplemented, "this plugin is not an executor")
	}
	ctx := hclog.WithContext(stream.Context(), s.logger)
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	session, err := executor.open(ctx, decodeSetup(request.GetSetup()))
	if err != nil {
		return stream.Send(encodeOutcome(asFailure(err)))
	}
	if session.Close != nil {
		defer session.Close()
	}
	opened := &proto.Opened{Model: encodeModel(session.Model), AgentVersion: valid(session.AgentVersion),
		MarksCache: session.MarksCache}
	if err := stream.Send(&proto.ExecuteResponse{Response: &proto.ExecuteResponse_Opened{Opened: opened}}); err != nil {
		return err
	}
	if request, err = stream.Recv(); err != nil {
		return err
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	c := &exchange{stream: stream, resumed: make(chan string, 1)}
	go func() {
		defer abort()
		c.listen()
	}()
	prompt := Prompt{
		Text: string(request.GetPrompt()), Attempt: int(request.GetAttempt()), Limited: c.limited,
		Report: func(progress Progress) { c.send(encodeProgress(progress)) },
	}
	prompt.Shared = min(max(int(request.GetShared()), 0), len(prompt.Text))
	if !request.GetPaces() {
		prompt.Limited = func(context.Context, time.Duration) error { return errors.New("this host does not wait") }
	}
	return c.end(session.Prompt(ctx, prompt))
}

// exchange is the plugin's side of a call, from its prompt on.
type exchange struct {
	stream  proto.PluginService_ExecuteServer
	resumed chan string

	mu    sync.Mutex
	ended bool
}

// listen returns when the host asks for an early outcome, which it does by closing its side of the stream.
func (c *exchange) listen() {
	for {
		request, _ := c.stream.Recv()
		if request.GetResume() == nil {
			return
		}
		select {
		case c.resumed <- request.GetResume().GetRefusal():
		default:
		}
	}
}

func (c *exchange) send(response *proto.ExecuteResponse) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		_ = c.stream.Send(response) // A broken stream also ends the call's context.
	}
}

func (c *exchange) limited(ctx context.Context, wait time.Duration) error {
	limited := &proto.Limited{WaitMs: wait.Milliseconds()}
	c.send(&proto.ExecuteResponse{Response: &proto.ExecuteResponse_Limited{Limited: limited}})
	select {
	case refusal := <-c.resumed:
		if refusal != "" {
			return errors.New(refusal)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *exchange) end(outcome Outcome) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; outcome == nil {
		return nil // The host reports the missing outcome.
	}
	return c.stream.Send(encodeOutcome(outcome))
}

func asFailure(err error) Failure {
	if failure, ok := errors.AsType[Failure](err); ok {
		return failure
	}
	return Failure{Reason: StopError, Message: err.Error()}
}
