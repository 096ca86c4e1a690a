package forge

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/sdk"
)

// Setback is why a review has no verdict.
type Setback struct {
	// Cause is a sentence for the request's author. It may be left out if there are Failures.
	Cause    string               `json:"cause,omitempty"`
	Failures []pipeline.Execution `json:"failures,omitempty"`
	// Advice, if set, says what to do, in place of what follows from the failures.
	Advice string `json:"advice,omitempty"`
	// Next, if set, is when the review goes on by itself, and Last when it would be given up.
	Next time.Time `json:"next,omitzero"`
	Last time.Time `json:"last,omitzero"`
	// Result, if set, is the incomplete one, whose cost is put on record.
	Result *pipeline.Result `json:"-"`
}

// Explain says at the top of the summary comment why the review has no verdict, and what the author can do.
// A status that is set afterwards links to that comment. For a review that goes on, it sets the pending one itself.
// The client must come from [Client.For]. If the request has changed since, Explain writes nothing.
func (c *Client) Explain(ctx context.Context, setback Setback) error {
	var s *summary
	err := c.persist(ctx, func() error {
		now, err := c.read(ctx)
		if err != nil || !now.Open || c.moved(now, c.reviewed.Head) != nil {
			return err
		}
		if s, err = c.summary(ctx); err != nil {
			return err
		}
		s.turnTo(now, c.api.Now())
		if _, overridden := s.override(now.Head, now.Target); overridden && !setback.Next.IsZero() {
			s = nil // Nobody waits.
			return nil
		}
		if s.Notice, s.Waiting = setback.notice(now.Head), !setback.Next.IsZero(); setback.Result != nil {
			s.Accounts.add(setback.Result)
		}
		return c.save(ctx, s)
	})
	if err != nil {
		return fmt.Errorf("cannot say on %s why the review has no verdict: %w", c.ref, readOnly(err))
	} else if s == nil || setback.Next.IsZero() {
		return nil
	}
	text := "Waiting until " + clock(setback.Next) + ". " + cmp.Or(public(setback.Cause), "The model did not answer.")
	return c.setStatus(ctx, c.reviewed.Head, s, status{state: pending, text: text})
}

func clock(t time.Time) string { return t.UTC().Format("Jan 2 15:04 UTC") }

const shownFailures = 5

func (s Setback) notice(head string) string {
	title := "**The review of commit %.12s did not finish, so there is no verdict on it.**"
	if !s.Next.IsZero() {
		title = "**The review of commit %.12s is waiting.**"
	}
	blocks := []string{fmt.Sprintf(title, head)}
	if s.Cause != "" {
		lines := strings.SplitN(strings.TrimSpace(s.Cause), "\n", shownFailures)
		lines[0] = "Cause: " + lines[0]
		for _, line := range lines {
			blocks = append(blocks, inline(redact.Clip(public(line), 600)))
		}
	}
	var rows, advice []string
	for _, f := range s.Failures[:min(len(s.Failures), shownFailures)] {
		rows = append(rows, fmt.Sprintf("- The step %s failed: %s",
			inline("`"+cmp.Or(f.Label, f.Stage)+"`"), inline(redact.Clip(public(f.Error), 300))))
		if next := adviceOn(f); !slices.Contains(advice, next) {
			advice = append(advice, next)
		}
	}
	if more := len(s.Failures) - len(rows); more > 0 {
		rows = append(rows, fmt.Sprintf("- %d more failed.", more))
	}
	if len(rows) > 0 {
		blocks = append(blocks, strings.Join(rows, "\n"))
	}
	switch {
	case !s.Last.IsZero():
		advice = []string{"Nothing is needed. It is tried again at " + clock(s.Next) + ", and then less often until " +
			clock(s.Last) + ". " + again + " tries at once."}
	case !s.Next.IsZero():
		advice = []string{"Nothing is needed. It goes on at " + clock(s.Next) + "."}
	case s.Advice != "":
		advice = []string{inline(s.Advice)}
	case len(advice) == 0:
		advice = []string{again + " tries again."}
	}
	return strings.Join(append(blocks, "What you can do: "+strings.Join(advice, " ")+
		" If the change cannot wait, `/empanel override REASON` passes this commit without a review. "+
		"Commands are taken from those who can write to the repository."), "\n\n")
}

const again = "A comment `/empanel review`"

func adviceOn(f pipeline.Execution) string {
	switch {
	case f.StopReason == pipeline.StopBudget:
		return "The review used up its budget. Split the change, or ask whoever runs empanel to raise `budget`."
	case f.StopReason == sdk.StopLength:
		return "The model ran out of room. Split the change, or ask whoever runs empanel to lower `max_shard_tokens`."
	case f.Permanent || f.StopReason == pipeline.StopModelMismatch:
		return "Your change is probably not the cause. Ask whoever runs empanel to check the model and its key. " +
			again + " then tries again."
	}
	return again + " tries again."
}

// private matches addresses and absolute paths, which belong to the operator's network and machines.
var private = regexp.MustCompile(strings.Join([]string{
	`[a-z][a-z0-9+.-]*://\S+`,
	`\b(dial (tcp|udp)|lookup|host:)( \S*[.:\]]\S*)+( on \S+)?`,
	`\b\d{1,3}(\.\d{1,3}){3}(:\d+)?`,
	`\B/[\w.@-]+/[^\s:"']*`,
}, "|"))

// public is an error as anyone who can see the request may read it.
func public(text string) string {
	return redact.Clip(private.ReplaceAllString(strings.Join(strings.Fields(pipeline.Mask(text)), " "), "…"), 1000)
}
