package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
)

// The states of a commit status, in GitHub's words.
const (
	pending = "pending"
	success = "success"
	failure = "failure"
)

// status is a commit status. All but the first three fields are set only in one that was read.
type status struct {
	state, text, link string

	id            int64
	name, creator string
	at            time.Time
	// elsewhere says that it is part of another pipeline than the request's present one.
	elsewhere bool
}

// SetPending says in the commit's status that its review has begun.
func (c *Client) SetPending(ctx context.Context, commit string) error {
	s, _ := c.summary(ctx) // It can only add a link or an override.
	if err := c.setStatus(ctx, commit, s, status{state: pending, text: "The review is running."}); err != nil {
		return err
	}
	if s.Head != "" && s.Head != commit {
		// The request may have been holding back another with its last head. If this fails, that one stays held.
		if history, err := c.history(ctx, s.Head); err == nil {
			_, _ = c.settleOthers(ctx, s.Head, history)
		}
	}
	return nil
}

// SetFailed says in the commit's status why its review gave no result, or could not be published.
func (c *Client) SetFailed(ctx context.Context, commit, why string) error {
	s, unread := c.summary(ctx)
	own := status{state: failure, text: "The review did not finish: " + report.Line(public(why))}
	return cmp.Or(c.setStatus(ctx, commit, s, own), c.undecided(unread))
}

// undecided gives an error for a failing status that another try may find to be dismissed or overridden.
func (c *Client) undecided(unread error) error {
	if refusal, ok := errors.AsType[*rest.Refusal](unread); ok && refusal.Limited || errors.Is(unread, rest.ErrUnsure) {
		return fmt.Errorf("the status fails, but the dismissals and overrides on %s could not be read: %w", c.ref,
			unread)
	}
	return nil
}

// SetStatus sets the status of the result's head commit. It fails for a result that is unfinished or
// scripted, or has a finding at or above failOn, if that is set. An empty one passes, or a change to a
// lock file alone could never be merged; its status says that nothing was reviewed, and why.
//
// Dismissals and overrides that were given in the request count. A pass is held back while another open request
// with the same head has not passed.
func (c *Client) SetStatus(ctx context.Context, result *pipeline.Result, failOn sdk.Severity) error {
	s, unread := c.summary(ctx)
	result = s.spare(result)
	own := status{state: failure, text: report.Verdict(result) + skipped(result)}
	finished := result.Status == pipeline.Complete || result.Status == pipeline.Empty
	if finished && !result.Scripted && (failOn == "" || !result.Reaches(failOn)) {
		own.state = success
	}
	if err := c.setStatus(ctx, result.Change.HeadCommit, s, own); err != nil {
		return err
	}
	if result.Status == pipeline.Empty && s.Notice != "" {
		s.Notice = "" // An empty review is not published, which would have done this.
		return c.save(ctx, s)
	}
	if own.state == failure {
		return c.undecided(unread)
	}
	return nil
}

// skipped counts the files that nobody reviewed, and says why.
func skipped(r *pipeline.Result) string {
	var reasons []string
	for _, f := range r.Files {
		if f.State == pipeline.Skipped || r.Status == pipeline.Empty {
			reasons = append(reasons, f.Reason)
		}
	}
	if len(reasons) == 0 || r.Status == pipeline.Incomplete {
		return ""
	}
	slices.Sort(reasons)
	return fmt.Sprintf(" %d skipped: %s.", len(reasons), strings.Join(slices.Compact(reasons), "; "))
}

func (c *Client) setStatus(ctx context.Context, commit string, s *summary, own status) (err error) {
	if commit == "" {
		return errors.New("cannot set a status: what was reviewed is not a commit")
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot set the status of commit %.12s: %w", commit, readOnly(err))
		}
	}()
	me := c.reviewed
	if me.Target == "" {
		if me, err = c.read(ctx); err != nil && own.state == success {
			return err
		}
		me.Number = c.ref.Number
	}
	if d, ok := s.override(commit, me.Target); ok {
		own = status{state: success, text: "Overridden by " + d.Who + ": " + d.Why}
	}
	if own.link = me.URL; s.exists {
		own.link = cmp.Or(s.link, fmt.Sprint(me.URL, c.software.noteAnchor, s.id))
	}
	if own.state == pending {
		return c.write(ctx, commit, own.of(me))
	}
	return c.conclude(ctx, commit, me, own, status{})
}

func (c *Client) write(ctx context.Context, commit string, s status) error {
	s.name = c.statusName()
	// Only the newest status of a name is shown, so one that is set twice does no harm.
	return c.persist(ctx, func() error { return c.service.status(ctx, commit, s) })
}

func (c *Client) statusName() string { return strings.TrimSuffix("empanel/"+c.pipeline, "/") }

// history returns our statuses of the commit, the newest first.
func (c *Client) history(ctx context.Context, commit string) ([]status, error) {
	all, err := c.service.statuses(ctx, commit)
	if rest.Refused(err, http.StatusNotFound) || err == nil && len(all) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	me, err := c.me(ctx)
	slices.SortStableFunc(all, func(a, b status) int { return cmp.Compare(b.id, a.id) })
	return slices.DeleteFunc(all, func(s status) bool {
		return s.name != c.statusName() || s.creator != "" && s.creator != me
	}), err
}
