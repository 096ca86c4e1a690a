package review

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	dayWorkflow   = "day-1"
	postingSignal = "posting"
	// dayQueue does not follow --queue, so that the caps hold while reviews move to a new queue.
	dayQueue = "empanel-daily"
	// rollCall is how often, while claims wait, the day looks for holders that ended without settling.
	rollCall = 5 * time.Minute
	// dayEvents is the length of history at which the day goes on in a new run.
	dayEvents = 2000
)

func dayID(day time.Time) string { return "daily:" + day.Format(time.DateOnly) }

// repository names the pull request's repository among those of all forges.
func (p Pull) repository() string { return p.Forge + "/" + strings.ToLower(p.Repo) }

// claim asks for a budget to be set aside. The answer is a signal, with "" or the reason for a refusal.
type claim struct {
	ID       string    `json:"id"`
	Repo     string    `json:"repo"`
	Workflow string    `json:"workflow"`
	Run      string    `json:"run"`
	Budget   sdk.Usage `json:"budget"`
}

func (c claim) answerSignal() string { return "daily-" + c.ID }

// posting is a claim with the caps as they now stand, or the end of the claim that Settles names.
type posting struct {
	Claim   *claim         `json:"claim,omitempty"`
	Caps    settings.Daily `json:"caps,omitzero"`
	Settles string         `json:"settles,omitempty"`
	Spent   sdk.Usage      `json:"spent,omitzero"`
}

// books are a day's accounts. Work counts for the day on which it was admitted.
type books struct {
	Day   time.Time      `json:"day"`
	Caps  settings.Daily `json:"caps"`
	Total sdk.Usage      `json:"total"`
	// Spent is by repository.
	Spent    map[string]sdk.Usage `json:"spent"`
	Holding  []claim              `json:"holding"`
	Waiting  []claim              `json:"waiting"`
	RollCall time.Time            `json:"roll_call"`
}

func (b *books) enter(e posting) {
	if c := e.Claim; c != nil {
		b.Caps = e.Caps
		if !slices.ContainsFunc(b.Holding, withID(c.ID)) && !slices.ContainsFunc(b.Waiting, withID(c.ID)) {
			b.Waiting = append(b.Waiting, *c)
		}
		return
	}
	b.Waiting = slices.DeleteFunc(b.Waiting, withID(e.Settles))
	if i := slices.IndexFunc(b.Holding, withID(e.Settles)); i >= 0 {
		repo := b.Holding[i].Repo
		b.Total, b.Spent[repo] = b.Total.Add(e.Spent), b.Spent[repo].Add(e.Spent)
		b.Holding = slices.Delete(b.Holding, i, i+1)
	}
}

func withID(id string) func(claim) bool { return func(c claim) bool { return c.ID == id } }

// refusal says why a claim does not fit beside what is taken in all and by its repository, or is "".
func (b *books) refusal(c claim, all, own sdk.Usage) string {
	switch {
	case !fits(b.Caps.PerRepo, own.Add(c.Budget)):
		return "This repository has reached its daily cap on spending, which starts anew at 00:00 UTC."
	case !fits(b.Caps.Cap, all.Add(c.Budget)):
		return "The review server has reached its daily cap on spending, which starts anew at 00:00 UTC."
	}
	return ""
}

// fits allows for the rounding in a sum of dollars.
func fits(limit settings.Cap, usage sdk.Usage) bool {
	return (limit.MaxTokens == 0 || usage.Tokens() <= limit.MaxTokens) &&
		(limit.MaxUSD == 0 || usage.CostUSD <= limit.MaxUSD*(1+1e-12))
}

type decision struct {
	claim
	refusal string
}

// decide refuses the claims that can no longer fit today, and admits those that fit now. The
// repository with the fewest admitted goes first, so that one's backlog does not hold up the others.
func (b *books) decide() (answers []decision) {
	b.Waiting = slices.DeleteFunc(b.Waiting, func(c claim) bool {
		why := b.refusal(c, b.Total, b.Spent[c.Repo])
		if why != "" {
			answers = append(answers, decision{c, why})
		}
		return why != ""
	})
	all, held, count := b.Total, map[string]sdk.Usage{}, map[string]int{}
	hold := func(c claim) {
		all, held[c.Repo] = all.Add(c.Budget), held[c.Repo].Add(c.Budget)
		count[c.Repo]++
	}
	for _, c := range b.Holding {
		hold(c)
	}
	for {
		next := -1
		for i, c := range b.Waiting {
			if (next < 0 || count[c.Repo] < count[b.Waiting[next].Repo]) &&
				b.refusal(c, all, b.Spent[c.Repo].Add(held[c.Repo])) == "" {
				next = i
			}
		}
		if next < 0 {
			return answers
		}
		c := b.Waiting[next]
		hold(c)
		b.Holding, b.Waiting = append(b.Holding, c), slices.Delete(b.Waiting, next, next+1)
		answers = append(answers, decision{claim: c})
	}
}

// keepDay is a day's workflow. It answers claims until midnight.
func keepDay(ctx workflow.Context, b books) error {
	if b.Spent == nil {
		b.Spent = map[string]sdk.Usage{}
	}
	postings, end := workflow.GetSignalChannel(ctx, postingSignal), b.Day.AddDate(0, 0, 1)
	read := func() {
		for e := (posting{}); postings.ReceiveAsync(&e); e = (posting{}) {
			b.enter(e)
		}
	}
	var alarm workflow.Future
	for workflow.Now(ctx).Before(end) {
		if read(); workflow.GetInfo(ctx).GetCurrentHistoryLength() > dayEvents {
			return workflow.NewContinueAsNewError(ctx, dayWorkflow, b)
		}
		if answers := b.decide(); len(answers) > 0 {
			for _, c := range sendAnswers(ctx, answers) {
				read()
				b.enter(posting{Settles: c.ID})
			}
			continue
		}
		if now := workflow.Now(ctx); !now.Before(b.RollCall) {
			b.RollCall, alarm = now.Add(rollCall), nil
			for _, c := range sendAnswers(ctx, b.doubted()) {
				// Its own settlement counts if there is one. If not, nobody knows what it spent.
				read()
				b.enter(posting{Settles: c.ID, Spent: c.Budget})
			}
			continue
		} else if alarm == nil {
			alarm = workflow.NewTimer(ctx, min(b.RollCall.Sub(now), end.Sub(now)))
		}
		if err := workflow.Await(ctx, func() bool { return postings.Len() > 0 || alarm.IsReady() }); err != nil {
			return err
		} else if alarm.IsReady() {
			alarm = nil
		}
	}
	return nil
}

// doubted repeats the answers to the holders, if any claim waits for them.
func (b *books) doubted() (answers []decision) {
	if len(b.Waiting) > 0 {
		for _, c := range b.Holding {
			answers = append(answers, decision{claim: c})
		}
	}
	return answers
}

// sendAnswers returns the claims whose workflows have ended.
func sendAnswers(ctx workflow.Context, answers []decision) (gone []claim) {
	// Temporal bounds the signals that a workflow has under way.
	for batch := range slices.Chunk(answers, 200) {
		sent := make([]workflow.Future, len(batch))
		for i, a := range batch {
			sent[i] = workflow.SignalExternalWorkflow(ctx, a.Workflow, a.Run, a.answerSignal(), a.refusal)
		}
		for i, a := range batch {
			if sent[i].Get(ctx, nil) != nil {
				gone = append(gone, a.claim)
			}
		}
	}
	return gone
}

// keepDays runs the days' workflows on this worker too, if there is a cap.
func (o Options) keepDays() (stop func(), err error) {
	if !o.Settings.Daily.Capped() {
		return func() {}, nil
	}
	w := worker.New(o.Temporal, dayQueue,
		worker.Options{LocalActivityWorkerOnly: true, DeadlockDetectionTimeout: 8 * time.Second})
	register(w)
	if err := w.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the worker; check --namespace: %w", err)
	}
	return w.Stop, nil
}
