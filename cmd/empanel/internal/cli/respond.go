package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/progress"
	"github.com/empanel-dev/empanel/cmd/internal/question"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

func (a *app) respondCommand() *cobra.Command {
	f := reviewFlags{pr: prFlags{publish: true, status: true}}
	var overriders []string
	cmd := &cobra.Command{
		Use:   "respond",
		Short: "Carry out the /empanel commands in a pull request",
		Long: `Carry out and answer the commands in a pull request that have no answer yet: /empanel review,
dismiss, restore, override and ask. Only those who can write to the repository are obeyed. It is meant for
a CI job, beside one that runs empanel review --publish --status with the same flags.

It also does what else a required status needs. For a request that was closed, it releases the others with
the same head. In a merge queue's job, it passes the queue's commit if the request has passed.

Exit codes: 0 all is answered; 2 wrong usage, config or git state; 4 the forge could not be written to.
After /empanel review, the code is that of the review.`,
		Example: `  empanel respond --trust-base --fail-on high
  empanel respond --pr 42 --fail-on high --override-by lead,release-manager`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.respond(cmd.Context(), &f, overriders) },
	}
	f.config.register(cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.pr.pr, "pr", "", "the request's number or `URL`; in CI it is found without this")
	flags.StringVar(&f.failOn, "fail-on", "", "the `SEVERITY` from which a finding fails the status")
	flags.StringSliceVar(&overriders, "override-by", nil, "take an override only from these `LOGINS`")
	flags.BoolVar(&f.trustBase, "trust-base", false,
		"trust the config of the target branch, unless the request is a fork's")
	// Left out by mistake, it would let any dismissal turn a failing status green.
	_ = cmd.MarkFlagRequired("fail-on")
	return cmd
}

func (a *app) respond(ctx context.Context, f *reviewFlags, overriders []string) error {
	failOn, err := f.severity()
	if err != nil {
		return err
	} else if failOn == "" {
		return errors.New("--fail-on is empty; give it the severity that the review has")
	}
	p, err := openPull(ctx, f)
	if err != nil {
		return err
	}
	defer p.close(ctx, nil)
	if p.Fork && f.trustBase {
		// This job has the secrets, and the target's linter or tests would run a stranger's code beside them.
		f.trustBase = false
		say("Note: this request is a fork's, so --trust-base does not apply, " +
			"and no program of the repository's config runs.")
	}
	c := p.writes.Client
	if p.queued != "" {
		return unpublished(c.Vouch(ctx, p.queued))
	}
	rules := forge.Rules{Status: true, FailOn: failOn, Overriders: overriders, Writers: []string{p.writer}}
	orders, err := c.Obey(ctx, rules)
	if err == nil && !p.Open {
		err = c.Release(ctx, p.Head)
	}
	review := false
	for _, o := range orders {
		text := fmt.Sprintf("Commit %.12s is being reviewed.", p.Head)
		if o.Verb == "ask" {
			text = a.reply(ctx, f, p, o)
		}
		review, f.again = review || o.Verb == "review", f.again || o.Fresh
		err = errors.Join(err, c.Answer(ctx, o, text))
	}
	if err != nil {
		return unpublished(err)
	}
	say(fmt.Sprintf("Every command on %s has its answer. "+
		"A comment by the token's own account is never a command.", p.ref))
	if review {
		return a.review(ctx, f, nil)
	}
	return nil
}

func unpublished(err error) error {
	if err == nil {
		return nil
	}
	complain(err)
	return exitUnpublished
}

// reply gives the answer to a question, or says that there is none. The job's log then has the cause.
func (a *app) reply(ctx context.Context, f *reviewFlags, p *pull, o forge.Order) string {
	const failed = "There is no answer, as the change or the config could not be read. The job's log says why."
	snap, err := p.snapshot(ctx, a.stateDir, nil)
	if err != nil {
		complain(err)
		return failed
	}
	defer snap.Close()
	request, err := a.request(ctx, f, snap)
	if err != nil {
		complain(err)
		return failed
	}
	request.Context, request.Events = p.context(), progress.Plain(os.Stderr)
	text, _, err := question.Reply(ctx, request, o)
	if err != nil {
		complain(err)
	}
	return text
}
