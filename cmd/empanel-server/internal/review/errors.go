package review

import (
	"context"
	"errors"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

// final is an error that another try would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// passing is an error that may be gone later with nothing changed.
type passing struct{ error }

// markFinal keeps Temporal from trying again after a refusal that would only be repeated.
func markFinal(err error) error {
	if errors.Is(err, forge.ErrMoved) || errors.Is(err, forge.ErrReadOnly) || errors.Is(err, forge.ErrRecord) {
		return final{err}
	}
	return err
}

// The kinds of error that a workflow tells apart. Only these names cross from an activity.
const movedKind, configKind, passingKind = "moved", "config", "passing"

func kindOf(err error) string {
	switch _, passes := errors.AsType[passing](err); {
	case passes:
		return passingKind
	case errors.Is(err, forge.ErrMoved):
		return movedKind
	case errors.Is(err, config.ErrChangeConfig), errors.Is(err, config.ErrTargetConfig):
		return configKind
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
	_, isFinal := errors.AsType[final](err)
	options := temporal.ApplicationErrorOptions{NonRetryable: isFinal || kindOf(err) == configKind}
	return nil, temporal.NewApplicationErrorWithOptions(clip(pipeline.Mask(err.Error()), 2<<10), kindOf(err), options)
}
