package sdk

import (
	"context"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/empanel-dev/empanel/sdk/proto"
)

func (s *service) Context(ctx context.Context, r *proto.ContextRequest) (_ *proto.ContextResponse, err error) {
	defer s.catch(&err)
	stage, ok := s.plugin.(*Stage)
	if !ok || stage.Context == nil {
		return nil, status.Error(codes.Unimplemented, "this plugin gives no context")
	}
	text, err := stage.Context(hclog.WithContext(ctx, s.logger), decodeChange(r.GetChange()))
	if err != nil {
		return nil, status.Error(codes.Unknown, valid(err.Error()))
	}
	return &proto.ContextResponse{Text: []byte(text)}, nil
}

func (s *service) Filter(ctx context.Context, r *proto.FilterRequest) (_ *proto.FilterResponse, err error) {
	defer s.catch(&err)
	stage, ok := s.plugin.(*Stage)
	if !ok || stage.Filter == nil {
		return nil, status.Error(codes.Unimplemented, "this plugin is not a filter")
	}
	findings := each(r.GetCandidates(), func(c *proto.Candidate) Candidate {
		return Candidate{c.GetId(), decodeFinding(c.GetFinding()), c.GetReviewers()}
	})
	verdicts, err := stage.Filter(hclog.WithContext(ctx, s.logger), decodeChange(r.GetChange()), findings)
	if err != nil {
		return nil, status.Error(codes.Unknown, valid(err.Error()))
	}
	return &proto.FilterResponse{Verdicts: each(verdicts, func(v Verdict) *proto.Verdict {
		return &proto.Verdict{Id: valid(v.ID), Drop: valid(v.Drop), Severity: valid(string(v.Severity))}
	})}, nil
}

func decodeChange(c *proto.Change) Change {
	return Change{
		Base: c.GetBase(), Head: c.GetHead(), Branch: c.GetBranch(), Root: c.GetRoot(), Checkout: c.GetCheckout(),
		Files: each(c.GetFiles(), decodeFile), Options: decodeOptions(c.GetOptions()),
	}
}
