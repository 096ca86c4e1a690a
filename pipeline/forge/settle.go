package forge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Verdict says what the forge shows of a review of a request's head against its target.
type Verdict int

// The verdicts. A review that did not finish has one too, as its status fails.
const (
	// Unreviewed is a head with no status. One that is Outdated has only those of another target or request.
	Unreviewed Verdict = iota
	Outdated
	// Begun is a pending status of the last ten minutes, and Stalled an older one.
	Begun
	Stalled
	Reached
)

// Settle returns the verdict on the request as it was read. If there is one, it also brings the commit's status into
// line with it, since another request with that head may have gone, or this one come back to an earlier target.
func (c *Client) Settle(ctx context.Context, request Request) (Verdict, error) {
	history, err := c.history(ctx, request.Head)
	if err != nil || len(history) == 0 {
		return Unreviewed, err
	}
	own, newest := claim(history, request), history[0]
	if own.state != "" && newest.elsewhere {
		newest = status{} // The merge is decided by a pipeline that lacks it.
	}
	switch {
	case own.state == "" && newest.state != pending && !anyLabel.MatchString(newest.text):
		// The first release wrote no label, but its summary names the target.
		s, err := c.summary(ctx)
		if err != nil || s.marker.Commit != request.Head || s.marker.Target != request.Target {
			return Outdated, err
		}
		return Reached, nil
	case own.state == "":
		return Outdated, nil
	case own.state == pending:
		if newest.state == "" {
			err = c.write(ctx, request.Head, own.of(request))
		}
		if c.api.Now().Sub(own.at) < 10*time.Minute {
			return Begun, err
		}
		return Stalled, err
	case newest.text == own.text+label(request): // Another request with this head writes its own.
		return Reached, nil
	}
	return Reached, c.conclude(ctx, request.Head, request, own, newest)
}

// Release is for a request that gets no review: one that is closed, a draft, or a fork's. It brings the status of
// its head into line with the other open requests that have it, and takes back a pass that was not given to this one.
func (c *Client) Release(ctx context.Context, head string) error {
	history, err := c.history(ctx, head)
	if err != nil || len(history) == 0 {
		return err
	}
	shared, err := c.settleOthers(ctx, head, history)
	if err != nil {
		return err
	}
	r, err := c.read(ctx)
	switch {
	case err != nil || r.Head != head:
		return err
	case !r.Open:
		return c.closeOut(ctx, r, claim(history, r))
	case shared || r.Draft || history[0].state != success:
		return nil
	}
	own := claim(history, r)
	if own.state == "" {
		const why = "Not reviewed: the commit passed only for another request or target."
		own = status{state: failure, link: r.URL, text: why}
	}
	return c.conclude(ctx, head, r, own, history[0])
}

// closeOut keeps the summary of a closed request from promising a review, or passing for one that it never had.
func (c *Client) closeOut(ctx context.Context, r Request, own status) error {
	s, err := c.summary(ctx)
	if err != nil || !s.exists {
		return err
	}
	before := s.Notice
	if s.Waiting {
		s.Notice = ""
	}
	reviewed := s.marker.Commit == r.Head && s.marker.Target == r.Target
	if r.Merged && own.state != success && !reviewed {
		s.turnTo(r, c.api.Now())
		s.Notice = fmt.Sprintf("**Commit %.12s was merged into %s without a complete review against that branch.**",
			r.Head, inline("`"+r.Target+"`"))
	}
	if s.Waiting = false; s.Notice == before {
		return nil
	}
	return c.save(ctx, s)
}

// settleOthers has the other open requests with the head say what its status is. It reports whether one did.
func (c *Client) settleOthers(ctx context.Context, head string, history []status) (shared bool, err error) {
	anothers := func(s status) bool { return !strings.Contains(s.text, labelStart(c.ref.Number)) }
	if !slices.ContainsFunc(history, anothers) {
		return false, nil
	}
	holders, err := c.holders(ctx, head)
	for _, r := range holders {
		if own := claim(history, r); r.Number != c.ref.Number && own.state != "" {
			other, _ := Site{c.site}.Client(c.ref.Repo, r.Number)
			return true, other.conclude(ctx, head, r, own, status{text: history[0].text})
		}
	}
	return false, err
}

// Vouch sets the status of a commit that a merge queue has made from the request. It passes if the request has.
func (c *Client) Vouch(ctx context.Context, commit string) error {
	request, err := c.read(ctx)
	if err != nil {
		return err
	}
	history, err := c.history(ctx, request.Head)
	if err != nil {
		return err
	}
	s := status{state: failure, text: "The request has not passed, so it cannot be merged from the queue."}
	if claim(history, request).state == success {
		s.state = success
		s.text = fmt.Sprintf("The request passed at %.12s. The queue's merge is not reviewed again.", request.Head)
	}
	s.link = request.URL
	return readOnly(c.write(ctx, commit, s.of(request)))
}
