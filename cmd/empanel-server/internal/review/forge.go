package review

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/empanel-dev/empanel/cmd/internal/publish"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// maxContext bounds the title and description, which go with every unit. GitHub allows no more.
const maxContext = 64 << 10

// client takes the address and the token from this worker's settings, whatever a history says.
func (a *activities) client(p Pull) (*forge.Client, error) {
	return a.Forges.Client(p.Forge, p.Repo, p.Number)
}

// sequence needs no grace, as the workflow runs each step to its end, and Fail when a status is owed.
func (a *activities) sequence(s subject) (*publish.Sequence, error) {
	c, err := a.client(s.Pull)
	if err != nil {
		return nil, err
	}
	c = c.For(forge.Request{Head: s.Head, Target: s.Target, URL: s.URL})
	return &publish.Sequence{Client: c, Comments: true, Status: true}, nil
}

// read says whether the request is to be reviewed. A draft is, if a person has asked for that.
func (a *activities) read(ctx context.Context, p Pull, asked bool) (c *forge.Client, r forge.Request, wanted bool,
	err error) {
	if c, err = a.client(p); err == nil {
		r, err = c.Read(ctx)
	}
	f := a.Settings.Forges[p.Forge]
	f.Drafts = f.Drafts || asked
	return c, r, f.Wants(r), err
}

// Admit passes a delivery on to the pull request's workflow, unless the forge shows another head.
func (a *activities) Admit(ctx context.Context, d Delivery) (current bool, err error) {
	if d.Commanded {
		return true, a.tell(ctx, d)
	}
	c, request, wanted, err := a.read(ctx, d.Pull, false)
	switch {
	case err == nil && d.Queued:
		return true, c.Vouch(ctx, d.Head)
	case err != nil || request.Head != d.Head:
		return false, err
	case wanted:
		return true, a.tell(ctx, d)
	}
	slog.Info("not reviewed", "pull", d.Pull, "open", request.Open, "draft", request.Draft, "fork", request.Fork)
	err = a.Temporal.SignalWorkflow(ctx, d.String(), "", newsSignal, d)
	if _, idle := errors.AsType[*serviceerror.NotFound](err); err != nil && !idle {
		return true, err
	}
	// It may have been holding back another request with its head, or has to from now on.
	return true, c.Release(ctx, request.Head)
}

// tell gives the news to the pull request's workflow, and starts that if none is running.
func (a *activities) tell(ctx context.Context, d Delivery) error {
	options, input := client.StartWorkflowOptions{TaskQueue: a.Queue}, order{Delivery: d}
	_, err := a.Temporal.SignalWithStartWorkflow(ctx, d.String(), newsSignal, d, options, reviewWorkflow, input)
	return err
}

// Look returns the head that is to be reviewed against the subject's target, or "".
func (a *activities) Look(ctx context.Context, s subject) (string, error) {
	_, request, wanted, err := a.read(ctx, s.Pull, s.Asked)
	if !wanted || s.Target != "" && request.Target != s.Target {
		return "", err
	}
	return request.Head, err
}

// Pin fixes what is to be reviewed, if anything, and shows on the request that it has no verdict yet.
func (a *activities) Pin(ctx context.Context, o order) (*job, error) {
	c, request, wanted, err := a.read(ctx, o.Pull, o.Asked)
	if err != nil || !wanted {
		return nil, err
	}
	if !o.Asked && request.Head == o.Reviewed && cmp.Or(o.Against, request.Target) == request.Target {
		return nil, err
	}
	j := a.jobOf(o.Pull, request)
	j.Asked, j.Fresh = o.Asked, o.Fresh
	writes := &publish.Sequence{Client: c, Comments: true, Status: true}
	if err = writes.Begin(ctx, request, func(err error) error { return err }); err == nil {
		j.Past, err = writes.Client.Recall(ctx, !o.Asked)
	}
	return j, err
}

func (a *activities) jobOf(p Pull, request forge.Request) *job {
	request.Description = clip(request.Description, maxContext)
	j := &job{subject: subject{Pull: p, Head: request.Head, Target: request.Target, URL: request.URL},
		Base: request.Base, Context: request.Context(), Branch: pipeline.Mask(request.Branch),
		LostAfter: a.Settings.LostAfter, RetryFor: a.Settings.RetryFor, Capped: a.Settings.Daily.Capped()}
	j.NoProofs = request.Fork && !a.Settings.Forges[p.Forge].ProveForks
	for i, part := range j.Context {
		j.Context[i].Text = pipeline.Mask(part.Text)
	}
	return j
}

// Publish posts a complete review, and sets the status of any. It can run twice, and posts once.
func (a *activities) Publish(ctx context.Context, s subject, result *pipeline.Result) error {
	defer heartbeat(ctx, nil)()
	s.Head = result.Change.HeadCommit
	writes, err := a.sequence(s)
	if err != nil {
		return err
	}
	var done forge.Published
	postErr, statusErr := writes.End(ctx, result, a.Settings.FailOn, func(d forge.Published, err error) error {
		if done = d; errors.Is(err, forge.ErrNotPublishable) {
			return nil // The status says why.
		}
		return err
	})
	if err := cmp.Or(postErr, statusErr); err != nil {
		return err
	}
	reviews.WithLabelValues(string(result.Status)).Inc()
	slog.Info(report.Verdict(result), "pull", s.Pull, "head", s.Head, "posted", done.Posted, "notes", done.Notes)
	return nil
}

// Wait says on the request why its review waits, and until when.
func (a *activities) Wait(ctx context.Context, s subject, setback forge.Setback) error {
	slog.Warn("a review waits", "pull", s.Pull, "until", setback.Next, "why", setback.Cause, "failed",
		len(setback.Failures))
	writes, err := a.sequence(s)
	if err != nil {
		return err
	}
	return writes.Client.Explain(ctx, setback)
}

// Fail sets the status of a review that gave no result.
func (a *activities) Fail(ctx context.Context, s subject, head, why string, setback forge.Setback) error {
	slog.Warn("a review did not finish", "pull", s.Pull, "head", head, "why", why)
	s.Head = head
	writes, err := a.sequence(s)
	if err != nil {
		return err
	}
	if err := writes.Fail(ctx, head, why, setback); err != nil {
		return err
	}
	reviews.WithLabelValues("unfinished").Inc()
	return nil
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
