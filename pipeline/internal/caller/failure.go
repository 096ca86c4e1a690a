package caller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// A server may quote the key that it refuses, and the host does not know an agent's own keys.
var (
	refusedKey = lazy.Regexp(
		`(?i)^\W*40[13]\b|(invalid|incorrect|bad|wrong|expired)\W+(api\W?)?(key|token)|unauthori[sz]ed`)
	keyLike = lazy.Regexp(`[\w-]*\d[\w-]*`)
)

func (c *Caller) fail(e *record.Execution, f sdk.Failure) {
	e.OK, e.StopReason, e.Permanent = false, cmp.Or(f.Reason, sdk.StopError), f.Permanent
	if strings.TrimSpace(f.Message) == "" {
		f.Message = string(e.StopReason)
	} else if refusedKey().MatchString(f.Message) {
		f.Message = keyLike().ReplaceAllStringFunc(f.Message, func(word string) string {
			if len(word) < 12 || strings.Contains(e.RequestedModel, word) {
				return word
			}
			return secret.Mark
		})
	}
	clip := c.Host.Secrets.Clip
	e.Error, e.PartialText, e.LastText = clip(f.Message, 4<<10), clip(f.PartialText, 16<<10), clip(f.LastText, 16<<10)
}

// Fail puts on record a failure of the host's own work for the unit.
func (c *Caller) Fail(ctx context.Context, err error) {
	e := c.execution("run", 1)
	e.Title = "empanel"
	c.fail(&e, failureOf(ctx, err))
	c.Record(e)
}

func (c *Caller) recoverable(e record.Execution) bool {
	passing := e.StopReason == sdk.StopError || e.StopReason == sdk.StopTerminated
	return passing && !e.Permanent && e.Attempt < c.Host.MaxAttempts
}

func (c *Caller) announceRecovery(failed record.Execution) {
	failed.Attempt++
	c.Host.Emit(record.EventOf(c.Lifecycle.Retry, failed))
}

func timedOut(what string, limit time.Duration) sdk.Failure {
	return sdk.Failure{Reason: sdk.StopTimeout, Message: fmt.Sprintf("%s within %s", what, limit)}
}

// failureOf gives the failure that err stands for. Once ctx has ended, its cause is the real reason.
func failureOf(ctx context.Context, err error) sdk.Failure {
	failure, ok := errors.AsType[sdk.Failure](err)
	if !ok {
		failure = sdk.Failure{Reason: sdk.StopError, Message: err.Error()}
	}
	if ctx.Err() != nil {
		cause, ok := errors.AsType[sdk.Failure](context.Cause(ctx))
		if !ok {
			cause = sdk.Failure{Reason: sdk.StopAborted, Message: "interrupted"}
		}
		failure.Reason, failure.Message = cause.Reason, cause.Message
	}
	return failure
}
