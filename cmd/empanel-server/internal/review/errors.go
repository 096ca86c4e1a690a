package review

import (
	"context"
	"errors"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// final is an error that another try would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// passing is an error that may be gone later with nothing changed.
type passing struct{ error }

// isFinal keeps Temporal from trying again after a refusal that would only be repeated.
func isFinal(err error) bool {
	for _, lasting := range []error{forge.ErrMoved, forge.ErrReadOnly, forge.ErrRecord, snapshot.ErrUnreadable,
		config.ErrChangeConfig, config.ErrTargetConfig} {
		if errors.Is(err, lasting) {
			return true
		}
	}
	_, marked := errors.AsType[final](err)
	return marked
}

// The kinds of error that a workflow tells apart. Only these names cross from an activity.
const movedKind, passingKind, changeKind, targetKind = "moved", "passing", "change", "target"

func kindOf(err error) string {
	switch _, passes := errors.AsType[passing](err); {
	case passes:
		return passingKind
	case errors.Is(err, forge.ErrMoved):
		return movedKind
	case errors.Is(err, config.ErrChangeConfig), errors.Is(err, snapshot.ErrUnreadable):
		return changeKind
	case errors.Is(err, config.ErrTargetConfig):
		return targetKind
	}
	return ""
}

func isKind(err error, kind string) bool {
	cause, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && cause.Type() == kind
}

// masker lets an activity's error into the history only as short text without secrets.
type masker struct {
	interceptor.WorkerInterceptorBase
}

type maskedActivity struct {
	interceptor.ActivityInboundInterceptorBase
}

func (*masker) InterceptActivity(_ context.Context,
	next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &maskedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}}
}

func (m *maskedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	result, err := m.Next.ExecuteActivity(ctx, in)
	switch {
	case err == nil:
		return result, nil
	case temporal.IsCanceledError(context.Cause(ctx)):
		return nil, context.Cause(ctx)
	case ctx.Err() != nil:
		err = errors.New("its worker was stopped")
	}
	options := temporal.ApplicationErrorOptions{NonRetryable: isFinal(err)}
	return nil, temporal.NewApplicationErrorWithOptions(clip(pipeline.Mask(err.Error()), 2<<10), kindOf(err), options)
}
