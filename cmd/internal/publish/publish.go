// Package publish has the order in which a review writes to its pull request, for the CLI and the server.
package publish

import (
	"context"
	"errors"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

// Sequence is Begin, then End, and then Fail if the status is still owed. Each step may run twice.
type Sequence struct {
	Client *forge.Client
	// Comments and Status say what is written.
	Comments, Status bool
	// Grace, if set, is the time that the last status gets even when the review was interrupted.
	Grace time.Duration
	// Owed says that Begin has run here, and that End has not come as far as the status.
	Owed bool
}

// Begin keeps an earlier verdict from standing for this review, even if its process is killed. The outcome of each
// write goes through check, and Begin stops if that returns an error.
func (s *Sequence) Begin(ctx context.Context, request forge.Request, check func(error) error) (err error) {
	s.Client = s.Client.For(request)
	if s.Owed = s.Status; s.Status {
		err = check(s.Client.SetPending(ctx, request.Head))
	}
	if s.Comments && err == nil {
		err = check(s.Client.MarkOutdated(ctx, request))
	}
	return err
}

// End posts a complete review, and sets the status of any. The outcome of posting goes through check, which may
// show the review elsewhere and return nil. Findings that nobody can see must not pass, so a review that should have
// been posted and was not leaves its status to Fail.
func (s *Sequence) End(ctx context.Context, result *pipeline.Result, failOn sdk.Severity,
	check func(forge.Published, error) error) (postErr, statusErr error) {
	if s.Status {
		s.Client = s.Client.Gating(failOn)
	}
	if s.Comments {
		postErr = check(s.Client.Publish(ctx, result))
	}
	if !s.Status || postErr != nil && !errors.Is(postErr, forge.ErrNotPublishable) {
		return postErr, nil
	}
	ctx, cancel := s.withGrace(ctx)
	defer cancel()
	if result.Status == pipeline.Incomplete {
		s.explain(ctx, forge.Setback{Failures: result.Failures, Result: result})
	}
	statusErr = s.Client.SetStatus(ctx, result, failOn)
	s.Owed = errors.Is(statusErr, forge.ErrMoved)
	return postErr, statusErr
}

// Fail sets the status of a review that gave no result, or could not be posted. The status says why in short, and
// links to the setback, unless that has no cause.
func (s *Sequence) Fail(ctx context.Context, head, why string, setback forge.Setback) error {
	ctx, cancel := s.withGrace(ctx)
	defer cancel()
	if setback.Cause != "" {
		s.explain(ctx, setback)
	}
	return s.Client.SetFailed(ctx, head, why)
}

// explain may fail, and has only a minute: the status matters more.
func (s *Sequence) explain(ctx context.Context, setback forge.Setback) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if s.Comments {
		_ = s.Client.Explain(ctx, setback)
	}
}

func (s *Sequence) withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.Grace == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(context.WithoutCancel(ctx), s.Grace)
}
