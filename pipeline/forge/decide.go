package forge

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/sdk"
)

// idLike takes six digits at the least, so that few words pass for an id.
var idLike = regexp.MustCompile("^(?i)`?([0-9a-f]{6,})`?:?(?:\\s+|$)")

// maxReason is what the record keeps of a reason. The command's own comment has all of it.
const maxReason = 240

// about returns the open finding that the command names or was given under, and the text after its id.
// If there is none, it says why.
func (c *command) about() (f *finding.Finding, text, problem string) {
	open := func(named func(id string) bool) (found []finding.Finding) {
		for _, e := range c.summary.Past.Findings {
			if !e.Closed && (named(e.ID) || slices.ContainsFunc(e.Merged, named)) {
				found = append(found, e.Finding)
			}
		}
		return found
	}
	if id := idLike.FindStringSubmatch(c.text); id != nil {
		switch found := open(func(other string) bool { return strings.HasPrefix(other, strings.ToLower(id[1])) }); {
		case len(found) == 1:
			return &found[0], c.text[len(id[0]):], ""
		case len(found) > 1:
			return nil, c.text, "more than one finding's id starts with `" + id[1] + "`. Give the whole id."
		case len(c.findings) == 0 || strings.ContainsAny(id[1], "0123456789"):
			return nil, c.text, "this request has no open finding with the id `" + redact.Clip(id[1], 40) + "`. " +
				"The summary comment lists the ids."
		}
	}
	found := open(func(id string) bool {
		return slices.ContainsFunc(c.findings, func(t posted) bool { return t.marker.ID == id })
	})
	if len(found) != 1 {
		return nil, c.text, "it is not clear which open finding is meant. Put its id after the command. " +
			"The summary comment lists the ids."
	}
	return &found[0], c.text, ""
}

// isDecided reports whether an earlier try has put the command on record.
func (c *command) isDecided() bool {
	return slices.ContainsFunc(c.summary.Decisions, func(d decision) bool { return d.Comment == c.given.key() })
}

// decide puts the command's decisions on record, once.
func (c *command) decide(ctx context.Context, decisions ...decision) error {
	s, now := c.summary, c.api.Now()
	if s.turnTo(c.request, now); !c.isDecided() {
		for _, d := range decisions {
			d.Comment, d.Who, d.At = c.given.key(), c.given.author, now
			s.Decisions = append(s.Decisions, d)
		}
	}
	return c.save(ctx, s)
}

func reasonOf(text string) string {
	return redact.Clip(strings.Join(strings.Fields(text), " "), maxReason)
}

func (c *command) dismiss(ctx context.Context) (string, error) {
	var named []finding.Finding
	for len(named) == 0 || c.startsWithID() {
		f, rest, problem := c.about()
		if problem != "" {
			return "Refused: " + problem, nil
		}
		named, c.text = append(named, *f), rest
	}
	s, why := c.summary, reasonOf(c.text)
	if why == "" {
		return "Refused: a dismissal needs a reason. Write `/empanel dismiss " + named[0].ID + " REASON`.", nil
	}
	var decisions []decision
	var answer strings.Builder
	for _, f := range named {
		fmt.Fprintf(&answer, "The finding `%s` (%s) is dismissed in this request. ", f.ID, inline(f.Title))
		if slices.ContainsFunc(s.Past.Dismissed, f.Holds) {
			continue
		}
		s.Past.Dismissed = append(s.Past.Dismissed, finding.Finding{ID: f.ID, Anchored: true, Place: f.Place,
			Finding: sdk.Finding{Path: f.Path, Title: f.Title}, Merged: f.Merged, Reason: why})
		s.Standing = slices.DeleteFunc(s.Standing, func(other standing) bool { return other.ID == f.ID })
		s.strike(f.ID)
		decisions = append(decisions, decision{Finding: f.ID, Why: why})
	}
	if c.Status {
		s.FailOn = c.FailOn
	}
	if err := c.decide(ctx, decisions...); err != nil {
		return "", err
	}
	outcome, err := c.judgeAgain(ctx)
	line := fmt.Sprintf("**Dismissed by %s:** %s", inline("@"+c.given.author), inline(why))
	for _, f := range named {
		if err == nil {
			err = c.closeThread(ctx, f.ID, line)
		}
	}
	return answer.String() + outcome, err
}

// startsWithID tells a further id from the first word of a reason, which may be a commit's id or a word of a to f.
func (c *command) startsWithID() bool {
	id := idLike.FindStringSubmatch(c.text)
	return id != nil && slices.ContainsFunc(c.summary.Past.Findings, func(e memory.Entry) bool {
		return strings.HasPrefix(e.ID, strings.ToLower(id[1]))
	})
}

// judgeAgain sets the status from the findings that still stand.
func (c *command) judgeAgain(ctx context.Context) (outcome string, err error) {
	s := c.summary
	if !c.Status {
		return "", nil
	} else if !c.isReviewed() {
		return "The status is left to the next complete review.", nil
	}
	own := status{state: success, text: "No open finding fails the check."}
	if n := s.failing(); n > 0 {
		own = status{state: failure, text: fmt.Sprintf("Open findings that are %s or worse: %d.", s.FailOn, n)}
	}
	outcome = own.text
	own.text += fmt.Sprintf(" %d dismissed.%s", len(s.Past.Dismissed), s.Skipped)
	return outcome, c.setStatus(ctx, c.request.Head, s, own)
}

// restore takes a dismissal back, and leaves the rest to a review.
func (c *command) restore(ctx context.Context) (string, error) {
	f, why, problem := c.about()
	if problem != "" {
		return "Refused: " + problem, nil
	}
	past := &c.summary.Past
	if !slices.ContainsFunc(past.Dismissed, f.Holds) && !c.isDecided() {
		return "Refused: the finding `" + f.ID + "` was not dismissed by a command in this request.", nil
	}
	past.Dismissed, c.order.Verb = slices.DeleteFunc(past.Dismissed, f.Holds), "review"
	c.summary.marker.Closed = true // Until that review, no other dismissal may judge by what stood before.
	return "", c.decide(ctx, decision{Finding: f.ID, Restores: true, Why: cmp.Or(reasonOf(why), "no reason given")})
}

func (c *command) override(ctx context.Context) (string, error) {
	who, why, head := c.given.author, reasonOf(c.text), c.request.Head
	allowed := func(name string) bool { return strings.EqualFold(strings.TrimPrefix(name, "@"), who) }
	switch {
	case len(c.Overriders) > 0 && !slices.ContainsFunc(c.Overriders, allowed):
		return "Refused: an override is taken only from " + inline(strings.Join(c.Overriders, ", ")) + ".", nil
	case why == "":
		return "Refused: an override needs a reason. Write `/empanel override REASON`.", nil
	case !c.Status:
		return "Refused: empanel sets no status here, so there is nothing to override.", nil
	case !c.isDecided() && !c.sawHead():
		c.summary.turnTo(c.request, c.api.Now())
		return fmt.Sprintf("Refused: the request may have changed since you wrote this. Its head is now %.12s. "+
			"If you mean that commit, give the command again.", head), c.save(ctx, c.summary)
	}
	if c.summary.Waiting {
		c.summary.Notice = ""
	}
	if err := c.decide(ctx, decision{Why: why, Head: head, Target: c.request.Target}); err != nil {
		return "", err
	} else if _, holds := c.summary.override(head, c.request.Target); !holds {
		return "The override was given, and has ended since, as the request has changed.", nil
	}
	return fmt.Sprintf("The check is overridden for commit %.12s. A push or another base branch ends the override.",
		head), c.setStatus(ctx, head, c.summary, status{})
}

// sawHead reports whether the request had its present head and target when the comment was written. A comment names
// no commit, and a push that follows it closely must not get its override.
func (c *command) sawHead() bool {
	s, written := c.summary, c.given.created
	if s.Head == c.request.Head && s.Target == c.request.Target {
		return !s.Since.After(written)
	}
	// With no record, only the request's own date can tell. The comment is an update too, perhaps of the next second.
	return s.Head == "" && !c.request.Updated.After(written.Add(time.Second))
}
