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
	return labelStart(r.Number) + target + "]"
}

func labelStart(number int) string { return fmt.Sprintf(" [#%d into ", number) }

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
// It writes nothing that has the state or the text of shown, which is what the commit has already.
func (c *Client) conclude(ctx context.Context, commit string, me Request, own, shown status) error {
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
		if next == written || written.state == "" && (next.state == shown.state || next.text == shown.text) {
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
