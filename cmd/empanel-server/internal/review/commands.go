package review

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/internal/question"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

// Obey takes the request's new commands. Each that needs a model is handed to a workflow before it is answered,
// so that none is lost if this runs again.
func (a *activities) Obey(ctx context.Context, p Pull, writers []string) error {
	c, err := a.client(p)
	if err != nil {
		return final{err}
	}
	f := a.Settings.Forges[p.Forge]
	rules := forge.Rules{Status: true, FailOn: a.Settings.FailOn, Overriders: f.OverrideBy, Writers: writers}
	orders, err := c.Obey(ctx, rules)
	if err != nil || len(orders) == 0 {
		return err
	}
	_, request, wanted, err := a.read(ctx, p, true)
	for _, o := range orders {
		switch slog.Info("a command", "pull", p, "verb", o.Verb, "by", o.Who); {
		case err != nil:
		case !wanted:
			err = c.Answer(ctx, o, "Refused: this server puts no request from a fork before a model, "+
				"as its setting `forks` is off. `/empanel override REASON` passes this commit without a review.")
		case o.Verb == "ask":
			_, err = startOnce(ctx, a.Temporal, a.Queue, "ask:"+p.String()+"/"+o.Comment, askWorkflow,
				a.jobOf(p, request), o)
		default:
			if err = a.tell(ctx, Delivery{Pull: p, Head: request.Head, Asked: true, Fresh: o.Fresh}); err == nil {
				err = c.Answer(ctx, o, fmt.Sprintf("Commit %.12s is being reviewed.", request.Head))
			}
		}
	}
	return err
}

// reply is the answer to a question, and what it cost.
type reply struct {
	Text  string    `json:"text"`
	Spent sdk.Usage `json:"spent"`
}

// ask is a question's workflow.
func ask(ctx workflow.Context, j job, o forge.Order) error {
	var r reply
	err := withinCap(ctx, &j, func() (sdk.Usage, error) {
		ctx := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
			StartToCloseTimeout: 24 * time.Hour, HeartbeatTimeout: j.LostAfter, RetryPolicy: tries(2)})
		err := workflow.ExecuteActivity(inSlot(ctx, j.Pull, 0), do.Ask, j, o).Get(ctx, &r)
		return r.Spent, err
	})
	if full, ok := errors.AsType[capped](err); ok {
		r.Text = "There is no answer. " + full.why
	} else if err != nil {
		r.Text = "There is no answer, as the change or the config could not be read. Ask again."
	}
	return errors.Join(err, workflow.ExecuteActivity(talk(ctx), do.Answer, j.Pull, o, r.Text).Get(ctx, nil))
}

// Ask puts a question to the model. A call that fails gives a reply that says so.
func (a *activities) Ask(ctx context.Context, j job, o forge.Order) (r reply, err error) {
	defer heartbeat(ctx, nil)()
	p := &prepared{}
	defer p.close()
	request, err := a.request(ctx, j, p)
	if err != nil {
		return r, err
	}
	text, answer, err := question.Reply(ctx, request, o)
	if err != nil {
		slog.Warn("a question got no answer", "pull", j.Pull, "error", err)
	}
	for _, e := range answer.Executions {
		if cost(e) {
			r.Spent = r.Spent.Add(e.Usage)
		}
	}
	tokens.Add(float64(max(r.Spent.Tokens(), 0)))
	dollars.Add(max(r.Spent.CostUSD, 0))
	r.Text = clip(pipeline.Mask(text), 16<<10)
	return r, ctx.Err()
}

// Answer replies to a command. It can run twice, and posts once.
func (a *activities) Answer(ctx context.Context, p Pull, o forge.Order, text string) error {
	c, err := a.client(p)
	if err != nil {
		return err
	}
	return c.Answer(ctx, o, text)
}
