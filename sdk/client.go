package sdk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/empanel-dev/empanel/sdk/proto"
)

// Client is the host's end of the protocol. Plugins have no use for it.
//
// An error from its methods is a [Failure]. Its reason is [StopTerminated] when the connection was lost.
// No failure that it gives has a blank message.
type Client struct {
	rpc   proto.PluginServiceClient
	stage proto.StageServiceClient
}

// NewClient speaks to the plugin at the other end of conn.
func NewClient(conn grpc.ClientConnInterface) *Client {
	return &Client{proto.NewPluginServiceClient(conn), proto.NewStageServiceClient(conn)}
}

// Describe asks the plugin what it is.
func (c *Client) Describe(ctx context.Context) (Description, error) {
	response, err := c.rpc.Describe(ctx, &proto.DescribeRequest{})
	if err != nil {
		return Description{}, broken(err)
	}
	return decodeDescription(response), nil
}

// Check asks the plugin whether it can work with the setup's model, thinking level and options.
func (c *Client) Check(ctx context.Context, setup Setup) (Ready, error) {
	response, err := c.rpc.Check(ctx, &proto.CheckRequest{Options: encodeOptions(setup.Options),
		Model: valid(setup.Model), Thinking: valid(setup.Thinking)})
	switch {
	case status.Code(err) == codes.Unimplemented:
		return Ready{}, nil
	case err != nil:
		return Ready{}, broken(err)
	case response.GetProblem() != "":
		return Ready{}, Failure{Reason: StopError, Message: cause(response.GetProblem()), Permanent: true}
	}
	return Ready{
		Found: response.GetFound(), Fingerprint: response.GetFingerprint(), Warning: response.GetWarning(),
		ContextWindow: int(response.GetContextWindow()), Price: decodePrice(response.GetPrice()),
	}, nil
}

// Step runs one step of a reviewer.
func (c *Client) Step(ctx context.Context, in Input) (Next, error) {
	response, err := c.rpc.Step(ctx, encodeInput(in), grpc.MaxCallRecvMsgSize(proto.MaxMessage))
	if err != nil {
		return nil, broken(err)
	}
	if next := decodeNext(response); next != nil {
		return next, nil
	}
	return nil, violation("the plugin returned neither findings nor calls")
}

// Open starts a call, which lasts until ctx ends or the session is closed. The session's Prompt
// always gives one outcome: a plugin that sends none, or two, gives a Failure.
func (c *Client) Open(ctx context.Context, setup Setup) (_ Session, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	stream, err := c.rpc.Execute(ctx, grpc.MaxCallRecvMsgSize(proto.MaxMessage))
	if err != nil {
		return Session{}, broken(err)
	}
	// When a send fails, the next receive gives the cause.
	_ = stream.Send(&proto.ExecuteRequest{Request: &proto.ExecuteRequest_Setup{Setup: encodeSetup(setup)}})
	response, err := stream.Recv()
	if err != nil {
		return Session{}, broken(err)
	}
	if response.GetOutcome().GetFailure() != nil {
		return Session{}, decodeFailure(response.GetOutcome())
	}
	opened := response.GetOpened()
	if opened == nil {
		return Session{}, violation("the plugin answered before it had the prompt")
	}
	// A stream takes one sender at a time, and nothing after its close.
	var sending sync.Mutex
	closed := false
	send := func(request *proto.ExecuteRequest) {
		sending.Lock()
		defer sending.Unlock()
		if !closed {
			_ = stream.Send(request)
		}
	}
	hangUp := sync.OnceFunc(func() {
		sending.Lock()
		defer sending.Unlock()
		closed, _ = true, stream.CloseSend()
	})
	session := ctx
	return Session{
		Model: decodeModel(opened.GetModel()), AgentVersion: opened.GetAgentVersion(),
		MarksCache: opened.GetMarksCache(),
		Prompt: func(ctx context.Context, prompt Prompt) Outcome {
			defer context.AfterFunc(ctx, func() { time.AfterFunc(abortGrace, cancel) })()
			send(&proto.ExecuteRequest{
				Request: &proto.ExecuteRequest_Prompt{Prompt: []byte(prompt.Text)},
				Attempt: int32(prompt.Attempt), Shared: int64(prompt.Shared), Paces: prompt.Limited != nil,
			})
			defer context.AfterFunc(ctx, hangUp)()
			// A wait ends with the call, also when the plugin dies during it.
			var pacing sync.WaitGroup
			defer pacing.Wait()
			waits, stop := context.WithCancel(ctx)
			defer stop()
			outcome := receive(stream, prompt.Report, func(limited *proto.Limited) {
				pacing.Go(func() { send(resume(waits, prompt, limited)) })
			})
			// A stream may still deliver what it had buffered when the session was ended.
			if success, ok := outcome.(Success); ok && session.Err() != nil {
				return Failure{Diagnostics: success.Diagnostics, Reason: StopAborted, Message: "interrupted"}
			}
			return outcome
		},
		Close: func() {
			defer cancel()
			defer time.AfterFunc(abortGrace, cancel).Stop()
			hangUp()
			_, _ = stream.Recv() // The end of the stream shows that the plugin has stopped its agent.
		},
	}, nil
}

func resume(ctx context.Context, prompt Prompt, limited *proto.Limited) *proto.ExecuteRequest {
	answer, wait := &proto.Resume{}, time.Duration(min(max(limited.GetWaitMs(), 0), 1<<40))*time.Millisecond
	if prompt.Limited == nil {
		answer.Refusal = "this host does not wait"
	} else if err := prompt.Limited(ctx, wait); err != nil {
		answer.Refusal = cause(valid(err.Error()))
	}
	return &proto.ExecuteRequest{Request: &proto.ExecuteRequest_Resume{Resume: answer}}
}

// abortGrace is how long a plugin has to stop its agent and say what it had got.
const abortGrace = time.Second

// receive reads to the end of the stream, because an outcome counts only if it is the only one.
func receive(stream proto.PluginService_ExecuteClient, report func(Progress), limited func(*proto.Limited)) Outcome {
	var outcome Outcome
	for {
		response, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF) && outcome != nil:
			return outcome
		case err != nil:
			return broken(err)
		case response.GetOutcome() != nil && outcome != nil:
			return violation("the plugin returned two outcomes")
		case response.GetOutcome() != nil:
			outcome = decodeOutcome(response.GetOutcome())
		case response.GetLimited() != nil:
			limited(response.GetLimited())
		case response.GetProgress() != nil && report != nil:
			p := response.GetProgress()
			input, words := int(p.GetInput()), int(p.GetToolWords())
			report(Progress{p.GetAction(), decodeUsage(p.GetUsage()), p.GetBegun(), input, words})
		}
	}
}

func violation(message string) Failure { return Failure{Reason: StopError, Message: message} }

func broken(err error) Failure {
	if errors.Is(err, io.EOF) {
		return violation("the plugin returned no outcome")
	}
	reasons := map[codes.Code]StopReason{
		codes.Unavailable: StopTerminated, codes.Canceled: StopAborted, codes.DeadlineExceeded: StopTimeout,
	}
	return Failure{Reason: cmp.Or(reasons[status.Code(err)], StopError), Message: cause(status.Convert(err).Message())}
}
