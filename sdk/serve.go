package sdk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/empanel-dev/empanel/sdk/proto"
)

// Serve runs the plugin until the host is done with it. Call it from main, and print nothing to
// standard output before it: the first line there is the handshake.
func Serve(p Plugin) {
	// The host reads these JSON lines, and filters them by its own level.
	logger := hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: os.Stderr, JSONFormat: true})
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{ProtocolVersion: proto.Version, MagicCookieKey: proto.CookieKey,
			MagicCookieValue: proto.CookieValue},
		Plugins: plugin.PluginSet{"plugin": &registrar{service: &service{plugin: p, logger: logger}}},
		Logger:  logger,
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(proto.MaxMessage))...)
		},
	})
}

// NewService returns the plugin's end of the protocol, for a test harness that brings its own
// gRPC server. It is a [proto.StageServiceServer] too. A plugin calls [Serve].
func NewService(p Plugin, logger hclog.Logger) proto.PluginServiceServer {
	return &service{plugin: p, logger: logger}
}

type registrar struct {
	plugin.NetRPCUnsupportedPlugin
	service *service
}

func (r *registrar) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	proto.RegisterPluginServiceServer(server, r.service)
	proto.RegisterStageServiceServer(server, r.service)
	return nil
}

func (*registrar) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

type service struct {
	proto.UnimplementedPluginServiceServer
	proto.UnimplementedStageServiceServer
	plugin Plugin
	logger hclog.Logger
}

// catch turns a panic into an error that the host can attribute.
func (s *service) catch(err *error) {
	if value := recover(); value != nil {
		s.logger.Error("panic", "value", value, "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, valid(fmt.Sprint("panic: ", value)))
	}
}

func (s *service) Describe(context.Context, *proto.DescribeRequest) (*proto.DescribeResponse, error) {
	return encodeDescription(s.plugin.describe()), nil
}

func (s *service) Check(ctx context.Context, r *proto.CheckRequest) (_ *proto.CheckResponse, err error) {
	defer s.catch(&err)
	setup := Setup{Model: r.GetModel(), Thinking: r.GetThinking(), Options: decodeOptions(r.GetOptions())}
	ready, problem := s.plugin.check(hclog.WithContext(ctx, s.logger), setup)
	if problem != nil {
		return &proto.CheckResponse{Problem: cause(valid(problem.Error()))}, nil // An empty one means ready.
	}
	return &proto.CheckResponse{
		Found: valid(ready.Found), Fingerprint: valid(ready.Fingerprint), Warning: valid(ready.Warning),
		ContextWindow: int64(ready.ContextWindow), Price: encodePrice(ready.Price),
	}, nil
}

func (s *service) Step(ctx context.Context, request *proto.StepRequest) (_ *proto.StepResponse, err error) {
	defer s.catch(&err)
	reviewer, ok := s.plugin.(*Reviewer)
	if !ok {
		return nil, status.Error(codes.Unimplemented, "this plugin is not a reviewer")
	}
	next, err := reviewer.step(hclog.WithContext(ctx, s.logger), decodeInput(request))
	if err != nil {
		return nil, status.Error(codes.Unknown, valid(err.Error()))
	}
	return encodeNext(next), nil
}
