// Package review runs reviews on Temporal: the workflows, their activities and the worker.
//
// Each delivery is a workflow named after its body, so that Temporal refuses a repeated one. It
// passes the news to the pull request's own workflow, of which Temporal runs one at a time. Only the
// forge says which push is the newest, so the order of deliveries does not matter.
//
// The values in this file, and the order in which the workflows call activities, are kept in
// histories. A change must still replay those in testdata.
package review

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
)

// The names carry the version of the histories' format.
const (
	deliveryWorkflow = "delivery-1"
	reviewWorkflow   = "review-1"
	sweepWorkflow    = "sweep-1"
	askWorkflow      = "ask-1"
	newsSignal       = "news"
)

// Converter compresses payloads. Every client must use it.
var Converter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(),
	converter.NewZlibCodec(converter.ZlibCodecOptions{}))

// Pull names a pull request. Forge is a name in the server's settings.
type Pull struct {
	Forge  string `json:"forge"`
	Repo   string `json:"repo"`
	Number int    `json:"number"`
}

// String is the id of the pull request's workflow.
func (p Pull) String() string {
	return fmt.Sprintf("%s/%s/%d", p.Forge, strings.ToLower(p.Repo), p.Number)
}

// Delivery is the news that a pull request has changed. With no Number, any of the repository may have.
type Delivery struct {
	Pull
	Head string `json:"head"`
	// Retargeted says that the same head now has another base branch.
	Retargeted bool `json:"retargeted,omitempty"`
	// Commanded says only that a comment may hold a command. There is then no Head.
	Commanded bool `json:"commanded,omitempty"`
	// Writer is as in forge.Webhook.
	Writer string `json:"writer,omitempty"`
	// Asked says that a person has asked for a review, which is then of the whole change.
	Asked bool `json:"asked,omitempty"`
	// Fresh is as in forge.Order.
	Fresh bool `json:"fresh,omitempty"`
	// Queued says that Head is a merge queue's commit.
	Queued bool `json:"queued,omitempty"`
}

// order is a review's input.
type order struct {
	Delivery
	// Reviewed is a head that the run before this one has dealt with, and Against the target that it had.
	Reviewed string `json:"reviewed,omitempty"`
	Against  string `json:"against,omitempty"`
}

// subject is a pull request as it was when its review began. Older histories hold only the Pull.
type subject struct {
	Pull
	Head   string `json:"head"`
	Target string `json:"target,omitempty"`
	URL    string `json:"url,omitempty"`
	Asked  bool   `json:"asked,omitempty"`
}

// job is all that a worker needs to rebuild a review, and could differ if each looked it up.
type job struct {
	subject
	Base    string             `json:"base"`
	Branch  string             `json:"branch,omitempty"`
	Context []pipeline.Context `json:"context,omitempty"`
	// Past is the memory that the request keeps on the forge.
	Past []byte `json:"past,omitempty"`
	// Fresh ignores saved calls.
	Fresh bool `json:"fresh,omitempty"`
	// NoProofs leaves out the prove stages, as the request is a fork's.
	NoProofs bool `json:"no_proofs,omitempty"`
	// Digest is that of the review which planned the units. It is "" until that has started.
	Digest    string        `json:"digest,omitempty"`
	LostAfter time.Duration `json:"lost_after"`
	// Budget is that of the pool which the units draw on. Without one, each has its share.
	Budget   settings.Cap  `json:"budget,omitzero"`
	RetryFor time.Duration `json:"retry_for,omitempty"`
	// Capped says that paid work must first be admitted under the daily caps.
	Capped bool `json:"capped,omitempty"`
}

// Submit hands a delivery to the workers. It returns false if the id was submitted before.
func Submit(ctx context.Context, c client.Client, queue, id string, d Delivery) (bool, error) {
	if d.Number == 0 {
		return startOnce(ctx, c, queue, "sweep:"+d.String()+"/"+id, sweepWorkflow, d)
	}
	return startOnce(ctx, c, queue, "delivery:"+d.String()+"/"+id, deliveryWorkflow, d)
}

// startOnce returns false if a workflow has had the id, for as long as the namespace keeps closed ones.
func startOnce(ctx context.Context, c client.Client, queue, id, workflow string, args ...any) (bool, error) {
	_, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: queue,
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, workflow, args...)
	if _, repeated := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); repeated {
		return false, nil
	}
	return err == nil, err
}

// Result waits for the pull request's latest review.
func Result(ctx context.Context, c client.Client, p Pull) (result *pipeline.Result, err error) {
	if err = c.GetWorkflow(ctx, p.String(), "").Get(ctx, &result); err == nil && result == nil {
		// That run only took commands, or found nothing to do.
		var runs *workflowservice.ListWorkflowExecutionsResponse
		runs, err = c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
			Query: fmt.Sprintf("WorkflowId = %q AND ExecutionStatus != 'Running'", p)})
		for _, run := range runs.GetExecutions() { // The newest comes first.
			if err == nil && result == nil && run.Status != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
				err = c.GetWorkflow(ctx, p.String(), run.Execution.RunId).Get(ctx, &result)
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("there is no result for %s: %w", p, err)
	} else if result == nil {
		return nil, fmt.Errorf("no run that Temporal still has for %s reviewed anything", p)
	}
	return result, nil
}
