package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	f := a.Settings.Forges[p.Forge]
	if !f.Lists(p.Repo) {
		return nil, fmt.Errorf("this worker's settings do not list %s on the forge %s", p.Repo, p.Forge)
	}
	return forge.New(f.Ref(p.Repo, p.Number), forge.Options{Token: a.Tokens[p.Forge]})
}

func (a *activities) read(ctx context.Context, p Pull) (c *forge.Client, r forge.Request, wanted bool, err error) {
	if c, err = a.client(p); err == nil {
		r, err = c.Read(ctx)
	}
	return c, r, a.Settings.Forges[p.Forge].Wants(r), err
}

// Admit passes a delivery on to the pull request's workflow, unless the forge shows another head.
func (a *activities) Admit(ctx context.Context, d Delivery) (current bool, err error) {
	_, request, wanted, err := a.read(ctx, d.Pull)
	switch {
	case err != nil || request.Head != d.Head:
		return false, err
	case wanted:
		options, input := client.StartWorkflowOptions{TaskQueue: a.Queue}, order{Delivery: d}
		_, err = a.Temporal.SignalWithStartWorkflow(ctx, d.String(), newsSignal, d, options, reviewWorkflow, input)
		return true, err
	}
	slog.Info("not reviewed", "pull", d.Pull, "open", request.Open, "draft", request.Draft, "fork", request.Fork)
	err = a.Temporal.SignalWorkflow(ctx, d.String(), "", newsSignal, d)
	if _, idle := errors.AsType[*serviceerror.NotFound](err); idle {
		return true, nil
	}
	return true, err
}

// Look returns the head that is to be reviewed, or "".
func (a *activities) Look(ctx context.Context, p Pull) (string, error) {
	_, request, wanted, err := a.read(ctx, p)
	if !wanted {
		return "", err
	}
	return request.Head, err
}

// Pin fixes what is to be reviewed, if anything, and shows on the request that it has no verdict yet.
func (a *activities) Pin(ctx context.Context, o order) (*job, error) {
	c, request, wanted, err := a.read(ctx, o.Pull)
	if err != nil || !wanted || request.Head == o.Reviewed {
		return nil, err
	}
	request.Description = clip(request.Description, maxContext)
	j := &job{Pull: o.Pull, Base: request.Base, Head: request.Head, Context: request.Context(),
		Branch: pipeline.Mask(request.Branch), LostAfter: a.Settings.LostAfter}
	j.Capped = a.Settings.Daily.Capped()
	j.NoProofs = request.Fork && !a.Settings.Forges[o.Forge].ProveForks
	for i, part := range j.Context {
		j.Context[i].Text = pipeline.Mask(part.Text)
	}
	return j, sequence(c).Begin(ctx, request, markFinal)
}

// sequence needs no grace, as the workflow runs each step to its end, and Fail when a status is owed.
func sequence(c *forge.Client) *publish.Sequence {
	return &publish.Sequence{Client: c, Comments: true, Status: true}
}

// Publish posts a complete review, and sets the status of any. It can run twice, and posts once.
func (a *activities) Publish(ctx context.Context, p Pull, result *pipeline.Result) error {
	defer heartbeat(ctx, nil)()
	c, err := a.client(p)
	if err != nil {
		return err
	}
	var done forge.Published
	postErr, statusErr := sequence(c).End(ctx, result, a.Settings.FailOn, func(d forge.Published, err error) error {
		if done = d; errors.Is(err, forge.ErrNotPublishable) {
			return nil // The status says why.
		}
		return err
	})
	if err := cmp.Or(postErr, statusErr); err != nil {
		return markFinal(err)
	}
	reviews.WithLabelValues(string(result.Status)).Inc()
	slog.Info(report.Verdict(result), "pull", p, "head", result.Change.HeadCommit,
		"posted", done.Posted, "notes", done.Notes)
	return nil
}

// Fail sets the status of a review that gave no result.
func (a *activities) Fail(ctx context.Context, p Pull, head, why string) error {
	slog.Warn("a review did not finish", "pull", p, "head", head, "why", why)
	c, err := a.client(p)
	if err != nil {
		return err
	}
	if err := sequence(c).Fail(ctx, head, why); err != nil {
		return markFinal(err)
	}
	reviews.WithLabelValues("unfinished").Inc()
	return nil
}

// markFinal keeps Temporal from trying again after a refusal that would only be repeated.
func markFinal(err error) error {
	if errors.Is(err, forge.ErrMoved) || errors.Is(err, forge.ErrReadOnly) {
		return final{err}
	}
	return err
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
