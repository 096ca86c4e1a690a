package forge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

// A status belongs to a commit, and a verdict to a request and its target branch. So each status ends with a label,
// such as "[#7 into main]", and the commit's history of statuses holds each request's own verdict: its claim.
// A request that has passed while another with the same head has not gets a status that starts with heldBy.
const heldBy = "Held by #"

// GitHub refuses a status with an emoji, or of more than 140 characters.
const maxStatus = 140

var (
	beyondBMP = regexp.MustCompile(`[^\x00-\x{FFFF}]`)
	anyLabel  = regexp.MustCompile(` \[#\d+ into \S*\]$`)
)

func label(r Request) string {
	target := r.Target
	if len(target) > 30 || beyondBMP.MatchString(target) {
		target = fmt.Sprintf("%.13s…%.8x", beyondBMP.ReplaceAllString(target, "?"), sha256.Sum256([]byte(target)))
	}
	return fmt.Sprintf(" [#%d into %s]", r.Number, target)
}

// of returns the status as it is written for the request.
func (s status) of(r Request) status {
	text, end := []rune(beyondBMP.ReplaceAllString(s.text, "?")), label(r)
	if room := maxStatus - len([]rune(end)); len(text) > room {
		text = append(text[:room-1], '…')
	}
	return status{state: s.state, text: string(text) + end, link: s.link}
}

// claim returns the request's own verdict, which has no state if there is none.
func claim(history []status, r Request) status {
	for _, s := range history {
		if text, ok := strings.CutSuffix(s.text, label(r)); ok {
			if s.text = text; strings.HasPrefix(text, heldBy) {
				s.state, s.text = success, "This request passed, and no other holds its commit back."
			}
			return s
		}
	}
	return status{}
}

// holders returns the open requests whose head is the commit. Another's draft is left out, as it cannot be merged.
func (c *Client) holders(ctx context.Context, commit string) ([]Request, error) {
	open, err := c.service.requests(ctx, time.Time{}, false)
	if rest.Refused(err, http.StatusNotFound) {
		open = make([]Request, 1)
		open[0], err = c.read(ctx)
	}
	return slices.DeleteFunc(open, func(r Request) bool {
		return r.Head != commit || r.Draft && r.Number != c.ref.Number
	}), err
}

// conclude writes the verdict on the request me, as far as the others with the same head let it stand.
// If shown is set, a status in that state is there already.
func (c *Client) conclude(ctx context.Context, commit string, me Request, own status, shown string) error {
	holders, err := c.holders(ctx, commit)
	if err != nil && own.state == success {
		return fmt.Errorf("cannot tell whether another request has this commit: %w", err)
	}
	retargeted := func(r Request) bool { return r.Number == me.Number && r.Target != me.Target }
	if i := slices.IndexFunc(holders, retargeted); i >= 0 && own.state == success {
		return c.For(me).moved(holders[i], commit)
	}
	written := status{}
	// Another job may be doing the same. Whichever writes last then reads what the other wrote.
	for range 4 {
		var history []status
		if slices.ContainsFunc(holders, func(r Request) bool { return label(r) != label(me) }) {
			if history, err = c.history(ctx, commit); err != nil && own.state == success {
				return err
			}
		}
		next := combine(me, own, holders, history)
		if next == written || written.state == "" && next.state == shown {
			break
		} else if err := c.write(ctx, commit, next); err != nil {
			return err
		}
		written = next
	}
	return nil
}

// combine gives the commit's status.
func combine(me Request, own status, holders []Request, history []status) status {
	isMe := func(r Request) bool { return label(r) == label(me) }
	if !slices.ContainsFunc(holders, isMe) {
		// The commit is no longer this request's affair, so one that has it speaks in its place.
		if i := slices.IndexFunc(holders, func(r Request) bool { return claim(history, r).state != "" }); i >= 0 {
			me, own = holders[i], claim(history, holders[i])
		}
	}
	if own.state != success {
		return own.of(me)
	}
	for _, other := range holders {
		switch theirs := claim(history, other).state; {
		case isMe(other), theirs == success:
		case theirs == "" && other.Target == me.Target: // It is the same change.
		case theirs == failure:
			own.state = failure
			own.text = fmt.Sprint(heldBy, other.Number, ", which has the same commit and fails. Fix or close it.")
		case own.state != failure:
			own.state = pending
			own.text = fmt.Sprint(heldBy, other.Number, ", which has the same commit and no verdict yet.")
		}
	}
	return own.of(me)
}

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
	case own.state == pending && c.api.Now().Sub(own.at) < 10*time.Minute:
		return Begun, nil
	case own.state == pending:
		return Stalled, nil
	}
	return Reached, c.conclude(ctx, request.Head, request, own, newest.state)
}

// Release brings the status of a head into line with the other open requests that have it. Call it for a request that
// gets no review: one that is closed, a draft, or a fork's.
func (c *Client) Release(ctx context.Context, head string) error {
	holders, err := c.holders(ctx, head)
	for _, r := range holders {
		if r.Number != c.ref.Number && err == nil {
			other, _ := Site{c.site}.Client(c.ref.Repo, r.Number)
			_, err = other.Settle(ctx, r)
		}
	}
	return err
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
